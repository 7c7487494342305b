"""The interpreter and the torch dialect, in this process."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from harness.core.mlir_text import without_locations
from harness.frontend.worker import export
from harness.frontend.worker.readers.dialects import HANDLERS
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Interpreter

F = torch.nn.functional
T = "!torch.vtensor<[4],f32>"
X = torch.arange(4.0)


def read(text, *arguments, archives=()):
    interpreter = Interpreter(without_locations(text), "p.mlir", HANDLERS, archives)
    return interpreter.call("main", arguments)


def function(*lines, result=T):
    body = "\n".join(lines)
    return f"func.func @main(%x: {T}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(2, 4, 3, padding=1).bfloat16()
        self.register_buffer("mask", torch.arange(4) % 3 == 0)

    def forward(self, x, index):
        y = F.gelu(self.conv(x), approximate="tanh").transpose(1, 3).reshape(x.shape[0], -1, 4)
        left, right = F.layer_norm(y, (4,)).split(2, -1)
        values, places = torch.cat([right, left], -1).float().masked_fill(self.mask, -1).topk(2)
        return values[:, index], places, torch.arange(x.shape[0], dtype=torch.int32) // 2


def test_an_export_reads_back_as_the_program_at_any_size():
    module, index = Mixed(), torch.tensor([3, 0])
    shapes = {0: torch.export.Dim.DYNAMIC}, None
    exported = export._export(module, (torch.ones(2, 2, 3, 3).bfloat16(), index), shapes)
    text = export._imported(exported, {})[0].module_op.get_asm(enable_debug_info=True)
    x = torch.randn(5, 2, 3, 3).bfloat16()
    torch.testing.assert_close(read(text, x, index), list(module(x, index)), rtol=0, atol=0)


def test_globals_parameters_and_calls(tmp_path):
    save_file({"w": np.full(4, 3, np.float32)}, tmp_path / "w.safetensors")
    text = f"""
    util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
    util.global private mutable @total = dense<1.5> : tensor<4xf32>
    func.func private @add(%x: {T}) -> {T} {{
      %w = util.global.load @w : tensor<4xf32>
      %total = util.global.load @total : tensor<4xf32>
      %a = torch_c.from_builtin_tensor %w : tensor<4xf32> -> {T}
      %b = torch_c.from_builtin_tensor %total : tensor<4xf32> -> {T}
      %one = torch.constant.int 1
      %r = torch.aten.addcmul %b, %a, %x, %one : {T}, {T}, {T}, !torch.int -> {T}
      %new = torch_c.to_builtin_tensor %r : {T} -> tensor<4xf32>
      util.global.store %new, @total : tensor<4xf32>
      return %r : {T}
    }}
    """ + function(*(f"%{name} = call @add(%x) : ({T}) -> {T}" for name in "qr"))
    (result,) = read(text, X, archives=[("model", str(tmp_path / "w.safetensors"))])
    assert result.tolist() == (1.5 + 6 * X).tolist()


@pytest.mark.parametrize(
    ("element", "values"),
    [
        ("bf16", [1.5, -2.0]),
        ("bf16", [n / 2 for n in range(120)]),
        ("f16", [0.25, 4.0]),
        ("i1", [True, False, True]),
        ("ui8", [200, 1]),
        ("ui8", [200, 200]),
        ("si64", [-(2**60), 1]),
    ],
)
def test_constants_of_each_type(element, values):
    own, numbers = f"!torch.vtensor<[{len(values)}],{element}>", str(values).lower()
    literal = f"torch.vtensor.literal(dense<{numbers}> : tensor<{len(values)}x{element}>) : {own}"
    assert read(function(f"%r = {literal}", result=own), X)[0].tolist() == values


def test_resources_of_a_real_weights_size():
    weights = torch.arange(2.0**19)
    own, digits = f"!torch.vtensor<[{len(weights)}],f32>", weights.numpy().tobytes().hex()
    literal = f"torch.vtensor.literal(dense_resource<w> : tensor<{len(weights)}xf32>) : {own}"
    blobs = f'unused: "0x04000000{digits}", w: "0x04000000{digits}"'
    resources = "{-# dialect_resources: {builtin: {" + blobs + "}} #-}"
    assert read(function(f"%r = {literal}", result=own) + resources, X)[0].equal(weights)


def test_a_product_is_summed_in_the_type_that_it_declares():
    half, wide = "!torch.vtensor<[1,1],f16>", "!torch.vtensor<[1,1],f32>"
    text = f"""func.func @main(%x: {half}) -> {wide} {{
      %r = torch.aten.mm %x, %x : {half}, {half} -> {wide}
      return %r : {wide}
    }}"""
    assert read(text, torch.full((1, 1), 300.0).half())[0].item() == 90_000


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (f'torch.operator "torch.aten.from_file"(%file) : (!torch.str) -> {T}', "touch a file"),
        (f'torch.operator "torch.aten.save"(%x, %file) : ({T}, !torch.str) -> {T}', "touch a file"),
        (f'torch.operator "torch.aten.nonesuch"(%x) : ({T}) -> {T}', "no such operation"),
        (f'torch.operator "torch.mine.neg"(%x) : ({T}) -> {T}', "no reader"),
        (f'torch.operator "torch.aten.sum"(%x) : ({T}) -> {T}', "but reading it gave []"),
        (f"call @main(%x) : ({T}) -> {T}", "nested more than"),
    ],
)
def test_what_is_not_read_names_its_line(operation, reason, tmp_path):
    named = f'%file = torch.constant.str "{tmp_path.as_posix()}/made"'
    with pytest.raises(Unreadable, match="at line 3") as raised:
        read(function(named, f'%r = {operation} loc("model.py":70:1)'), X)
    assert reason in raised.value.cause
    assert not list(tmp_path.iterdir())


def test_a_huge_tensor_is_refused_before_it_is_made():
    huge = "!torch.vtensor<[100000,100000],f32>"
    with pytest.raises(Unreadable, match="over the limit"):
        read(function(f'%r = torch.operator "torch.aten.f"() : () -> {huge}', result=huge), X)


@given(st.text('loc()"/\\ =\n', max_size=12))
def test_locations_go_and_strings_and_lines_stay(name):
    string = '"' + "".join(c if c in "loc()/ =" else f"\\{ord(c):02X}" for c in name) + '"'
    kept = f"#a = loc({string})\n%r = memref.alloc() {{s = {string}}} "
    assert without_locations(f"{kept}loc(fused[\n{string}({string}:1:2)]) // loc(") == (
        f"{kept}\n // loc("
    )
