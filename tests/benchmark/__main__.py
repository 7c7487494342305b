"""Measures the harness beside IREE's tools alone and beside a serial script.

docs/speed.md has the method and the figures. Run it on an otherwise idle machine.
"""

import argparse
import collections
import json
import os
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from harness.backends import emulated
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.store import open_run
from harness.system import host
from harness.values.expected import Expected
from harness.verdict.judge import judge
from tests.benchmark.measure import NUMERICS, median, taken

CATALOGUE_CELLS = 1400
_SMALL_PROGRAM = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.addf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}"""


def by_hand(request, directory):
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
    script = taken([sys.executable, "-m", "tests.benchmark.by_hand", directory / "cells.json"])
    assert script.out, "the serial script failed: run tests.benchmark.by_hand to see why"
    print(f"by hand: {dict(collections.Counter(json.loads(script.out)))}", file=sys.stderr)
    return script


def run(directory, name, *words):
    measured = taken([*NUMERICS, "run", *words, "--out", directory / name])
    finished = open_run(directory / name)
    assert finished.complete
    return measured, finished.results


def cold(directory):
    emulated.emulator()  # built once for a machine, like the driver that the set-up installs
    harness, results = run(directory, "cold")
    cores = host.cpu_count()
    # The very commands of each cell, one at a time, so that nothing competes with them.
    limit = sum(taken(c, shell=True).cpu for result in results for c in result.commands) / cores
    builds = {(r.case_id, r.variant): r.build_seconds for r in results}
    torch = min(taken([sys.executable, "-c", _LOAD_TORCH]).wall for _ in range(2))
    exports = sum(sorted(builds.values())[:-cores]) * len(builds) / (len(builds) - cores) / cores
    rest = harness.wall - torch - exports
    yield f"cold, {len(results)} cells", harness.wall, "the limit", limit
    yield "  of which loading torch", torch, "the limit", limit
    yield "  of which export and reference", exports, "the limit", limit
    yield "  the rest", rest, "the limit", limit
    tools = sum((r.compile_seconds or 0) + (r.execute_seconds or 0) for r in results) / cores
    yield "    of which IREE's tools, side by side", tools, "the limit", limit
    serial = by_hand(Request(), directory).wall
    yield "the serial script, on those cells", serial, "cold", harness.wall


_LOAD_TORCH = "from harness.programs.torch_side import server; server.prepare('export')"


def warm(directory):
    words = "--backend", "llvm-cpu"
    runs = [run(directory, f"warm{n}", *words) for n in range(6)][1:]
    harness, results = sorted(runs, key=lambda pair: pair[0].wall)[2]
    serial = by_hand(Request(backends=("llvm-cpu",)), directory)
    yield f"the serial script, {len(results)} llvm-cpu cells", serial.wall, "a rerun", harness.wall


def start(directory):
    python = median([sys.executable, "-c", ""], times=11).wall
    for words in (["--help"], ["list"]):
        yield f"numerics {words[0]}", median([*NUMERICS, *words], times=11).wall, "Python", python
    yield (
        "import torch",
        median([sys.executable, "-c", "import torch"], times=3).wall,
        "Python",
        python,
    )


def judging(directory):
    reference = np.random.default_rng(0).standard_normal((8, 1024, 1024))
    right = reference.astype(np.float16)
    expected = Expected("output", reference, right, np.zeros(right.shape, np.float32))
    for name, actual in (("right", right), ("wrong", right * np.float16(1.1))):
        tracemalloc.start()
        judge([(actual, expected)])
        peak = tracemalloc.get_traced_memory()[1] + actual.nbytes
        tracemalloc.stop()
        yield f"MB to judge a {name} output", peak / 1e6, "its float64 size", reference.nbytes / 1e6


def scale(directory):
    (directory / "double.mlir").write_text(_SMALL_PROGRAM)
    x = np.arange(64, dtype=np.float32)
    np.save(directory / "x.npy", x)
    np.save(directory / "y.npy", 2 * x)
    words = [directory / "double.mlir", "--backend", "llvm-cpu"]
    words += ["--input", directory / "x.npy", "--expected", directory / "y.npy"]

    def with_cells(count):
        seeds = [f"--seed={n}..{min(n + 1000, count) - 1}" for n in range(0, count, 1000)]
        measured, results = run(directory, f"scale{count}", *words, *seeds)
        assert [result.status for result in results] == ["pass"] * count
        return measured

    one, ten = with_cells(CATALOGUE_CELLS), with_cells(10 * CATALOGUE_CELLS)
    name, beside = f"{10 * CATALOGUE_CELLS:,} cells", f"{CATALOGUE_CELLS:,} cells"
    yield name, ten.wall, beside, one.wall
    yield f"MB for {name}", ten.peak_bytes / 1e6, beside, one.peak_bytes / 1e6


PARTS = {part.__name__: part for part in (cold, warm, start, judging, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ["NUMERICS_CACHE"] = str(Path(directory) / "cache")
        for name in parser.parse_args().parts or PARTS:
            for what, figure, beside, other in PARTS[name](Path(directory)):
                rows.append(
                    (what, f"{figure:.3g}", beside, f"{other:.3g}", f"{figure / other:.2f}")
                )
                print(*rows[-1], sep=" | ", file=sys.stderr)
    table = pd.DataFrame(rows, columns=["measured", "figure", "beside", "figure", "ratio"])
    print(table.to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
