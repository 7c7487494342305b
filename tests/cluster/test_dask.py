"""A real scheduler and workers. The tests share them, and the last one ends the scheduler."""

import functools
import json
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

import harness
from harness.runs.cluster import pool
from harness.runs.store import RunWriter
from tests.cli.test_engine import SPEC
from tests.cluster.comparing import findings
from tests.system.test_processes import eventually, is_running
from tests.toolchains import build_tree, gpu_listing, miscompiling, when

CASE = "smoke_slot_write"
DOUBLING = """func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = arith.addf %x, %x : tensor<5xf32>
  return %y : tensor<5xf32>
}
"""
CASES = """
    import os, numpy, helper
    def note(name):
        with open({log!r}, "a") as log:
            print(name, __file__, file=log)
    @harness.case
    def travels():
        note("travels")
        x = torch.from_numpy(numpy.load("data é/x.npy")) * float(os.environ.get("SCALE", 1))
        return helper.double, (x,)
    @harness.case
    def wrong():
        return torch.cos, (torch.randn(8, 8),)
    @harness.case
    def does_not_compile():
        return (lambda x: torch.special.zeta(x, x)), (torch.ones(2) + 1,)
    @harness.case
    def raises():
        raise ValueError(__file__)
"""


def test_the_commands_of_the_docs(numerics, cluster):
    assert numerics(*cluster.documented_run, "--out=o").status == 0
    assert Path("o/results.jsonl").read_text().count('"machine": "first", "status": "pass"') == 2


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(
    numerics, cluster, monkeypatch
):
    cluster.add_worker("two", "--no-nanny")
    log = cluster.directory / "built"
    file = numerics.write(CASES.format(log=str(log)))
    Path("helper.py").write_text("def double(x):\n    return x + x")
    Path("data é").mkdir()
    np.save("data é/x.npy", np.arange(5, dtype=np.float32))
    Path("spec.mlir").write_text(SPEC)
    monkeypatch.setenv("SCALE", "3")
    Path("given.mlir").write_text(DOUBLING)
    np.save("twice.npy", np.arange(5, dtype=np.float32) * 2)
    words = ["run", file, CASE, "given.mlir", "--input=data é/x.npy", "--expected=twice.npy"]
    words += ["--backend=llvm-cpu,rocm:gfx90a", "--variant=f32-accum"]
    never_run = when("*gfx90a*", 'for module; do :; done; echo none > "$module"; exit')
    tree = build_tree(
        numerics.directory / "build",
        compiler=f"{never_run}\n{miscompiling('aten.cos', 'aten.sin')}",
    )
    words += [f"--iree={tree}", "--flag=--iree-preprocessing-transform-spec-filename=spec.mlir"]
    lines = Path("there/results.jsonl")

    add = RunWriter.add

    def add_and_kill_half_way(writer, *reported):
        if len(writer.results) == 6 and "two" in cluster.processes:
            cluster.kill("two")
        return add(writer, *reported)

    monkeypatch.setattr(RunWriter, "add", add_and_kill_half_way)
    cluster.wait_for("two")
    there = numerics(*words, "--scheduler", cluster.address, "--out=there", "-v")
    here = numerics(*words, "--out=here")

    assert findings(Path("there")) == findings(Path("here"))
    assert (there.status, there.out.replace("there", "here")) == (1, here.out)
    statuses = {result["status"] for result in findings(Path("there"))}
    assert statuses == {"pass", "compiled", "mismatch", "compile-error", "case-error"}
    assert "worker first: smoke_slot_write[llvm-cpu-f" in there.err
    workers = json.loads(Path("there/run.json").read_text())["workers"]
    assert {w["name"]: w["lost"] for w in workers} == {"first": False, "two": True}
    # A worker cannot find the data by its relative path unless it was sent.
    assert any(cluster.directory.glob("*/cache/transfers/*/**/data é/x.npy"))
    assert str(cluster.directory) in log.read_text()

    stored = lines.read_text()
    assert numerics(*words, "--scheduler", cluster.address, "--out=there", "--resume").status == 1
    assert lines.read_text().split("\n")[:8] == stored.split("\n")[:8]


