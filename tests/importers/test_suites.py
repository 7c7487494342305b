"""Directories in the layouts of iree-test-suites, with their configs."""

import shlex
from pathlib import Path

import numpy as np

from tests.importers.programs import A, B, config, onnx, onnx_case, torch_case, write_subtraction


def standings(answer):
    return {result["case"]: (result["status"], result["baseline"]) for result in answer.results}


def test_a_tree_with_its_config(numerics):
    right, wrong, odd = (onnx("Sub"), [A - B]), (onnx("Sub"), [B - A]), (onnx("Nonesuch"), [A])
    cases = {"sound": right, "mended": right, "skipped": right, "unrun": right, "known": wrong}
    cases |= {"compiles_now": wrong, "unknown_op": odd, "stopped_compiling": odd, "cut": right}
    for name, (mlir, outputs) in cases.items():
        onnx_case(name, mlir, [A, B], outputs)
    Path("onnx_ops/node/cut/input_1.bin").write_bytes(b"1234")
    file = config(
        skip_compile_tests=["node/skipped", "ound"],
        skip_run_tests=["node/unrun"],
        expected_compile_failures=["node/unknown_op", "node/compiles_now"],
        expected_run_failures=["node/known", "node/mended", "node/stopped_compiling"],
    )
    answer = numerics.run("onnx_ops", "--config", file, backend=None, variant=None)
    assert standings(answer) == {
        "sound": ("pass", "unrecorded"),
        "mended": ("pass", "mended"),
        "skipped": ("unsupported", "unrecorded"),
        "unrun": ("compiled", "unrecorded"),
        "known": ("mismatch", "known"),
        "compiles_now": ("mismatch", "fails-differently"),
        "unknown_op": ("compile-error", "known"),
        "stopped_compiling": ("compile-error", "fails-differently"),
        "cut": ("case-error", "unrecorded"),
    }
    assert answer.status == 1
    assert "expected_run_failures; take it out" in answer.text
    known = next(result for result in answer.results if result["case"] == "known")
    assert (known["flags"], known["driver"]) == (["--iree-opt-level=O1"], "local-sync")
    again = numerics.run(*shlex.split(known["reproduce"])[2:], backend=None, variant=None)
    assert (again.status, again.result["flags"]) == (0, known["flags"])
    assert "has 4 bytes, and 2x3xf32 takes 24" in numerics("run", "onnx_ops/node/cut").err


def test_iree_run_modules_rules(numerics):
    onnx_case("near", onnx("Sub"), [A, B], [A - B + np.float32(9e-5)])
    onnx_case("far", onnx("Sub"), [A, B], [A - B + np.float32(2e-4)])
    loose = onnx_case("loosened", onnx("Sub"), [A, B], [A - B + np.float32(2e-4)])
    with (loose / "run_module_io_flags.txt").open("a") as flags:
        flags.write("--expected_f32_threshold=0.001\n")
    onnx_case("unchecked", onnx("Sub"), [A, B], [])
    holed = np.where(A == 0, np.float32("nan"), A)
    onnx_case("nan", onnx("Sub"), [holed, B], [holed - B])
    onnx_case("stray_nan", onnx("Sub"), [holed, B], [A - B])
    a, b = A.astype(np.uint8) + 200, B.astype(np.uint8)
    onnx_case("unsigned", onnx("Sub", "[2,3],ui8"), [a, b], [a - b], "2x3xi8")
    answer = numerics.run("onnx_ops", variant=None)
    assert {name: status for name, (status, _) in standings(answer).items()} == {
        **dict.fromkeys(["near", "loosened", "nan", "unsigned", "unchecked"], "pass"),
        **dict.fromkeys(["far", "stray_nan"], "mismatch"),
    }


def test_torch_ops(numerics):
    torch_case("sound")
    torch_case("off", 1.001)
    torch_case("tolerated", 1.001, rtol=0.002)
    torch_case("timed", mode="benchmark", expected_output=None)
    torch_case("misspelt", rtoll=1)
    torch_case("fetched", expected_output=[{"url": "x/expected_result_0.npy", "value": None}])
    torch_case("remote", expected_output=[{"url": "x/elsewhere.npy", "value": None}])
    torch_case("huge", flat_args=[{"Formula": {"shape": [10**6, 10**6]}}])
    answer = numerics.run("torch_ops", variant=None)
    assert {name: status for name, (status, _) in standings(answer).items()} == {
        **dict.fromkeys(["Div/sound", "Div/tolerated", "Div/fetched", "Div/remote"], "pass"),
        **dict.fromkeys(["Div/misspelt", "Div/huge"], "case-error"),
        "Div/off": "mismatch",
        "Div/timed": "compiled",
    }
    assert "Div/tolerated" in numerics("list", "torch_ops").out
    assert numerics("run", "torch_ops/generated/Div/off", "--backend=cpu").status == 1
    shown = numerics("show", "Div/off").text
    assert "the suite's expected values" in shown
    assert "those values differ from, and the outputs agree with, the file itself" in shown


def test_a_config_chooses_the_backend(numerics):
    case = torch_case("sound")
    flags = ["--iree-hal-target-device=hip", "--iree-hip-target=gfx90a"]
    amd = config("amd.json", iree_compile_flags=flags, iree_run_module_flags=["--device=hip"])
    answer = numerics.run(case, "--config", amd, "--config", config(), backend=None, variant=None)
    assert [result["target"] for result in answer.results] == ["gfx90a", "host"]
    assert "is for hip:gfx90a" in numerics.run(case, "--config", amd, variant=None).err
    misspelt = config(skip_run_test=[])
    assert "Did you mean 'skip_run_tests'?" in numerics("run", case, "--config", misspelt).err


def test_a_directory_does_not_shadow_the_catalogue(numerics):
    Path("smoke").mkdir()
    assert "smoke_linear" in numerics("list", "smoke").out


def test_under_pytest(pytester, inner_pytest):
    onnx_case("sound", onnx("Sub"), [A, B], [A - B])
    for name in ("known", "wrong", "skipped"):
        onnx_case(name, onnx("Sub"), [A, B], [B - A])
    file = config(expected_run_failures=["node/known"], skip_run_tests=["node/skipped"])
    inner_pytest("onnx_ops").assert_outcomes()
    run = inner_pytest("onnx_ops", f"--numerics-config={file}")
    run.assert_outcomes(passed=1, failed=1, xfailed=1, skipped=1)
    run.stdout.fnmatch_lines(["*reference: the suite's expected values*"])
    write_subtraction()
    tensors = ["--numerics-input=a.npy", "--numerics-input=b.npy", "--numerics-expected=right.npy"]
    run = inner_pytest("sub.mlir", *tensors, "--numerics-backend=cpu")
    run.assert_outcomes(passed=1)
