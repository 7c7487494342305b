import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.iree.toolchain import find_toolchain
from tests.cli.test_engine import SPEC
from tests.conftest import SAMPLES
from tests.toolchains import build_tree, miscompiling

FAULTS = SAMPLES / "faults.py"
CELL = ["--backend=llvm-cpu", "--variant=f16", "--out=out dir"]


def script_with(release):
    tools = find_toolchain(release)
    places = [tools.compiler.parent, tools.runtime.parent, Path(sys.executable).parent, "/usr/bin"]
    env = {"PATH": os.pathsep.join(map(str, places))}
    return subprocess.run(["/bin/sh", "out dir/repro.sh"], env=env, capture_output=True, text=True)


@pytest.fixture
def bad(numerics):
    return build_tree(numerics.directory / "bad", compiler=miscompiling("aten.cos", "aten.sin"))


@pytest.mark.parametrize("case", ["cosine", "long_linear"])
def test_the_script_fails_only_while_the_fault_is_there(numerics, case, bad):
    bad = str(bad) if case == "cosine" else "3.10.0"
    Path("my spec.mlir").write_text(SPEC)
    flag = f"--flag=--iree-preprocessing-transform-spec-filename={numerics.directory}/my spec.mlir"
    assert numerics("repro", f"{FAULTS}::{case}", *CELL, flag, "--iree", bad).status == 0
    Path("my spec.mlir").unlink()
    for name in ("README.md", "repro.sh", "repro.ps1", "program.mlir"):
        text = Path("out dir", name).read_text()
        assert not any(str(place) in text for place in (numerics.directory, SAMPLES, Path.home()))
    assert "FAILED" in script_with(bad).stdout
    assert script_with(None).returncode == 0


def test_a_fault_that_no_single_threshold_shows_gets_a_check_of_its_own(numerics, bad):
    file = numerics.write("""
        @harness.case
        def c():
            return (lambda x, y: (x.cos(), y * 1.1)), (torch.randn(16), torch.randn(8) * 5000)
    """)
    assert numerics("repro", file, *CELL, "--iree", bad).status == 0
    assert "output 1: 0 of 8 elements wrong" in (wrong := script_with(str(bad))).stdout
    assert (wrong.returncode, script_with(None).returncode) == (1, 0)


def test_a_compile_failure(numerics):
    assert numerics("repro", "smoke_paged_write", *CELL).status == 0
    assert "write affecting operations" in script_with(None).stderr
    assert "write affecting operations" in Path("out dir/README.md").read_text()


def test_a_sound_cell_has_nothing_to_reproduce(numerics, scripted):
    assert numerics("repro", "smoke_slot_write", *CELL).status == 1
    assert not Path("out dir").exists()
