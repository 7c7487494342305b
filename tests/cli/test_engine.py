"""Crashes, hangs, interruptions and the cache, with real processes."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.system.test_processes import eventually, is_running
from tests.toolchains import build_tree, when

CASE = "smoke_slot_write"
COMPILING, EXECUTING = "*program.mlir*", "*--module=*"
FLOOD = "yes | head -c 30000000; echo error: the last word; exit 1"
SPEC = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.yield
  }
}
"""


@pytest.mark.parametrize(
    ("tool", "script", "status", "cause"),
    [
        ("compiler", when(COMPILING, "kill -SEGV $$"), "crash", "compiler crashed (SIGSEGV)"),
        ("compiler", when(COMPILING, "exit 0"), "compile-error", "wrote no module"),
        ("compiler", when(COMPILING, FLOOD), "compile-error", "the last word"),
        ("runtime", when(EXECUTING, FLOOD), "run-error", "the last word"),
        ("runtime", when(EXECUTING, "kill -ABRT $$"), "crash", "runtime crashed (SIGABRT)"),
        ("runtime", when(EXECUTING, "exit 0"), "run-error", "output missing"),
        ("runtime", when(EXECUTING, 'set -- "$@" --output=-'), "mismatch", "number of outputs"),
    ],
)
def test_a_tool_that_misbehaves_never_gives_a_pass(numerics, tool, script, status, cause):
    assert numerics.run(CASE).result["status"] == "pass"
    result = numerics.run(CASE, "--iree", build_tree(Path("build"), **{tool: script})).result
    assert result["status"] == status
    assert cause in result["cause"]


def test_a_hang_costs_only_its_own_cell(numerics):
    file = numerics.write("""
        @harness.case
        def hangs():
            while True:
                print("still here")
        @harness.case
        def fine():
            return torch.neg, (torch.ones(2),)
    """)
    tree = build_tree(Path("build"), compiler=when("*program.mlir*rocm*", "sleep 600"))
    answer = numerics.run(file, "--iree", tree, "--timeout=3", "--jobs=2", backend="llvm-cpu,rocm")
    assert [r["status"] for r in answer.results] == ["timeout", "timeout", "pass", "timeout"]


def test_compiling_is_cached_by_all_that_it_depends_on_and_executing_never(numerics):
    log = numerics.directory / "calls"
    scripts = {"compiler": when(COMPILING, f"printf c >> {log}")}
    scripts["runtime"] = when(EXECUTING, f"printf x >> {log}")
    tree = build_tree(Path("build"), **scripts)
    spec = Path("spec.mlir")
    spec.write_text(SPEC)
    flag = "--flag=--iree-preprocessing-transform-spec-filename=spec.mlir"

    def calls(*words):
        log.write_text("")
        assert numerics.run(CASE, "--iree", tree, *words).result["status"] == "pass"
        return log.read_text()

    assert [calls(), calls(), calls("--seed", "1"), calls("--no-cache")] == ["cx", "x", "x", "cx"]
    assert [calls(flag), calls(flag)] == ["cx", "x"]
    spec.write_text(spec.read_text() + "// edited\n")
    assert calls(flag) == "cx"
    (tree / "lib").mkdir()
    (tree / "lib" / "libIREECompiler.so").write_text("rebuilt in place")
    assert [calls(), calls()] == ["cx", "x"]
    (tree / "tools" / "iree-lld").touch()
    assert calls() == "cx"


def test_a_module_that_was_written_to_a_full_disk_is_not_kept(numerics):
    log = numerics.directory / "calls"
    script = when(COMPILING, f"printf c >> {log}; echo No space left on device")
    tree = build_tree(Path("build"), compiler=script)
    for _ in range(2):
        numerics.run(CASE, "--iree", tree)
    assert log.read_text() == "cc"


def test_damaged_entries_of_a_real_run_are_rebuilt(numerics, monkeypatch):
    monkeypatch.setenv("NUMERICS_CACHE", "own-cache")
    first = numerics.run(CASE).result
    for pattern in (
        "bundles/*/input_0.npy",
        "bundles/*/output_0_reference.npy",
        "modules/*/*.vmfb",
    ):
        file = max(Path("own-cache").glob(pattern), key=lambda path: path.stat().st_mtime)
        whole = file.read_bytes()
        file.write_bytes(whole[:-16] + b"\x3c" * 16 * ("input" in pattern))
        assert numerics.run(CASE).result["output_hash"] == first["output_hash"]
        assert file.read_bytes() == whole


def test_a_run_killed_before_its_record_was_written_resumes(numerics):
    Path("o").mkdir()
    for name in (".lock", "results.jsonl", f".run.json.{'0' * 32}"):
        Path("o", name).touch()
    assert (
        numerics("run", CASE, "--backend=cpu", "--variant=f16", "--out=o", "--resume").status == 0
    )


def test_a_source_build_is_known_by_its_commit(numerics):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", "src"]
    Path("src").mkdir()
    subprocess.check_call([*git, "init", "-q"])
    subprocess.check_call([*git, "commit", "-q", "--allow-empty", "-m", "start"])
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    script = when("--version", "echo '  IREE compiler version (unknown)'; exit")
    tree = build_tree(Path("build"), compiler=script)
    (tree / "CMakeCache.txt").write_text(f"IREE_SOURCE_DIR:STATIC={numerics.directory}/src\n")
    answer = numerics.run(CASE, "--iree", tree)
    assert answer.result["iree"] == f"source@{commit[:10]}"
    assert json.loads((answer.directory / "run.json").read_text())["iree"]["commit"] == commit


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_results_and_resumes(numerics, how):
    hang, pid = numerics.directory / "hang", numerics.directory / "pid"
    numerics.run(CASE, variant="f16,f32")  # so that the other process needs no torch
    hang.touch()
    is_second = f"[ -e {hang} ] && ! mkdir {hang}.seen 2> /dev/null"
    action = f"{is_second} && echo $$ > {pid}.new && mv {pid}.new {pid} && sleep 600"
    tree = build_tree(Path("build"), compiler=when("*program.mlir*", action))
    words = ["run", CASE, "--backend=llvm-cpu", "--variant=f16,f32", "--jobs=1", "--out=out"]
    words += ["--iree", str(tree)]
    # A shell leaves SIGINT ignored in what it starts in the background, and Python inherits that.
    code = "import signal; signal.signal(2, signal.default_int_handler); import harness.__main__"
    with subprocess.Popen([sys.executable, "-c", code, *words], stderr=subprocess.PIPE) as run:
        assert eventually(pid.exists)
        run.send_signal(how)
        said = run.stderr.read()
    assert b"Traceback" not in said
    assert how == signal.SIGKILL or (run.returncode, b"--resume" in said) == (128 + how, True)
    assert eventually(lambda: not is_running(int(pid.read_text())))
    (kept,) = Path("out/results.jsonl").read_text().splitlines()
    assert "INCOMPLETE" in numerics("show", "out").out

    hang.unlink()
    assert "other cells" in numerics(*words, "--resume", "--seed=1").err
    assert numerics(*words, "--resume").status == 0
    results = list(map(json.loads, Path("out/results.jsonl").read_text().splitlines()))
    assert json.loads(kept) in results
    assert [result["variant"] for result in results] == ["f16", "f32"]
