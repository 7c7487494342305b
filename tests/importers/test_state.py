"""MLIR that updates its arguments or its globals, and several calls on that state."""

import json
import shutil
from pathlib import Path

import numpy as np

from harness.core.bundle import Bundle
from harness.core.calls import Call, compacted
from harness.core.mlir_types import parse_type
from harness.importers.sequence import sequence_of
from harness.importers.signature import Module, Signature, parse_module

T, V = "!torch.tensor<[3],f16>", "!torch.vtensor<[3],f16>"
# `add` returns the very buffer that it updates, and the next call overwrites that.
STATEFUL = f"""module @my.model {{
  util.global private mutable @last = dense<0.0> : tensor<3xf16>
  func.func @fill(%x: {V}, %total: {T}) {{
    %y = torch.aten.neg %x : {V} -> {V}
    torch.overwrite.tensor.contents %y overwrites %total : {V}, {T}
    %plain = torch_c.to_builtin_tensor %x : {V} -> tensor<3xf16>
    util.global.store %plain, @last : tensor<3xf16>
    return
  }}
  func.func @add(%total: {T}) -> {V} {{
    %plain = util.global.load @last : tensor<3xf16>
    %last = torch_c.from_builtin_tensor %plain : tensor<3xf16> -> {V}
    %old = torch.copy.to_vtensor %total : {V}
    %two = torch.constant.int 2
    %new = torch.aten.add.Tensor %old, %last, %two : {V}, {V}, !torch.int -> {V}
    torch.overwrite.tensor.contents %new overwrites %total : {V}, {T}
    return %new : {V}
  }}
}}
"""


def test_calls_share_globals_and_updated_arguments_and_each_is_judged(numerics):
    Path("state.mlir").write_text(STATEFUL)
    words = ["state.mlir", *(f"--function={name}" for name in ("fill", "add", "add"))]
    words += ["--input=3xf16=1 2 3", "--input=3xf16=9", "--backend=llvm-cpu"]

    def expecting(*factors):
        return [f"--expected=3xf16={n} {2 * n} {3 * n}" for n in factors]

    right = numerics.run(*words, *expecting(-1, 1, 1, 3, 3), backend=None, variant=None)
    assert right.result["status"] == "pass"
    words += expecting(-1, 1, 2, 3, 3)
    wrong = numerics.run(*words, backend=None, variant=None).result
    assert [o["name"] for o in wrong["outputs"] if o["status"] != "pass"] == [
        "step 1's updated input 0"
    ]
    assert "--function=fill,add,add" in wrong["reproduce"]
    shown = numerics("repro", *words, "--out=shown")
    assert shown.status == 0
    assert "--module=module.vmfb --module=driver.vmfb" in Path("shown/repro.sh").read_text()


def test_functions_share_the_updated_arguments_of_each_type_in_order():
    small, large, token = map(parse_type, (T, "!torch.tensor<[9],f16>", V))
    prefill = Signature("prefill", (token, small, small, large), (token,), (1, 2, 3))
    decode = Signature("decode", (large, small, token, small), (), (0, 1, 3))
    module = Module((prefill, decode))
    first, second = sequence_of(module, "prefill, @decode", Path("m.mlir")).calls
    assert first == Call("prefill", (0, 1, 2, 3), (0,), ((1, 1), (2, 2), (3, 3)))
    assert second == Call("decode", (3, 1, 4, 2), (), ((3, 4), (1, 5), (2, 6)))
    alone = sequence_of(module, "prefill", Path("m.mlir"))
    assert alone.judging(1).output_names == ("output 0",)
    assert alone.judging(4) == alone


def test_a_lowered_function_updates_the_buffers_that_it_aliases():
    view = "!hal.buffer_view"
    generic = f""""builtin.module"() <{{sym_name = "lowered"}}> ({{
  "util.func"() <{{function_type = ({view}, {view}, !hal.fence) -> (), sym_name = "f$async"}}> ({{
  ^bb0(%arg2: {view}, %arg3: {view}, %arg4: !hal.fence):
    %1 = "hal.tensor.alias"(%0, %arg3, %arg4) : (tensor<3xf16>, {view}, !hal.fence) -> tensor<3xf16>
  }}) : () -> ()
  "util.func"() <{{function_type = ({view}, {view}) -> (), sym_name = "f"}}> ({{
  ^bb0(%arg0: {view}, %arg1: {view}):
  }}) : () -> ()
}}) : () -> ()
"""
    module = parse_module(generic)
    assert (module.name, module.entry("f", Path("m.mlir")).overwritten) == ("lowered", (1,))


def test_compacting_drops_what_no_call_uses():
    calls, inputs, outputs = compacted([Call("f", (4, 1), (7,), ((4, 2),))])
    assert (calls, inputs, outputs) == ((Call("f", (1, 0), (1,), ((1, 0),)),), [1, 4], [2, 7])


def test_the_steps_of_a_format_1_bundle_become_calls(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1" / "frozen" / "bundle"
    manifest = shutil.copytree(stored, tmp_path / "bundle") / "bundle.json"
    data = json.loads(manifest.read_text())
    steps = {"count": 2, "own_inputs": [0], "fed_back": [[1, 0]]}
    manifest.write_text(json.dumps(data | {"inputs": data["inputs"] * 2, "steps": steps}))
    np.save(manifest.with_name("input_0_step_1.npy"), np.ones(8, "f2"))
    bundle = Bundle.open(manifest.parent)
    assert bundle.calls == (
        Call("main", (0, 1), (0,), ((1, 0),)),
        Call("main", (2, 1), (1,), ((1, 1),)),
    )
    assert bundle.input(2).tolist() == [1] * 8