def test_devices_deaths_interruptions_and_strangers(numerics, cluster, monkeypatch):
    script, pid = cluster.directory / "script", cluster.directory / "pid"
    tree = build_tree(Path("build"), runtime='eval "$RUNTIME_SCRIPT"')
    card = gpu_listing("hip", ["aa"]) + when("*--device=hip*", f". {script}")
    shared = {"NUMERICS_CACHE": str(cluster.directory / "first/cache")}
    cluster.add_worker("gpu", RUNTIME_SCRIPT=card, **shared)
    cluster.wait_for("gpu")
    Path("given.mlir").write_text(DOUBLING)  # so that no worker spends seconds on torch
    words = ["given.mlir", "--input=5xf32=1", "--expected=5xf32=2", "--variant=as-is"]
    words += ["--iree", str(tree), "--scheduler", cluster.address]
    numerics.run = functools.partial(numerics.run, variant=None)

    # This machine has no card, and plain `rocm` is the one that the cluster has.
    script.write_text("echo 'INTERNAL; on the card'; exit 1")
    on_card = numerics.run(*words, backend="rocm").result
    assert (on_card["machine"], on_card["target"]) == ("gpu", "gfx1100")
    assert on_card["cause"] == "INTERNAL: on the card"
    assert "no worker has a device" in numerics.run(*words, "--device=hip://5", backend="rocm").err
    assert numerics.run(*words, "--device=hip://0", backend="rocm").result["machine"] == "gpu"
    cells = [*words, "--backend=cpu"]
    assert numerics("nightly", *cells, "--history=nights").status == 0
    assert "1 change made" in numerics("golden", "update", *cells).out

    script.write_text(f"echo $PPID >> {pid}; kill -KILL $PPID; sleep 600")
    answer = numerics.run(*words, backend="rocm,llvm-cpu")
    assert [result["status"] for result in answer.results] == ["unsupported", "pass"]
    assert (answer.status, "3 workers in turn were lost" in answer.err) == (1, True)
    assert len(set(pid.read_text().split())) == 3

    def hanging(out):
        pid.unlink()
        script.write_text(f"echo $$ > {pid}.new; mv {pid}.new {pid}; sleep 600")
        command = [sys.executable, "-m", "harness", "run", *words, "--backend=rocm", f"--out={out}"]
        run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert eventually(pid.exists)
        return run, int(pid.read_text())

    assert eventually(lambda: cluster.log("gpu").count("Registered to") == 4)
    run, child = hanging("killed")
    run.kill()
    run.communicate()
    assert eventually(lambda: not is_running(child))

    other = shutil.copytree(Path(harness.__file__).parent, cluster.directory / "other/harness")
    with (other / "verdict/judge.py").open("a") as source:
        source.write("# edited\n")
    cluster.add_worker("stranger", "--no-nanny", PYTHONPATH=str(other.parent))
    cluster.wait_for("stranger")
    refused = numerics.run(*words)
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "the worker stranger has harness code" in refused.err
    cluster.kill("stranger")

    def lose_the_card():
        if eventually(pid.exists):
            cluster.kill("gpu")

    pid.unlink()
    monkeypatch.setattr(pool, "GRACE_SECONDS", 0)
    threading.Thread(target=lose_the_card).start()
    assert "no worker is left with the device for rocm" in numerics.run(*words, backend="rocm").err

    cluster.add_worker("last", "--no-nanny", RUNTIME_SCRIPT=card, **shared)
    cluster.wait_for("last")
    run, child = hanging("cut-off")
    cluster.kill("scheduler")
    said = run.communicate()[1]
    assert (run.returncode, said.count("\n")) == (1, 1), said
    assert "the scheduler has gone" in said
    assert "--resume" in said
    assert eventually(lambda: not is_running(child))


def test_refusals(numerics, monkeypatch):
    def refusal(*words):
        answer = numerics(*words)
        assert (answer.status, answer.err.count("\n")) == (2, 1)
        return answer.err

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("harness.runs.cluster.membership.CONNECT_SECONDS", 0.5)
        scheduler = f"--scheduler=tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler answers" in refusal("run", scheduler)
        assert "--bisect" in refusal("nightly", scheduler, "--history=h", "--bisect")
        assert "needs cells" in refusal("golden", "update", scheduler)
        assert "is empty" in refusal("run", "--scheduler=")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "numerics-harness[cluster]" in refusal("run", scheduler)
