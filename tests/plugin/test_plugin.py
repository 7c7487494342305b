import json
import shutil
import xml.etree.ElementTree as ET

import pytest

from harness.cli.main import main
from harness.system.files import shipped
from tests.scripted import Fault
from tests.toolchains import build_tree, miscompiling

CASES = """
import harness

@harness.case(tags=["small"])
def sound():
    import torch
    return torch.matmul, (torch.randn(8, 32), torch.randn(32, 8))

@harness.case
def cosine():
    import torch
    return torch.cos, (torch.randn(8, 8),)
"""
SETTINGS = "[tool.numerics]\nbackend = ['llvm-cpu', 'rocm:gfx90a']\nvariant = 'f16'\n"


@pytest.fixture
def project(pytester):
    pytester.makepyfile(my_cases=CASES)
    pytester.makepyprojecttoml(SETTINGS)
    return pytester


def test_from_a_fault_to_an_expected_failure_to_its_fix(project, inner_pytest):
    bad = build_tree(project.path / "bad", compiler=miscompiling("aten.cos", "aten.sin"))
    project.makepyprojecttoml(f"{SETTINGS}iree = '{bad}'\n")
    # With the bundles in the cache, pytest's workers need no torch.
    assert main(["run", "my_cases.py", "--out=before"]) == 1
    run = project.runpytest_subprocess("my_cases.py", "-n2", "--junitxml=j.xml", "--numerics-out=o")
    run.assert_outcomes(passed=1, failed=1, skipped=2)
    run.stdout.fnmatch_lines(
        [
            "*mismatch: miscompile: still wrong in f32*",
            "*RMS error: *PyTorch's own",
            "*to reproduce: numerics run my_cases.py::cosine --backend llvm-cpu*",
            "*= numerics =*",
            "cosine *f16 *mismatch*compiled",
        ]
    )
    run.stdout.no_fnmatch_line("*harness/*.py*")
    tests = {t.get("name"): t for t in ET.parse(project.path / "j.xml").iter("testcase")}
    assert "no AMD GPU" in tests["sound[rocm:gfx90a-f16]"].find("skipped").get("message")
    assert tests["cosine[llvm-cpu-f16]"].find("failure") is not None
    assert len((project.path / "o/results.jsonl").read_text().splitlines()) == 4
    assert json.loads((project.path / "o/run.json").read_text())["finished"]

    inner_pytest("my_cases.py", "--lf").assert_outcomes(failed=1)
    assert main(["golden", "update", "--reason", "the wrong function"]) == 0
    run = inner_pytest("my_cases.py", "-k", "llvm-cpu", "-rx")
    run.assert_outcomes(passed=1, xfailed=1, deselected=2)
    run.stdout.fnmatch_lines(["XFAIL *known mismatch: the wrong function"])

    good = build_tree(project.path / "good")
    fixed = ["my_cases.py::cosine[llvm-cpu-f16]", f"--numerics-iree={good}", "-rX"]
    run = inner_pytest(*fixed)
    run.assert_outcomes(xpassed=1)
    run.stdout.fnmatch_lines(["*To record: numerics golden update"])
    inner_pytest(*fixed, "-o", "xfail_strict=true").assert_outcomes(failed=1)


def test_markers_and_a_required_device(project, inner_pytest):
    words = ["--numerics-require", "my_cases.py", "--strict-markers", "-m", "small"]
    run = inner_pytest(*words)
    run.assert_outcomes(passed=1, failed=1, deselected=2)
    run.stdout.fnmatch_lines(["*hardware is required, but it did not execute: no AMD GPU*"])


def test_a_fault_of_the_machine_fails_its_test(project, inner_pytest, scripted):
    project.makepyfile(short="import harness\n@harness.case\ndef c():\n    raise MemoryError")
    run = inner_pytest("short.py", "--numerics-backend=llvm-cpu")
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["*the machine is at fault*"])


def test_parametrize_sweeps_a_case(project, inner_pytest):
    project.makepyfile(
        swept="""
        import harness, pytest

        @pytest.mark.parametrize("k", [64, pytest.param(256, marks=pytest.mark.skip)])
        @harness.case
        def c(k=1): ...
    """
    )
    run = inner_pytest("swept.py", "--co", "-q", "-m", "skip", "-k", "cpu")
    run.stdout.fnmatch_lines(["swept.py::c[[]llvm-cpu-f16-256]", "*1/4 tests collected*"])


def test_the_catalogue_is_collected(project, inner_pytest):
    shutil.copytree(shipped("cases"), project.path / "cases")
    (project.path / "cases" / "mine.toml").write_text("[not_ours]")
    run = inner_pytest("cases", "--co", "-q", "-m", "vae", "--numerics-backend=vulkan")
    run.stdout.fnmatch_lines(["cases/sdxl_vae.toml::vae_conv3x3[[]vulkan-f16]"])


def test_a_wrong_option_is_a_usage_error(project, inner_pytest):
    run = inner_pytest("my_cases.py", "-n2", "--numerics-backend=vulcan")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*Did you mean 'vulkan'?*"])


def test_assert_matches_and_the_fixtures(project, inner_pytest, scripted):
    scripted(Fault("attention"))
    project.makepyfile("""
        import harness, pytest, torch

        def test_layer(numerics_backend, numerics_variant):
            layer, x = torch.nn.Linear(8, 8), torch.randn(2, 8)
            harness.assert_matches(
                lambda x: layer(x).relu(), (x,), backend=numerics_backend, variant=numerics_variant
            )
            assert layer.training and layer.weight.dtype == x.dtype == torch.float32

        def test_fault():
            qkv = tuple(torch.randn(3, 1, 1, 16, 256))
            harness.assert_matches(torch.nn.functional.scaled_dot_product_attention, qkv)

        def test_misspelt():
            with pytest.raises(ValueError, match="unknown variant"):
                harness.assert_matches(torch.neg, (torch.ones(2),), variant="f17")
    """)
    run = inner_pytest()
    run.assert_outcomes(passed=2, skipped=1, failed=1)
    run.stdout.fnmatch_lines(
        ["E *AssertionError: mismatch: *", "E *to reproduce: pytest *::test_fault"]
    )
    run.stdout.no_fnmatch_line("*harness/*.py*")


def test_a_project_that_does_not_use_the_plugin_pays_nothing(pytester, fresh_pytest):
    pytester.makepyfile("""
        import sys

        def test_nothing_heavy():
            assert "numerics_harness.pytest_plugin" in sys.modules
            assert not {"torch", "pandas", "harness", "rich"} & set(sys.modules)
    """)
    run = fresh_pytest()
    run.assert_outcomes(passed=1)
    run.stdout.no_fnmatch_line("*= numerics =*")
    assert not (pytester.path / "reports").exists()
