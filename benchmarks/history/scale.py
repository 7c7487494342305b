"""Builds the site of a large synthetic history, and measures the build and its front page.

python -m benchmarks.history.scale [RUNS [CASES]]

Each case has ten cells. It needs 1.8 GB of disk.
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.history.browser import chromium
from tests.history.synthetic import COMPILED, LAVAPIPE, UNCOMPILABLE, WRONG, Nights, cell

_BACKENDS = [
    {},
    LAVAPIPE,
    {"backend": "rocm:gfx942", "family": "rocm:gfx942", "device": "MI300X"},
    {"backend": "rocm:gfx1100", "family": "rocm:gfx1100", "device": "W7900"},
    {"backend": "cuda", "family": "cuda", **COMPILED},
]
# With these a line is as long as a real one, about 1,700 bytes.
_BULK = {
    "params": {"channels": 320, "out_channels": 640, "size": 64, "kernel": 1, "frozen": True},
    "commands": ["iree-compile " + "x" * 320, "iree-run-module " + "x" * 360],
    "files": "cells/any",
}


def write_history(directory, runs, cases):
    """Every night has a new seed. One cell in ten fails for a spell, or to the end."""
    draw, nights = random.Random(0), Nights(directory)
    cells = [
        (f"case_{number}", {**_BULK, "variant": variant, **backend}, draw.randrange(runs * 10))
        for number in range(cases)
        for backend in _BACKENDS
        for variant in ("f16", "f32-upcast")
    ]
    for night in range(runs):
        results = []
        for case, fields, onset in cells:
            fields = {"ratio": draw.lognormvariate(0, 0.02), "seed": night, **fields}
            fields |= {name: f"{draw.getrandbits(64):x}" for name in ("code_hash", "output_hash")}
            if onset <= night < onset + runs // 2:
                fields |= WRONG if onset % 2 and "status" not in fields else UNCOMPILABLE
            results.append(cell(case, **fields))
        run = nights.add(*results, iree=f"3.14.0rc{20250000 + night}")
    plane = [[round(draw.lognormvariate(1, 0.4), 1) for _ in range(64)] for _ in range(32)]
    evidence = {"output": "output 0", "shape": [32, 64]}
    evidence["map"] = {"axes": [0, 1], "steps": [1, 1], "cells": plane}
    element = {"at": "[0,0,13,34]", "actual": "0.5981445", "reference": "-0.4838702", "size": 3.0}
    evidence["worst"] = [element] * 8
    (run / "cells/any").mkdir(parents=True)
    (run / "cells/any/evidence.json").write_text(json.dumps(evidence))
    (run / "cells/any/compile.log").write_text("a line of a log\n" * 40)


def main(runs=365, cases=200):
    with tempfile.TemporaryDirectory() as temporary:
        history, site = Path(temporary, "history"), Path(temporary, "site")
        write_history(history, runs, cases)
        command = [sys.executable, "-m", "harness", "dashboard", str(history), "--out", str(site)]
        started = time.monotonic()
        _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, command), 0)
        wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
        if status:
            return 1
        sizes = [sum(p.stat().st_size for p in top.rglob("*")) / 1e6 for top in (history, site)]
        print(
            f"{runs} runs of {cases * 10} cells: history {sizes[0]:.0f} MB, site {sizes[1]:.0f} MB"
        )
        print(f"build: {wall:.1f} s, {cpu:.1f} CPU s, peak {usage.ru_maxrss / 1e3:.0f} MB")
        with chromium() as browser:
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto((site / "index.html").as_uri())
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
            metrics = session.send("Performance.getMetrics")["metrics"]
            work = next(1e3 * m["value"] for m in metrics if m["name"] == "TaskDuration")
            filtered = page.evaluate(
                """() => {
                    const search = document.querySelector("[name=q]"), start = performance.now();
                    search.value = "case_1";
                    search.dispatchEvent(new Event("input", {bubbles: true}));
                    document.body.offsetHeight;
                    return performance.now() - start;
                }"""
            )
        size = (site / "index.html").stat().st_size / 1e6
        print(f"front page: {size:.1f} MB, loads in {loaded:.0f} ms ({work:.0f} ms of CPU)")
        print(f"a search takes {filtered:.0f} ms")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
