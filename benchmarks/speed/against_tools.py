"""The harness beside IREE's tools alone, and beside a serial script."""

import collections
import json
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.measure import median, run, taken
from harness.backends import emulated
from harness.frontend.cases import job_for
from harness.runs import planning
from harness.runs.request import Request
from harness.system import eviction, host
from harness.system.cache import cache_directory

ROUNDS = 3


@dataclass
class Round:
    """Seconds by the clock, or seconds of work divided by the cores."""

    whole: float
    limit: float
    alone: float
    tools: float
    torch: float
    reference: float
    results: list

    @property
    def ratio(self):
        return (self.whole - self.reference) / self.limit


def cold(directory):
    emulated.emulator()  # built once for a machine, like the driver that the set-up installs
    rounds = [cold_round(directory, f"cold{number}") for number in range(ROUNDS)]
    middle = sorted(rounds, key=lambda one: one.ratio)[ROUNDS // 2]
    for what, seconds in {
        f"{len(middle.results)} cells, cold": middle.whole,
        "  the reference": middle.reference,
        "  export": middle.torch - middle.reference,
        "  IREE's tools, side by side": middle.tools,
        "  the harness itself, and idle cores": middle.whole - middle.torch - middle.tools,
    }.items():
        yield what, seconds, "the limit", middle.limit
    for number, one in enumerate(rounds, 1):
        yield f"round {number}, less the reference", one.whole - one.reference, "limit", one.limit
        yield f"round {number}, less export too", one.whole - one.torch, "limit", one.limit
        yield f"round {number}, the tools alone on all cores", one.alone, "limit", one.limit
    serial = by_hand(Request(), middle.results, directory)
    yield "the serial script, on those cells", serial.wall, "cold", middle.whole


def cold_round(directory, name):
    empty_the_cache()
    harness, results = run(directory, name)
    # The very commands of each cell, one at a time, so that nothing competes with them.
    limit = sum(map(replay, results))
    alone = on_all_cores(results)
    tools = sum((r.compile_seconds or 0) + (r.execute_seconds or 0) for r in results)
    # A builder's first bundle includes the time that it took to load.
    torch = sum({(r.case_id, r.variant): r.build_seconds for r in results}.values())
    cores = host.cpu_count()
    loading = median([sys.executable, "-c", _LOAD_TORCH], times=3).wall
    reference = loading + references() / cores
    return Round(
        harness.wall, limit / cores, alone, tools / cores, torch / cores, reference, results
    )


def replay(result):
    return sum(taken(command, shell=True).cpu for command in result.commands)


def on_all_cores(results):
    """The least that any harness could take here, since busy cores slow each other down."""
    longest_first = sorted(
        results, key=lambda r: -(r.compile_seconds or 0) - (r.execute_seconds or 0)
    )
    started = time.perf_counter()
    with ThreadPoolExecutor(host.cpu_count()) as pool:
        list(pool.map(replay, longest_first))
    return time.perf_counter() - started


_LOAD_TORCH = "import gc, os; gc.disable(); import torch; os._exit(0)"


def references():
    """The seconds that it takes to make each case and its reference, and export nothing."""
    with planning.open_evaluator(Request()) as evaluator:
        wanted = {cell.bundle_key: cell for cell in planning.plan(Request(), evaluator)}.values()
        evaluator.builder.run_job(job_for("reference", replace(next(iter(wanted)), seed=1)))
        started = time.perf_counter()  # torch is loaded by now
        for cell in wanted:
            evaluator.builder.run_job(job_for("reference", cell))
        return time.perf_counter() - started


def warm(directory):
    yield from reruns(directory, "catalogue")
    yield from reruns(directory, "user's file", str(Path(__file__).with_name("users_layers.py")))


def reruns(directory, name, *selectors):
    """The serial script runs between the reruns, so that both meet the same machine."""

    def once(number):
        return run(directory, f"{name} {number}", *selectors, "--backend", "llvm-cpu")

    empty_the_cache()
    first, results = once(0)
    made = entries()
    before = once(1)[0]
    serial = by_hand(Request(selectors, backends=("llvm-cpu",)), results, directory)
    later = [before, once(2)[0], once(3)[0]]
    script = f"{name}: the serial script on {len(results)} cells"
    yield script, serial.wall, "the first run", first.wall
    yield script, serial.wall, "a rerun", statistics.median(one.wall for one in later)
    yield f"{script}, CPU time", serial.cpu, "a rerun", statistics.median(one.cpu for one in later)
    for what, kind in {"references": "bundles", "compilations": "modules"}.items():
        again = entries()[kind] - made[kind]
        yield f"{name}: {what} in three reruns", len(again), "the first run", len(made[kind])


def entries():
    """A file of each reference and compilation in the cache, with the time that it was written."""
    return {
        kind: {(f, f.stat().st_mtime_ns) for f in cache_directory().glob(f"{kind}/*/{file}")}
        for kind, file in {"bundles": "bundle.json", "modules": "compile.json"}.items()
    }


def empty_the_cache():
    for kind in eviction.KINDS:
        shutil.rmtree(cache_directory() / kind, ignore_errors=True)


def by_hand(request, results, directory):
    """The script's time. Its statuses are shown beside those of the harness's results."""
    with planning.open_evaluator(request) as evaluator:
        cells = [(cell, evaluator.prepare(cell)) for cell in planning.plan(request, evaluator)]
    listing = [
        {
            **{key: getattr(cell.case, key) for key in ("file", "function", "params")},
            "variant": cell.variant,
            "compiler_flags": prepared.compiler_flags,
            "device": device and device.uri,
            "env": dict(device.env) if device else {},
        }
        for cell, prepared in cells
        for device in [prepared.target.device]
    ]
    (directory / "cells.json").write_text(json.dumps(listing))
    script = taken([sys.executable, "-m", "benchmarks.speed.by_hand", directory / "cells.json"])
    assert script.out, "the serial script failed: run benchmarks.speed.by_hand to see why"
    statuses = collections.Counter(json.loads(script.out))
    own = collections.Counter(result.status.value for result in results)
    print(f"the script: {dict(statuses)}; the harness: {dict(own)}", file=sys.stderr)
    return script
