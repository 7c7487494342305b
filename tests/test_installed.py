import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
        "--target",
        site,
        ROOT,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "harness",
        "numerics_harness",
    }

    empty.mkdir()
    (tmp_path / "harness.py").write_text("raise SystemExit('the command took the wrong module')")
    cells = ["smoke_paged_write", "--backend=llvm-cpu", "--jobs=1"]
    answer = subprocess.run(
        [site / "bin" / "numerics", "run", *cells],
        cwd=empty,
        env={**os.environ, "PYTHONPATH": f"{tmp_path}{os.pathsep}{site}"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "compile-error*" in answer.stdout
    assert "pass exact" in answer.stdout
    assert str(site / "harness" / "shipped" / "cases") in answer.stdout
    assert len(list(empty.glob("reports/*/results.jsonl"))) == 1
