import shutil
from pathlib import Path

from tests.conftest import SAMPLES
from tests.scripted import Fault

CASES = [f"faults.py::{name}" for name in ("wide_attention", "layer_norm", "long_linear")]


def standings(answer):
    return {(result["case"], result["baseline"]) for result in answer.results}


def test_a_baseline_across_releases(numerics, scripted):
    scripted(Fault("linear", 30.0), version="3.10.0")
    scripted(Fault("attention"), Fault("layer_norm"), version="3.11.0")
    shutil.copy(SAMPLES / "faults.py", ".")
    old = numerics.run(*CASES, "--iree", "3.10.0")
    assert old.status == 1
    assert "3 changes would be made" in numerics("golden", "update", old.directory, "--dry-run").out
    assert not Path("golden").exists()
    assert numerics("golden", "update", old.directory, "--reason", "f16 sums").status == 0

    again = numerics.run(*CASES, "--iree", "3.10.0", "--seed", "1..3")
    assert again.status == 0
    assert standings(again) == {
        ("wide_attention", "same"),
        ("layer_norm", "same"),
        ("long_linear", "known"),
    }
    assert "known: f16 sums" in again.out
    assert "0 changes made" in numerics("golden", "update", old.directory).out

    new = numerics.run(*CASES, "--iree", "3.11.0")
    assert new.status == 1
    assert standings(new) == {
        ("wide_attention", "broke"),
        ("layer_norm", "broke"),
        ("long_linear", "mended"),
    }
    assert f"To record: numerics golden update {new.directory}" in new.out

    changes = numerics("compare", old.directory, new.directory)
    assert changes.status == 1
    assert "2 broke, 1 mended, 0 unchanged" in changes.out
    assert "| mended " in numerics("compare", old.directory, new.directory, "--markdown").out
    assert numerics("compare", old.directory, again.directory).status == 0
    fewer = numerics.run(CASES[0], "--iree", "3.10.0").directory
    assert "2 disappeared" in numerics("compare", old.directory, fewer).out
    assert "2 appeared" in numerics("compare", fewer, old.directory).out


def test_drift_is_flagged_while_the_cell_still_passes(numerics):
    source = """
        @harness.case
        def c():
            def program(x):
                return ((x * 1.25 + x) / 3) if ROUGH and torch.compiler.is_exporting() else x * 0.75
            return program, (torch.randn(128, 128),)
    """
    file = numerics.write(source.replace("ROUGH", "False"))
    assert numerics("golden", "update", file, "--backend=llvm-cpu", "--variant=f16").status == 0
    numerics.write(source.replace("ROUGH", "True"))
    answer = numerics.run(file)
    assert (answer.result["status"], answer.result["baseline"]) == ("pass", "drift")
    assert "its error grew from 1× to" in answer.text

    Path(file).unlink()
    other = numerics.run("smoke_slot_write").directory
    assert (
        "my_cases.py::c, 1 cell: there is no such case" in numerics("golden", "update", other).out
    )
    assert "my_cases.py" in Path("golden/baseline.toml").read_text()
    numerics("golden", "update", other, "--prune")
    assert "my_cases.py" not in Path("golden/baseline.toml").read_text()
