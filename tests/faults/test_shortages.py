"""Memory and disks that run out. Each limit is the test's own, and small."""

import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from harness.iree.toolchain import find_toolchain
from harness.system import host, memory, processes
from harness.system.faults import MachineFault
from tests.toolchains import build_tree, when

CASE = "smoke_slot_write"
COMPILING = "*program.mlir*"
BLAMED = "the machine is at fault: "
ROOT = Path(__file__).parents[2]


def hog(megabytes):
    return [sys.executable, "-c", f"import time; x = b'x' * {megabytes}_000_000; time.sleep(600)"]


def outcomes(results):
    return [(r["status"], (r["cause"] or "").startswith(BLAMED)) for r in results]


def test_a_compiler_that_eats_memory_costs_one_cell(numerics, monkeypatch):
    tree = build_tree(Path("build"), compiler=when("*program.mlir*rocm*", shlex.join(hog(500))))
    assert numerics.run(CASE, "--iree", tree).status == 0
    monkeypatch.setenv("NUMERICS_MEMORY_GB", "0.45")
    answer = numerics.run(CASE, "--iree", tree, backend="rocm,llvm-cpu")
    assert outcomes(answer.results) == [("unsupported", True), ("pass", False)]
    assert answer.status == 1
    assert "NUMERICS_MEMORY_GB" in answer.err


def test_a_case_that_eats_memory_costs_one_cell(numerics):
    file = numerics.write("""
        import resource
        @harness.case
        def greedy():
            resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
            return torch.neg, (torch.empty(2**35),)
        @harness.case
        def fine():
            return torch.neg, (torch.ones(2),)
    """)
    answer = numerics.run(file)
    assert (answer.status, outcomes(answer.results)) == (
        1,
        [("unsupported", True), ("pass", False)],
    )


def test_when_the_machine_runs_short_only_a_large_child_is_ended(monkeypatch):
    nearly_full = psutil.virtual_memory()._replace(total=32 * 50_000_000, available=1000)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: nearly_full)
    assert processes.run(["sleep", "0.5"], timeout=600).returncode == 0
    with pytest.raises(MachineFault, match="memory ran short"):
        processes.run(hog(100), timeout=120)


def test_a_kill_is_the_machines_only_if_the_system_counted_one(numerics, monkeypatch):
    kills = numerics.directory / "kills"
    kills.touch()
    action = f"sleep 0.2; cat /proc/$$/oom_score_adj >> {kills}; kill -KILL $$"
    tree = build_tree(Path("build"), compiler=when(COMPILING, action))
    monkeypatch.setattr(host, "oom_kills", lambda: 0)
    assert outcomes(numerics.run(CASE, "--iree", tree).results) == [("crash", False)]
    monkeypatch.setattr(host, "oom_kills", lambda: len(kills.read_text().split()))
    assert outcomes(numerics.run(CASE, "--iree", tree).results) == [("unsupported", True)]
    assert kills.read_text().split() == ["1000"] * 3  # the crash is tried with its update returned


@pytest.mark.parametrize("script", ["kill -KILL $$", "exit 127"])
def test_a_linker_that_is_killed_or_missing_is_not_the_programs_fault(
    numerics, monkeypatch, script
):
    linker, broken = numerics.directory / "linker", numerics.directory / "broken"
    real = find_toolchain(None).compiler.with_name("iree-lld")
    linker.write_text(f'#!/bin/sh\n[ -e {broken} ] && {script}\nexec {real} "$@"\n')
    linker.chmod(0o755)
    monkeypatch.setenv("IREE_LLVM_EMBEDDED_LINKER_PATH", str(linker))
    assert numerics.run(CASE).status == 0
    broken.touch()
    assert outcomes(numerics.run(CASE, variant="f32").results) == [("unsupported", True)]
    broken.unlink()
    assert numerics.run(CASE, variant="f32").status == 0


