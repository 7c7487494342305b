import json
import shutil
import xml.etree.ElementTree as ET

import pytest

from harness.cli.main import main
from harness.system.files import shipped

CASES = """
import harness, pytest, torch

@harness.case(tags=["small"])
def sound():
    return torch.matmul, (torch.randn(8, 32), torch.randn(32, 8))

@harness.case
def wide_attention():
    return torch.nn.functional.scaled_dot_product_attention, tuple(torch.randn(3, 1, 1, 16, 256))
"""
SETTINGS = "[tool.numerics]\nbackend = ['llvm-cpu', 'rocm:gfx90a']\nvariant = 'f16'\n"


@pytest.fixture
def project(pytester):
    pytester.makepyfile(my_cases=CASES)
    pytester.makepyprojecttoml(SETTINGS)
    return pytester


def test_from_a_real_fault_to_an_expected_failure_to_its_mend(project):
    run = project.runpytest_subprocess("my_cases.py", "-n2", "--junitxml=j.xml", "--numerics-out=o")
    run.assert_outcomes(passed=1, failed=1, skipped=2)
    run.stdout.fnmatch_lines(
        [
            "*mismatch: a miscompile that more precision does not mend*",
            "*RMS error: *PyTorch's own",
            "*to reproduce: numerics run my_cases.py::wide_attention --backend llvm-cpu*",
            "*= numerics =*",
            "wide_attention *f16 *mismatch*compiled",
        ]
    )
    run.stdout.no_fnmatch_line("*harness/*.py*")
    tests = {t.get("name"): t for t in ET.parse(project.path / "j.xml").iter("testcase")}
    assert "no AMD GPU" in tests["sound[rocm:gfx90a-f16]"].find("skipped").get("message")
    assert tests["wide_attention[llvm-cpu-f16]"].find("failure") is not None
    assert len((project.path / "o/results.jsonl").read_text().splitlines()) == 4
    assert json.loads((project.path / "o/run.json").read_text())["finished"]

    project.runpytest_subprocess("my_cases.py", "--lf").assert_outcomes(failed=1)
    assert main(["golden", "update", "--reason", "head size over 128"]) == 0
    run = project.runpytest_subprocess("my_cases.py", "-k", "llvm-cpu", "-rx")
    run.assert_outcomes(passed=1, xfailed=1, deselected=2)
    run.stdout.fnmatch_lines(["XFAIL *known mismatch: head size over 128"])

    older = ["my_cases.py::wide_attention[llvm-cpu-f16]", "--numerics-iree=3.10.0", "-rX"]
    run = project.runpytest_subprocess(*older)
    run.assert_outcomes(xpassed=1)
    run.stdout.fnmatch_lines(["*To record: numerics golden update"])
    project.runpytest_subprocess(*older, "-o", "xfail_strict=true").assert_outcomes(failed=1)


def test_markers_and_a_required_device(project):
    words = ["--numerics-require", "my_cases.py", "--strict-markers", "-m", "small"]
    run = project.runpytest_subprocess(*words)
    run.assert_outcomes(passed=1, failed=1, deselected=2)
    run.stdout.fnmatch_lines(["*hardware is required, but it did not execute: no AMD GPU*"])


def test_parametrize_sweeps_a_case(project):
    project.makepyfile(
        swept="""
        import harness, pytest

        @pytest.mark.parametrize("k", [64, pytest.param(256, marks=pytest.mark.skip)])
        @harness.case
        def c(k=1): ...
    """
    )
    run = project.runpytest_subprocess("swept.py", "--co", "-q", "-m", "skip", "-k", "cpu")
    run.stdout.fnmatch_lines(["swept.py::c[[]llvm-cpu-f16-256]", "*1/4 tests collected*"])


def test_the_catalogue_is_collected(project):
    shutil.copytree(shipped("cases"), project.path / "cases")
    (project.path / "cases" / "mine.toml").write_text("[not_ours]")
    run = project.runpytest_subprocess(
        "cases", "--co", "-q", "-m", "vae", "--numerics-backend=vulkan"
    )
    run.stdout.fnmatch_lines(["cases/sdxl_vae.toml::vae_conv3x3[[]vulkan-f16]"])


def test_a_wrong_option_is_a_usage_error(project):
    run = project.runpytest_subprocess("my_cases.py", "-n2", "--numerics-backend=vulcan")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*Did you mean 'vulkan'?*"])


def test_assert_matches_and_the_fixtures(project):
    project.makepyfile("""
        import harness, pytest, torch

        def test_layer(numerics_backend, numerics_variant):
            torch.manual_seed(0)
            layer, x = torch.nn.Linear(8, 8), torch.randn(16, 8)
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
    run = project.runpytest_subprocess()
    run.assert_outcomes(passed=2, skipped=1, failed=1)
    run.stdout.fnmatch_lines(
        ["E *AssertionError: mismatch: *", "E *to reproduce: pytest *::test_fault"]
    )
    run.stdout.no_fnmatch_line("*harness/*.py*")


def test_a_project_that_does_not_use_the_plugin_pays_nothing(pytester):
    pytester.makepyfile("""
        import sys

        def test_nothing_heavy():
            assert "harness.pytest_plugin" in sys.modules
            assert not {"torch", "pandas", "harness.runs", "rich"} & set(sys.modules)
    """)
    run = pytester.runpytest_subprocess()
    run.assert_outcomes(passed=1)
    run.stdout.no_fnmatch_line("*= numerics =*")
    assert not (pytester.path / "reports").exists()
