"""A wrong request gets exit status 2 and one line, before any cell runs."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.checks_flags


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run smoke_conv3x", "Did you mean 'smoke_conv3x3'?"),
        ("run nothing*", "selects no case"),
        ("run --suite smok", "Did you mean 'smoke'?"),
        ("run vae --suite smoke", "nothing that 'vae' selects is in the suite"),
        ("run missing.py", "there is no case file missing.py"),
        ("run --backend vulcan", "Did you mean 'vulkan'?"),
        ("run --backend rocm:gfx9999", "Unknown ROCM target 'gfx9999'"),
        ("run --backend vulkan:rdna9", "Unknown Vulkan target 'rdna9'"),
        ("run --backend cuda:sm_8", "refuses the request for cuda:sm_8"),
        ("run --variant fp16", "Did you mean 'f16'?"),
        ("run --flag --iree-opt-const-evl=false", "Did you mean '--iree-opt-const-eval'?"),
        ("run --flag=--iree-input-type=mhlo", "--iree-input-type='mhlo'"),
        ("run --flag=--iree-opt-level=O9", "not a valid optimization level"),
        ("run --flag=--iree-codegen-gpu-native-math-precision", "last in IREE 3.6"),
        ("run --flag=--iree-preprocessing-pass-pipeline=builtin.module(no)", "registered pass"),
        ("run --flag=--iree-codegen-tuning-spec-path=no.mlir", "no.mlir"),
        ("run --flag=--iree-hip-target=gfx90a", "use --backend"),
        ("run --iree-opt-level=O3", "go through --flag"),
        ("run --runtime-flag=--task_worker_stack_siz=1", "--task_worker_stack_size"),
        ("run --runtime-flag=--input=1xf32=0", "the harness drives the runtime"),
        ("run --flagfile no.txt", "cannot read the flag file no.txt"),
        ("run --preset sdxl-mfm", "Did you mean 'sdxl-mfma'?"),
        ("run --set head_dims=3", "Did you mean 'head_dim'?"),
        ("run --set heads=1..900 --set tokens=1..900", "over the limit"),
        ("run --iree nowhere", "neither a release"),
        ("run --iree .", "holds no iree-compile"),
        ("run --device hip://7", "there is no device hip://7"),
        ("run --device cuda://0", "Add --backend cuda"),
        ("run --seed x", "whole numbers"),
        ("run --jobs 0", "1 or more"),
        ("run --require executed --compile-only", "can never be met"),
        ("run --baseline no.toml", "cannot read the baseline"),
        ("run --resume", "needs --out"),
        ("run --backedn x", "Did you mean '--backend'?"),
        ("rnu", "Did you mean 'run'?"),
        ("show", "there is no run"),
        ("golden update", "there is no run"),
        ("compare a b", "a does not exist"),
    ],
)
def test_refusals(numerics, words, message):
    answer = numerics(*words.split())
    assert (answer.status, answer.out) == (2, "")
    assert message in answer.err
    assert answer.err.count("\n") == 1
    assert not Path("reports").exists()


@pytest.mark.parametrize(
    ("source", "selector", "message"),
    [
        ("import nowhere", "", "No module named 'nowhere' (my_cases.py:2)"),
        ("def broken(:", "", "SyntaxError"),
        ("def unmarked(): ...", "", "has no cases"),
        ("@harness.case\ndef attention(): ...", "::atention", "Did you mean 'attention'?"),
        ("@harness.case(atol=1)\ndef c(): ...", "", "must say why"),
    ],
)
def test_a_bad_case_file(numerics, source, selector, message):
    answer = numerics.run(numerics.write(source) + selector)
    assert answer.status == 2
    assert message in answer.err
    assert answer.err.count("\n") == 1


def test_a_misspelt_setting(numerics):
    Path("pyproject.toml").write_text("[tool.numerics]\nbackedn = 'vulkan'\n")
    assert "Did you mean 'backend'?" in numerics("run").err


def test_out_never_touches_a_users_files(numerics):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    for more in ([], ["--resume"]):
        assert numerics("run", "smoke_linear", "--backend=cpu", "--out=mine", *more).status == 2
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


def test_listing_the_catalogue_does_not_import_torch():
    code = (
        "from harness.cli.main import main; import sys; main(['list']); print(sorted(sys.modules))"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    assert "'harness.cli.list'" in modules
    assert "'torch'" not in modules
    assert "'pandas'" not in modules