@pytest.mark.parametrize("name", ["my temp", "missing"])
def test_the_temporary_directory_does_not_decide_a_result(numerics, monkeypatch, name):
    Path("my temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(numerics.directory / name))
    monkeypatch.setattr(tempfile, "tempdir", None)
    tree = build_tree(Path("build"), reuses_modules=False)
    assert numerics.run(CASE, "--iree", tree).result["status"] == "pass"


def test_a_fault_of_the_machine_stays_out_of_the_baseline_and_is_tried_again(
    numerics, with_runtime
):
    full = numerics.directory / "full"
    action = f"if [ -e {full} ]; then rm {full}; echo 'No space left on device'; exit 1; fi"
    tree = with_runtime(when("*--module=*", action))
    cells = [CASE, "--backend=cpu", "--variant=f16", "--seed=0,1", "--jobs=1", f"--iree={tree}"]
    baseline = Path("golden/baseline.toml")

    full.touch()
    assert (numerics("golden", "update", *cells).status, baseline.exists()) == (1, False)
    assert numerics("golden", "update", *cells, "--out=recorded").status == 0
    assert Path("recorded/index.html").exists()
    known = baseline.read_text().replace('"pass"', '"mismatch"')
    baseline.write_text(known)

    full.touch()
    assert numerics("run", *cells, "--out=o").status == 1
    assert (numerics("golden", "update", "o").status, baseline.read_text()) == (1, known)
    assert numerics("run", *cells, "--out=o", "--resume").status == 0
    full.touch()
    assert numerics("nightly", *cells, "--history=nights").status == 1


def test_a_run_that_cannot_write_keeps_its_results_and_resumes(numerics, with_runtime):
    cells = [CASE, "--backend=cpu", "--variant=f16", "--seed=0..3", "--jobs=1"]
    whole = numerics.run(*cells)
    room = (whole.directory / "results.jsonl").stat().st_size * 5 // 8

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))

    # The limit is for the harness's own files, so the runtime is freed from it.
    tree = with_runtime("ulimit -f unlimited")
    words = ["run", *cells, f"--iree={tree}"]
    assert numerics(*words, "--out=warm").status == 0
    command = [sys.executable, "-B", "-m", "harness", *words, "--out=o"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=little_room)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "2 of 4 results are kept" in done.stderr
    *kept, torn = Path("o/results.jsonl").read_text().split("\n")
    assert torn
    assert "INCOMPLETE" in numerics("show", "o").out
    assert numerics(*words, "--out=o", "--resume").status == 0
    assert Path("o/results.jsonl").read_text().splitlines()[:2] == kept


def test_a_read_only_checkout_no_network_an_awkward_path_and_a_cache_disk_that_fills(numerics):
    isolated = ["unshare", "--map-root-user", "--mount", "--net"]
    if not shutil.which("unshare") or subprocess.call([*isolated, "true"]):
        pytest.skip("this test needs user namespaces, for a disk of its own")
    project = numerics.directory / "mön projet @2"
    source = "@harness.case\ndef c(n=2):\n    return torch.neg, (torch.ones(n),)"
    numerics.write(source, f"{project.name}/é @ cases.py")
    disk, out = numerics.directory / "small @disk", numerics.directory / "résultats @1"
    disk.mkdir()
    script = f"""
        mount -t tmpfs -o size=4m none "$NUMERICS_CACHE"
        for place in {shlex.join([str(project), str(ROOT)])}; do
            mount --rbind "$place" "$place" && mount -o remount,bind,ro "$place"
        done
        cd {shlex.quote(str(project))}
        exec "$@"
    """
    words = ["run", "é @ cases.py", "--set=n=2000000,2", "--backend=cpu", "--variant=f16"]
    command = [sys.executable, "-m", "harness", *words, "--jobs=1", f"--out={out}"]
    done = subprocess.run(
        [*isolated, "sh", "-ec", script, "sh", *command],
        env=os.environ | {"NUMERICS_CACHE": str(disk)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("is full")) == (1, 1), done.stderr
    results = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    assert outcomes(results) == [("unsupported", True), ("pass", False)]
