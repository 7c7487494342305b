"""`numerics run program.mlir`, and the other verbs on such a file."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from harness.iree.toolchain import find_toolchain
from tests.importers.programs import (
    MATMUL,
    SUBTRACT,
    WEIGHTED,
    A,
    B,
    onnx,
    write_subtraction,
)

INPUTS = ("--input=a.npy", "--input=b.npy")


@pytest.fixture
def run(numerics):
    write_subtraction()
    return lambda *words, **options: numerics.run(*words, **{"variant": None} | options)


def test_expected_values_decide_and_are_named(run, numerics):
    right = run("sub.mlir", *INPUTS, "--expected=right.npy")
    assert (right.status, right.result["status"], right.result["variant"]) == (0, "pass", "as-is")
    wrong = run("sub.mlir", *INPUTS, "--expected=wrong.npy")
    assert (wrong.status, wrong.result["status"]) == (1, "mismatch")
    assert wrong.result["error_ratio"] is None
    shown = numerics("show", wrong.directory, "sub").text
    for text in (wrong.text, shown, (wrong.directory / "results.md").read_text()):
        assert "the expected values wrong.npy" in text
        assert "pytorch" not in text.lower().replace(str(numerics.directory).lower(), "")
    again = numerics(*shlex.split(wrong.result["reproduce"])[1:], "--out=again")
    again.directory = Path("again")
    assert again.result["bundle_hash"] == wrong.result["bundle_hash"]


def test_a_changed_file_is_seen_by_the_cache_and_by_resume(run, numerics):
    words = ["run", "sub.mlir", *INPUTS, "--expected=right.npy", "--backend=cpu"]
    assert numerics(*words, "--out=o").status == 0
    assert numerics(*words, "--out=o", "--resume").status == 0
    np.save("b.npy", B + 1)
    assert "other cells, case files or tools" in numerics(*words, "--out=o", "--resume").err
    assert numerics(*words).status == 1


def test_a_baseline_knows_a_failure_only_for_the_same_tensors(run, numerics):
    wrong = ("sub.mlir", *INPUTS, "--expected=wrong.npy")
    assert numerics("golden", "update", run(*wrong).directory).status == 0
    assert run(*wrong).status == 0
    assert run("sub.mlir", *INPUTS[::-1], "--expected=right.npy").status == 1


def test_backends_that_disagree_are_a_mismatch(run, numerics, vulkan_device):
    """The flag loses precision, and the reference gets no flags."""
    Path("mm.mlir").write_text(MATMUL)
    bad = "--iree-global-opt-demote-contraction-inputs-operations=all"
    words = ["mm.mlir", "--backend=vulkan", "--flag=--iree-opt-const-eval=false", f"--flag={bad}"]
    words.append("--against=cpu")
    assert run(*words, backend=None).result["status"] == "mismatch"
    assert json.loads(numerics("bisect", "flags", *words, "--json").out)["culprit"] == [bad]
    assert numerics("bisect", "versions", *words, "--freeze=frozen").status == 0
    installed = find_toolchain(None).compiler.parents[3]
    assert numerics("bisect", "step", "frozen", "--iree", installed).status == 1


@pytest.mark.parametrize(
    ("tensor", "words", "cause"),
    [
        ("[2,3],f32", "2x3xf32=0 2x3xf32=0 2x3xf32=nan", "the reference itself has NaN"),
        ("[0,3],f32", "0x3xf32 0x3xf32 0x3xf32", "no number was checked"),
    ],
)
def test_nothing_passes_for_want_of_numbers(run, tensor, words, cause):
    Path("div.mlir").write_text(onnx("Div", tensor))
    a, b, expected = words.split()
    result = run("div.mlir", "--input", a, "--input", b, "--expected", expected).result
    assert result["status"] == "inconclusive"
    assert cause in result["cause"]


def test_bf16_and_awkward_names(run):
    Path("é @1").mkdir()
    text = SUBTRACT.replace("f32", "bf16") + SUBTRACT.replace("@subtract", "@other")
    Path("é @1/P.MLIR").write_text(text, "utf-8-sig", newline="\r\n")
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    a.tofile("é @1/a=.bin")
    np.save("é @1/b", b)
    tensors = ["--input=2x3xbf16=@é @1/a=.bin", "--input=é @1/b.npy", "--expected=é @1/b.npy"]
    assert "several functions" in run("é @1/P.MLIR", *tensors).err
    assert run("é @1/P.MLIR", "--function=subtract", *tensors).result["status"] == "mismatch"
    np.save("é @1/d", a - b)
    assert run("é @1/P.MLIR::subtract", *tensors[:2], "--expected=@é @1/d.npy").status == 0


def test_parameters_reach_the_program_and_its_reproducer(run, numerics):
    Path("w.mlir").write_text(WEIGHTED)
    np.save("product", A * B)
    words = ["w.mlir", "--input=a.npy", "--expected=product.npy", "--backend=cpu"]
    assert "add --parameters model=FILE" in numerics("run", *words).err
    words.append("--parameters=model=w.safetensors")
    save_file({"/layer/w": B}, "w.safetensors")
    assert numerics("run", *words).status == 0
    save_file({"/layer/w": B + 1}, "w.safetensors")
    assert "fails as it should" in numerics("repro", *words, "--out=r").text
    assert "the file itself" in Path("r/README.md").read_text()
    Path("w.safetensors").write_bytes(Path("w.safetensors").read_bytes()[:-4])
    assert "not a whole parameter archive" in numerics("run", *words).err


def test_a_lone_executable_is_compiled_for_its_own_target_and_flag_bisected(run, numerics):
    dump = "--flag=--iree-hal-dump-executable-sources-to=sources"
    Path("mm.mlir").write_text(MATMUL)
    assert run("mm.mlir", dump, "--compile-only").status == 0
    (lone,) = Path("sources").iterdir()
    result = run(lone, backend=None).result
    assert (result["status"], result["backend"]) == ("compiled", "llvm-cpu")
    assert "holds code for llvm-cpu alone" in run(lone, backend="rocm").err
    assert "no function to call" in run(lone, *INPUTS, backend=None).err
    bad = "--iree-llvmcpu-max-allowed-number-of-native-vectors=1"
    flags = ["--flag=--iree-opt-level=O1", f"--flag={bad}"]
    assert json.loads(numerics("bisect", "flags", lone, *flags, "--json").out)["culprit"] == [bad]
    whole = numerics("bisect", "dispatches", "mm.mlir", "--backend=cpu", *flags)
    assert "first that fails to compile" in whole.text


def test_a_compile_failure_names_its_line(run):
    Path("odd.mlir").write_text(onnx("Nonesuch"))
    result = run("odd.mlir").result
    assert (result["status"], result["source"]) == ("compile-error", "odd.mlir:3")


def test_bytecode_runs_and_compiling_it_needs_no_torch(run):
    opt = find_toolchain(None).compiler.with_name("iree-opt")
    subprocess.run([opt, "sub.mlir", "--emit-bytecode", "-o", "sub.mlirbc"], check=True)
    words = ["run", "sub.mlirbc", *INPUTS, "--expected=right.npy", "--backend=cpu"]
    assert run(*words[1:], backend=None).result["status"] == "pass"
    words.append("--compile-only")
    code = (
        "from harness.frontend import workers; from harness.cli.main import main; import sys; "
        f"print(main({words}), 'torch' in sys.modules, workers._idle)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("0 False []\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run sub.mlir --input cut.npy --input b.npy", "takes 24 bytes, and it has 20"),
        ("run sub.mlir --input half.npy --input b.npy", "2x3xf16, but argument 0 of @subtract is"),
        ("run sub.mlir --input a.npy --input 3x2xf32=1", "is 3x2xf32, but argument 1"),
        ("run sub.mlir --input 3x2xf32=@a.npy --input b.npy", "holds 2x3xf32, not 3x2xf32"),
        ("run sub.mlir --input a.npy", "has 2 arguments (2x3xf32, 2x3xf32), but got 1 input."),
        ("run sub.mlir --expected right.npy", "but got 0 inputs"),
        ("run sub.mlir --input a.npy --input bb.npy", "Did you mean 'b.npy'?"),
        ("run sub.mlir --input a.npy --input b.npy --expected half.npy", "but result 0"),
        ("run sub.mlir --expected a.npy --against vulkan", "Drop one"),
        ("run sub.mlir --against cuda:sm_61", "cannot execute here"),
        ("run sub.mlir --function subtrac", "Did you mean 'subtract'?"),
        ("run sub.mlir --variant f16", "its one variant is as-is"),
        ("run sub.mlir --set n=1", "no selected case has that parameter"),
        ("run sub.mlir --parameters a.npy", "is no parameter archive"),
        ("run broken.mlir", "broken.mlir:7:"),
        ("run empty.mlir", "no public function"),
        ("run sbu.mlir", "Did you mean 'sub.mlir'?"),
        ("run model.pt2", "there is no file model.pt2"),
        ("run smoke_linear --input a.npy", "--input is for an MLIR file"),
        ("run .", "holds no case of iree-test-suites"),
        ("bisect shapes sub.mlir", "no sizes to shrink"),
    ],
)
def test_refusals(run, numerics, words, message):
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    np.save("half", A.astype(np.float16))
    Path("broken.mlir").write_text(SUBTRACT.replace("arith.subf", "arith.sbuf"))
    Path("empty.mlir").touch()
    answer = numerics(*words.split(), "--backend=cpu")
    assert (answer.status, answer.out, answer.err.count("\n")) == (2, "", 1)
    assert message in answer.err
    assert not Path("reports").exists()


def test_a_projects_default_variants_do_not_apply(run):
    Path("pyproject.toml").write_text("[tool.numerics]\nvariant = ['f16', 'bf16']\n")
    assert run("sub.mlir", "--compile-only").result["variant"] == "as-is"
