"""StableHLO's operations in the lockstep, in this process."""

import numpy as np
import pytest
import torch

from harness.core import extras
from harness.core.number_types import mlir_name
from harness.frontend.worker.readers.dialects import HANDLERS
from harness.frontend.worker.readers.errors import Undecided, Unreadable
from harness.frontend.worker.readers.interpreter import Interpreter
from harness.frontend.worker.readers.stablehlo import dialect, large
from tests.readers.judging import Reference, normal

S = "tensor<f32>"
MAX = f"({{ ^b(%a: {S}, %b: {S}): %m = stablehlo.maximum %a, %b : {S} stablehlo.return %m : {S} }})"
SUM = MAX.replace("maximum", "add")
SCATTER = """"stablehlo.scatter"(%0, %1, %2) ({ ^b(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32> }) {scatter_dimension_numbers = #stablehlo.scatter<
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}"""


def type_of(array):
    return f"tensor<{'x'.join([*map(str, array.shape), mlir_name(array.dtype.name)])}>"


def function(operation, arrays, *results):
    """Returns a function of one operation, whose operands are %0, %1 and so on."""
    types, returned = [type_of(np.asarray(array)) for array in arrays], ", ".join(results)
    names = ", ".join(f"%r{n}" for n in range(len(results)))
    text = f"""func.func @main({", ".join(f"%{n}: {t}" for n, t in enumerate(types))})
        -> ({returned}) {{ {names} = {operation} : ({", ".join(types)}) -> ({returned})
        return {names} : {returned} }}"""
    return lambda *tensors: Interpreter(text, "p.mlir", HANDLERS).call("main", tensors)


def reference(operation, arrays, *results):
    return Reference(function(operation, arrays, *results), *arrays)


POSITIVE, HALF = np.abs(normal(3, 2)), np.float32(0.5)
UNARY = "abs ceil cosine exponential exponential_minus_one floor log log_plus_one logistic negate"
UNARY += " round_nearest_even rsqrt sine sqrt tan tanh"
BINARY = "add atan2 divide maximum minimum multiply power remainder subtract"


@pytest.mark.parametrize(
    ("operation", "arrays", "result"),
    [
        *((f"stablehlo.{name} %0", [POSITIVE], "3x2xf32") for name in UNARY.split()),
        *(
            (f"stablehlo.{name} %0, %1", [3 * normal(3, 2), POSITIVE], "3x2xf32")
            for name in BINARY.split()
        ),
        ("stablehlo.compare GE, %0, %1", [normal(3, 2), POSITIVE], "3x2xi1"),
        ("stablehlo.clamp %0, %1, %2", [-HALF, normal(3, 2), POSITIVE], "3x2xf32"),
        ("stablehlo.select %0, %1, %2", [POSITIVE > 1, normal(3, 2), POSITIVE], "3x2xf32"),
        ("stablehlo.concatenate %0, %1, dim = 1", [normal(3, 1), POSITIVE], "3x3xf32"),
        ("stablehlo.slice %0 [1:5:2, 0:1]", [normal(6, 2)], "2x1xf32"),
        (
            "stablehlo.pad %0, %1, low = [-1, 2], high = [1, -1], interior = [1, 0]",
            [POSITIVE, HALF],
            "5x3xf32",
        ),
        (
            "stablehlo.dot_general %0, %1, batching_dims = [1] x [2], "
            "contracting_dims = [3, 0] x [0, 3]",
            [normal(2, 3, 4, 5, dtype=np.float16), normal(5, 6, 3, 2, dtype=np.float16)],
            "3x4x6xf32",
        ),
        (
            "stablehlo.convolution(%0, %1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], "
            "window = {stride = [2, 1], pad = [[2, -1], [0, 1]], lhs_dilate = [2, 1], "
            "rhs_dilate = [1, 2], reverse = [true, false]} "
            "{batch_group_count = 1 : i64, feature_group_count = 2 : i64}",
            [normal(1, 5, 4, 4), normal(3, 2, 2, 6)],
            "1x4x3x6xf32",
        ),
        (
            f'"stablehlo.reduce"(%0, %1) {SUM} {{dimensions = array<i64: 0, 2>}}',
            [normal(2, 3, 4), HALF],
            "3xf32",
        ),
        (
            f'"stablehlo.reduce_window"(%0, %1) {MAX} {{window_dimensions = array<i64: 2, 3>, '
            "window_strides = array<i64: 2, 1>, window_dilations = array<i64: 2, 1>, "
            "base_dilations = array<i64: 1, 2>, "
            "padding = dense<[[1, 0], [0, 1]]> : tensor<2x2xi64>}",
            [normal(6, 3), -HALF],
            "3x4xf32",
        ),
    ],
    ids=lambda value: value.split()[0].strip('"') if isinstance(value, str) else "",
)
def test_what_large_tensors_get_is_what_the_interpreter_gives(
    operation, arrays, result, monkeypatch
):
    call = function(operation, arrays, f"tensor<{result}>")
    tensors = [torch.from_numpy(np.array(array)) for array in arrays]
    with monkeypatch.context() as patch:
        patch.setattr(large, "evaluate", lambda *_: None)
        interpreted = call(*tensors)
    monkeypatch.setattr(dialect, "LARGE", 0)
    monkeypatch.delattr(dialect, "_interpreted")
    torch.testing.assert_close(call(*tensors), interpreted, equal_nan=True)


