"""Measures the harness beside IREE's tools alone and beside a serial script.

docs/speed.md has the method and the figures. Run it on an otherwise idle machine.
"""

import argparse
import compileall
import os
import re
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import harness
from benchmarks.speed.against_tools import cold, warm
from benchmarks.speed.hunting import hunting
from benchmarks.speed.measure import NUMERICS, median, run
from harness.core.expected import Expected
from harness.verdict.judge import judge

CATALOGUE_CELLS = 1400
# The peak that `wait` reports starts from the parent's.
_TELLING_PEAK = [
    sys.executable,
    "-c",
    "from harness.cli.main import main; main(); print(open('/proc/self/status').read())",
]
_SMALL_PROGRAM = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.addf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}"""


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
    expected = Expected("output", reference, right, np.zeros(right.shape, np.float32), trials=4)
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
        measured, results = run(directory, f"scale{count}", *words, *seeds, numerics=_TELLING_PEAK)
        assert [result.status for result in results] == ["pass"] * count
        return measured.wall, int(re.search(r"VmHWM:\s*(\d+)", measured.out)[1]) * 1024 / 1e6

    one, ten = with_cells(CATALOGUE_CELLS), with_cells(10 * CATALOGUE_CELLS)
    name, beside = f"{10 * CATALOGUE_CELLS:,} cells", f"{CATALOGUE_CELLS:,} cells"
    yield name, ten[0], beside, one[0]
    yield f"MB for {name}", ten[1], beside, one[1]


PARTS = {part.__name__: part for part in (warm, start, judging, cold, scale, hunting)}
# The others take over half an hour.
USUAL = ("warm", "start", "judging")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    compileall.compile_dir(harness.__path__[0], quiet=1)  # as pip does when it installs a wheel
    # Otherwise only the first to execute a module on lavapipe would compile its shaders.
    os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ["NUMERICS_CACHE"] = str(Path(directory) / "cache")
        for name in parser.parse_args().parts or USUAL:
            for what, figure, beside, other in PARTS[name](Path(directory)):
                rows.append(
                    (what, f"{figure:.3g}", beside, f"{other:.3g}", f"{figure / other:.2f}")
                )
                print(*rows[-1], sep=" | ", file=sys.stderr)
    table = pd.DataFrame(rows, columns=["measured", "figure", "beside", "figure", "ratio"])
    print(table.to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
