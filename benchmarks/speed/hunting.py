"""A hunt beside `numerics run`, on the same generated programs and with empty caches."""

import json

from benchmarks.speed.measure import NUMERICS, taken
from harness.hunt.ledger import RECORD
from harness.hunt.sources import generated
from harness.runs.store import open_run

PROGRAMS, SEED = 24, 0  # a hunt gives later programs flags of their own
_CELL = "--backend=llvm-cpu", "--variant=f16", f"--seed={SEED}"
_IMPORTS = "import torch\nimport torch.nn.functional as F\n\nimport harness\n"


def hunting(directory):
    def a_minute(command, *words):
        words = *words, *_CELL, "--out", directory / command
        cache = {"NUMERICS_CACHE": str(directory / f"{command}-cache")}
        return 60 * PROGRAMS / taken([*NUMERICS, command, *words], cache).cpu

    cases = (generated(SEED, n).replace("def graph", f"def graph{n}") for n in range(PROGRAMS))
    (file := directory / "graphs.py").write_text("\n\n".join([_IMPORTS, *cases]))
    by_run = a_minute("run", file)
    by_hunt = a_minute("hunt", "--source=graphs", f"--programs={PROGRAMS}", "--no-bisect")
    record = json.loads((directory / "hunt" / RECORD).read_text())
    assert record["programs"] == len(open_run(directory / "run").results) == PROGRAMS
    what = f"a hunt's programs in a CPU minute, with {len(record['findings'])} findings"
    yield what, by_hunt, "run", by_run