def test_a_sum_in_f16_may_round_each_step_but_not_lose_terms():
    x, y = np.abs(normal(2, 256, dtype=np.float16)), np.abs(normal(256, 2, dtype=np.float16))
    dot = "stablehlo.dot_general %0, %1, contracting_dims = [1] x [0]"
    found = reference(dot, [x, y], "tensor<2x2xf16>")
    np.testing.assert_allclose(found.outputs[0].reference, x.astype(float) @ y, rtol=1e-14)
    partial_sums = (x[..., None] * y).cumsum(1)
    assert found.status_of(partial_sums[:, -1]) == "pass"
    assert found.status_of(partial_sums[:, -17]) == "mismatch"


def test_a_sort_with_constants_in_its_region_gives_either_order_of_a_tie():
    sort = f""""stablehlo.sort"(%0, %1) ({{ ^b(%a: {S}, %b: {S}, %i: tensor<i32>, %j: tensor<i32>):
        %low = stablehlo.constant dense<0xFF800000> : {S}
        %c = stablehlo.maximum %a, %low : {S}
        %less = stablehlo.compare LT, %c, %b : ({S}, {S}) -> tensor<i1>
        stablehlo.return %less : tensor<i1> }}) {{dimension = 0 : i64}}"""
    keys, types = np.float32([2, -1, 2]), ("tensor<3xf32>", "tensor<3xi32>")
    found = reference(sort, [keys, np.int32([0, 1, 2])], *types)
    orders = [1, 0, 2], [1, 2, 0], [0, 1, 2]
    statuses = [found.status_of(np.sort(keys), np.int32(order)) for order in orders]
    assert statuses == ["pass", "pass", "mismatch"]
    with pytest.raises(Undecided, match="not stable"):
        reference(sort, [keys, np.int32([5, 6, 7])], *types)


def test_a_scatter_is_exact_and_drops_what_is_out_of_bounds():
    arrays = [np.float32([1, 2, 3]), np.int32([[2], [3]]), np.float32([7, 8])]
    (found,) = reference(SCATTER, arrays, "tensor<3xf32>").outputs
    assert (found.reference.tolist(), found.exact.all()) == ([1, 2, 7], True)
    with pytest.raises(Unreadable, match="writes a place twice"):
        reference(SCATTER, [arrays[0], np.int32([[2], [2]]), arrays[2]], "tensor<3xf32>")


def test_what_the_interpreter_cannot_do_is_refused(monkeypatch):
    with pytest.raises(Undecided, match="divides by zero"):
        reference("stablehlo.divide %0, %1", [np.int32(1), np.int32(0)], "tensor<i32>")
    with pytest.raises(Unreadable, match="lacks this operation"):
        reference("stablehlo.custom_call @other(%0)", [HALF], S)
    monkeypatch.setitem(extras.PACKAGES, "stablehlo", ("absent_package",))
    with pytest.raises(Unreadable, match=r"pip install 'numerics-harness\[stablehlo\]'"):
        reference("stablehlo.abs %0", [HALF], S)


def test_loops_and_views():
    text = """!t = tensor<2x3xf32>
    func.func @main(%x: tensor<3x2xf32>) -> !t {
      %y = stablehlo.broadcast_in_dim %x, dims = [1, 0] : (tensor<3x2xf32>) -> !t
      %k = stablehlo.iota dim = 0 : !t
      %two = stablehlo.constant dense<2> : tensor<i32>
      %r:2 = stablehlo.while(%i = %two, %s = %y) : tensor<i32>, !t cond {
        %end = stablehlo.constant dense<8> : tensor<i32>
        %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %j = stablehlo.add %i, %two : tensor<i32>
        %t = stablehlo.add %s, %k : !t
        stablehlo.return %j, %t : tensor<i32>, !t
      }
      return %r#1 : !t
    }"""
    (result,) = Interpreter(text, "p.mlir", HANDLERS).call("main", [torch.arange(6.0).view(3, 2)])
    assert result.tolist() == [[0, 2, 4], [4, 6, 8]]
