"""ONNX's operations in the lockstep, in this process."""

import numpy as np
import onnx
import pytest
import torch

from harness.frontend.worker.readers.dialects import HANDLERS
from harness.frontend.worker.readers.errors import Undecided, Unreadable
from harness.frontend.worker.readers.interpreter import Interpreter
from harness.frontend.worker.readers.onnx.evaluation import Scope
from harness.frontend.worker.readers.onnx.protos import Graph
from tests.readers.judging import Reference, normal

F = torch.nn.functional


def reference(body, outputs="y", opset=20, **inputs):
    graph = Graph(onnx.parser.parse_graph(f"g ({', '.join(inputs)}) => ({outputs}) {{ {body} }}"))
    scope = Scope(opset, names_nodes=True)
    return Reference(lambda *tensors: scope.run(graph, tensors), *inputs.values())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_reference_is_float64_and_the_yardstick_has_the_files_type(dtype):
    x, w, g = (normal(*shape, dtype=dtype) for shape in ((1, 4, 6, 6), (3, 4, 3, 3), (3,)))
    body = """c = Conv <pads = [1, 1, 1, 1]> (x, w)
        a = Mish (c)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
        n = LayerNormalization <epsilon = 0.5> (p, g)
        y = Softmax <axis = 1> (n)"""
    found = reference(body, x=x, w=w, g=g)

    def in_pytorch(dtype):
        tx, tw, tg = (torch.from_numpy(a).to(dtype) for a in (x, w, g))
        pooled = F.max_pool2d(F.mish(F.conv2d(tx, tw, padding=1)), 2)
        return F.layer_norm(pooled, (3,), tg, eps=0.5).softmax(1).numpy()

    np.testing.assert_allclose(found.outputs[0].reference, in_pytorch(torch.float64), atol=1e-13)
    assert (found.facts.longest_sum, found.outputs[0].yardstick.dtype) == (36, dtype)
    right = in_pytorch(torch.float32).astype(dtype)
    assert found.status_of(right) == "pass"
    assert found.status_of(right * (1 + 100 * np.finfo(dtype).eps)) == "mismatch"


def test_what_is_only_moved_must_be_exact():
    body = """e = Exp (x)
        c = Concat <axis = 0> (x, e)
        p = Pad (c, pads)
        a, b = Split <num_outputs = 2> (p)"""
    found = reference(body, "a, b", x=normal(4), pads=[1, 1])
    assert [o.exact.tolist() for o in found.outputs] == [[True] * 5, [False] * 4 + [True]]


def test_near_ties_steps_and_repeated_indices_allow_either_value():
    body = """e = Div (x, k)
        m = Mul (e, k)
        both = Concat <axis = 0> (m, x)
        best = ArgMax (both)
        less = Less (m, x)
        put = ScatterElements (both, at, new)"""
    x, k, new = np.float16([1]), np.float16([3]), np.float16([5, 6])
    found = reference(body, "best, less, put", x=x, k=k, at=[0, -2], new=new)
    assert found.status_of([0], [False], np.float16([5, 1])) == "pass"
    assert found.status_of([1], [True], np.float16([6, 1])) == "pass"
    assert found.status_of([1], [True], np.float16([7, 1])) == "mismatch"


def test_loops_scans_and_old_batch_norms():
    body = """sum, steps = Loop (count, , x) <body = b (i, go, s) => (go, t, s) { t = Add (s, x) }>
        last, back = Scan (x, steps) <num_scan_inputs = 1, scan_input_directions = [1],
            body = c (s, row) => (t, row) { t = Mul (s, row) }>
        y = BatchNormalization <epsilon = 0.0> (back, x, x, x, x)"""
    found = reference(body, "sum, last, y", opset=11, count=3, x=np.float32([4]))
    assert [o.reference.tolist() for o in found.outputs] == [[16], [1536], [[20], [12], [4]]]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = RandomNormalLike (x)", Undecided, "onnx.RandomNormalLike in y draws random"),
        ("y = Invented (x)", Unreadable, "onnx.Invented: .* no such operation"),
        ("y = com.example.Abs (x)", Unreadable, "domain com.example"),
        (
            "s = Constant <value = int64[2] {65536, 65536}> () y = ConstantOfShape (s)",
            Unreadable,
            "over the limit",
        ),
    ],
)
def test_what_has_no_reference(body, error, message):
    with pytest.raises(error, match=message):
        reference(body, x=normal(2, 2))


DIALECT = """!t = !torch.vtensor<[2],f32>
!unknown = !torch.vtensor<[],f32>
func.func @main(%c: !torch.vtensor<[],i1>, %x: !t) -> !t
    attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %none = torch.constant.none
  %k = torch.operator "onnx.Constant"() {torch.onnx.value = dense_resource<k> : tensor<f32>}
      : () -> !torch.vtensor<[],f32>
  %r = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> !t {
    %a = torch.operator "onnx.LeakyRelu"(%x) {torch.onnx.alpha = 0.5 : f32} : (!t) -> !unknown
    torch.operator_terminator %a : !unknown
  }, {
    %a = torch.operator "onnx.Clip"(%x, %none, %k) : (!t, !torch.none, !torch.vtensor<[],f32>) -> !t
    torch.operator_terminator %a : !t
  }
  return %r : !t
}
{-# dialect_resources: { builtin: { k: "0x080000000000803F" } } #-}
"""


@pytest.mark.parametrize(("condition", "wanted"), [(True, [-4, 1]), (False, [-2, 4])])
def test_the_dialect(condition, wanted):
    arguments = torch.tensor(condition), torch.tensor([-4.0, 4.0])
    assert Interpreter(DIALECT, "p.mlir", HANDLERS).call("main", arguments)[0].tolist() == wanted


def test_a_cubic_resize_may_compute_its_weights_in_f32():
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    how = 'mode = "cubic", coordinate_transformation_mode = "align_corners"'
    found = reference(f"y = Resize <{how}> (x, , scales)", x=x, scales=np.float32([1, 1, 2, 2]))
    right = F.interpolate(torch.from_numpy(x), scale_factor=2, mode="bicubic", align_corners=True)
    assert found.status_of(right.numpy() * np.float32(1 + 2e-6)) == "pass"
    assert found.status_of(right.numpy() * np.float32(1 + 1e-4)) == "mismatch"
