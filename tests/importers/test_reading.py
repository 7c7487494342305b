"""A file with nothing else given: its reference, its cause, and given values beside it."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.importers.programs import TORCH
from tests.scripted import Fault

STATEFUL = """!t = !torch.vtensor<[?,4],f32>
!m = !torch.tensor<[4],f32>
!v = !torch.vtensor<[4],f32>
func.func @main(%x: !t, %n: !torch.int, %state: !m) -> (!t, !torch.int) {
  %zero = torch.constant.int 0
  %rows = torch.aten.size.int %x, %zero : !t, !torch.int -> !torch.int
  %count = torch.aten.mul.int %rows, %n : !torch.int, !torch.int -> !torch.int
  %r = torch.aten.log %x : !t -> !t
  %old = torch.copy.to_vtensor %state : !v
  %new = torch.aten.mul.Scalar %old, %count : !v, !torch.int -> !v
  torch.overwrite.tensor.contents %new overwrites %state : !v, !m
  return %r, %count : !t, !torch.int
}
"""
LAYERS = """!t = !torch.vtensor<[64,64],f16>
func.func private @layer(%x: !t) -> !t {
  %r = torch.aten.mm %x, %x : !t, !t -> !t loc("model.py":70:1)
  return %r : !t
}
func.func @main(%x: !t) -> !t {
  %a = torch.aten.tanh %x : !t -> !t
  %b = call @layer(%a) : (!t) -> !t
  %r = torch.aten.neg %b : !t -> !t
  return %r : !t
}
"""
# No reader knows the vector dialect, and lowering leaves it in place.
VECTORS = """#each = affine_map<(i) -> (i)>
!t = tensor<4xf32>
!m = tensor<8x8xf32>
func.func @main(%x: !t, %y: !t, %m: !m, %n: !m) -> (!t, !m) {
  %p = linalg.matmul ins(%m, %m : !m, !m) outs(%n : !m) -> !m
  %r = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : !t) outs(%y : !t) {
  ^body(%a: f32, %b: f32):
    %pair = vector.from_elements %a, %b : vector<2xf32>
    %sum = vector.reduction <add>, %pair : vector<2xf32> into f32
    linalg.yield %sum : f32
  } -> !t
  return %r, %p : !t, !m
}
"""


@pytest.fixture
def run(numerics):
    def run_text(text, *words, **options):
        Path("p.mlir").write_text(text)
        return numerics.run("p.mlir", *words, variant=None, **options)

    return run_text


def test_a_pass_on_nothing_but_zeros_says_so(run, scripted):
    zeros, ones = (run(LAYERS, f"--input=64x64xf16{values}") for values in ("", "=1"))
    assert "every input is all zeros" in zeros.text
    assert (ones.status, "all zeros" in ones.text) == (0, False)


def test_scalars_dynamic_sizes_and_updated_arguments_are_judged(run):
    """The logarithm also needs other inputs than the usual ones."""
    result = run(STATEFUL).result
    assert (result["status"], result["reference"][:15]) == ("pass", "the file itself")
    assert result["error_ratio"] > 0
    assert [o["name"] for o in result["outputs"]] == ["output 0", "output 1", "updated input 2"]
    given = ["--input=2x4xf32=2", "--input=5", "--input=4xf32=2", "--expected=2x4xf32=0.69314718"]
    assert run(STATEFUL, *given, "--expected=10").result["reference"].endswith("agree with it")
    wrong = run(STATEFUL, *given, "--expected=11").result
    assert (wrong["status"], wrong["cause_kind"]) == ("mismatch", "expected-values")


def test_expected_values_that_share_the_fault_do_not_hide_it(run, scripted):
    scripted(Fault("aten.div"))
    noise = 0.3 * np.random.default_rng(0).standard_normal((2, 4))
    np.save("alike", (1.5 + noise).astype(np.float32))
    result = run(TORCH, "--input=2x4xf32=3", "--input=2x4xf32=2", "--expected=alike.npy").result
    assert result["status"] == "mismatch"
    assert result["reference"].endswith("the expected values alike.npy differ from it")


def test_the_cause_comes_from_wider_variants_of_the_program_read_back(run, scripted):
    scripted(Fault(r"(aten\.mm .*f16|call @layer)", error=0.1))
    result = run(LAYERS).result
    assert (result["status"], result["cause_kind"]) == ("mismatch", "accumulation")
    scripted(Fault(r"aten\.mm|call @layer", error=3))
    assert run(LAYERS).result["cause_kind"] == "miscompile"


def test_bisecting_nodes_gives_the_line_of_the_file(run, numerics, scripted):
    scripted(Fault(r"aten\.mm|call @layer"))
    Path("p.mlir").write_text(LAYERS)
    found = json.loads(numerics("bisect", "nodes", "p.mlir", "--backend=cpu", "--json").out)
    assert (found["culprit"]["op"], found["culprit"]["source"]) == ("torch.aten.mm", "p.mlir:3")
    assert [row["role"] for row in found["growth"]] == ["", "makes error", ""]
    assert "wrong even on correct inputs" in found["explanation"][0]


def test_another_backend_is_the_last_resort_and_is_not_taken_for_right(run, vulkan_device):
    cpu, vulkan = run(VECTORS, backend="llvm-cpu,vulkan").results
    assert (cpu["status"], cpu["reference"]) == ("inconclusive", None)
    assert "cannot be read" in cpu["cause"]
    assert "cannot be its own reference" in cpu["cause"]
    assert (vulkan["status"], vulkan["error_ratio"]) == ("pass", None)
    assert "the outputs of llvm-cpu" in vulkan["reference"]
    lossy = "--flag=--iree-global-opt-demote-contraction-inputs-operations=all"
    differing = run(VECTORS, lossy, backend="vulkan").result
    assert differing["status"] == "inconclusive"
    assert "either may be wrong" in differing["cause"]
    assert run(VECTORS, lossy, "--against=cpu", backend="vulkan").result["status"] == "mismatch"


def test_deep_nesting_is_refused(run):
    answer = run(f"module attributes {{a.b = {'[' * 50_000}{']' * 50_000}}} {{}}")
    assert (answer.status, "over the limit of 200 deep" in answer.err) == (2, True)
