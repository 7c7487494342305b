"""Scores the verdict on real outputs of the catalogue. docs/verdict.md has the table.

A cell counts as sound if the shipped baseline records it as a pass. Every sound cell is judged as
it is, and with faults injected. Those of the smaller cases are then judged with more seeds.
"""

import argparse
import sys
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.proof import faults
from benchmarks.proof.rules import RULES
from harness.baselines.file import effective_baseline
from harness.core.cell import canonical
from harness.core.errors import CellError
from harness.core.status import Status
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel

SIZES = (3, 5, 8, 12, 20, 50, 100, 300, 1000)
MUST_CATCH_FROM, MUST_CATCH_SHARE = 10, 0.99
# How many faults an output gets: fewer where each takes long to judge.
ELEMENTS_PER_CELL, MOST_FAULTS, FEWEST_FAULTS = 3_000_000, 26, 2


def judged(actual, expected):
    with np.errstate(all="ignore"):
        return {name: rule(actual, expected) for name, rule in RULES.items()}


def score(cell, evaluator, most_faults):
    """A row for the cell as it is, and at seed 0 a row for each fault."""
    name = f"{cell.case.name}[{cell.backend}-{cell.variant}] seed {cell.seed}"
    try:
        bundle = evaluator.bundle(cell)
        outputs = evaluator.outputs(cell, bundle)
    except CellError as error:
        if error.status is not Status.COMPILED:
            print(f"left out: {name}: {error.cause}", file=sys.stderr)
        return []
    pairs = [(actual, bundle.expected(index)) for index, actual in enumerate(outputs)]
    alarms = pd.DataFrame([judged(*pair) for pair in pairs]).any().to_dict()
    rows = [{"cell": name, "case": cell.case.name, "seed": cell.seed, "kind": None, **alarms}]
    rows[0]["backend"] = cell.backend
    floating = [(a, e) for a, e in pairs if a.dtype.kind == "f" and np.isfinite(a).all()]
    if cell.seed == 0 and floating:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        actual, expected = floating[rng.integers(len(floating))]
        unit = faults.units(actual, expected)
        count = np.clip(ELEMENTS_PER_CELL // actual.size, FEWEST_FAULTS, most_faults)
        for kind in np.resize(rng.permutation(faults.KINDS), count):
            with np.errstate(all="ignore"):
                faulty, size = faults.inject(kind, actual, unit, rng.choice(SIZES), rng)
            if size > 0:
                rows.append({"cell": name, "kind": kind.__name__, "size": size})
                rows[-1] |= judged(faulty, expected)
    return rows


def is_small(bundle, gflop, elements):
    tensors = [*bundle.inputs, *bundle.outputs]
    return bundle.facts.flops <= gflop * 1e9 and sum(np.prod(t.shape) for t in tensors) <= elements


def smallest_caught(rows):
    """The size from which 99 % of all faults are caught."""
    rows = rows.sort_values("size", ascending=False)
    share = rows["verdict"].cumsum() / np.arange(1, len(rows) + 1)
    return rows["size"][(share >= MUST_CATCH_SHARE) & rows["verdict"]].min()


def report(rows, must_catch):
    rows = rows.astype(dict.fromkeys(RULES, bool))
    sound, injected = rows[rows["kind"].isna()], rows[rows["kind"].notna()]
    large = injected[injected["size"] > MUST_CATCH_FROM]

    def line(label, part, every=None):
        shares = {name: f"{100 * part[name].mean():.1f} %" for name in RULES}
        sizes = {}
        if every is not None:
            sizes["smallest caught"] = f"{every['size'][every['verdict']].min():.1f}"
            sizes["99 % from"] = f"{smallest_caught(every):.1f}"
        return {"fault": label, "count": len(part), **shares, **sizes}

    lines = [
        line(kind.replace("_", " "), part, injected[injected["kind"] == kind])
        for kind, part in large.groupby("kind")
    ]
    smallest = large[large["size"] <= 2 * MUST_CATCH_FROM]
    lines += [line("**all**", large, injected), line("those of 10 to 20 units", smallest)]
    lines += [line("**none: false alarms**", sound)]
    print(pd.DataFrame(lines).fillna("").to_markdown(index=False, disable_numparse=True))
    reseeded = sound[sound["seed"] > 0]
    print(
        f"\n{sound['case'].nunique()} cases; {reseeded['case'].nunique()} of them with "
        f"{sound['seed'].nunique()} seeds. Sound cells: {sound['backend'].value_counts().to_dict()}"
    )
    for row in large[~large["verdict"]].itertuples():
        print(f"missed: {row.kind} of {row.size:.1f} in {row.cell}")
    for row in sound[sound["verdict"]].itertuples():
        print(f"false alarm: {row.cell}")
    return large["verdict"].mean() >= must_catch and not sound["verdict"].any()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=["full", "smoke"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--small-gflop", type=float, default=0.15, help="inf reseeds every case")
    parser.add_argument("--small-elements", type=float, default=1.4e6, help="inputs and outputs")
    parser.add_argument("--budget", type=float, default=0.3, help="GFLOP, for a software driver")
    parser.add_argument("--backend", default="llvm-cpu,vulkan")
    parser.add_argument("--variant", default="f16,f32-upcast")
    parser.add_argument("--faults", type=int, default=MOST_FAULTS, help="at most, for one cell")
    parser.add_argument("--must-catch", type=float, default=MUST_CATCH_SHARE, metavar="SHARE")
    arguments = parser.parse_args(argv)
    request = Request(
        selectors=tuple(arguments.selectors),
        backends=(arguments.backend,),
        variants=(arguments.variant,),
        budget=arguments.budget,
    )
    baseline = effective_baseline(None, request.root)
    passes = {entry.cell[:4] for entry in baseline if entry.status is Status.PASS}
    with planning.open_evaluator(request) as evaluator:

        def rows_of(cells):
            jobs = planning.job_count(request)
            scored = in_parallel(
                cells, lambda cell: score(cell, evaluator, arguments.faults), evaluator, jobs
            )
            return [row for _, rows in scored for row in rows]

        cells = [
            cell
            for cell in planning.plan(request, evaluator)
            if (cell.case.id, canonical(cell.case.params), cell.variant, cell.backend) in passes
        ]
        rows = rows_of(cells)
        limits = arguments.small_gflop, arguments.small_elements
        small = [cell for cell in cells if is_small(evaluator.bundle(cell), *limits)]
        for seed in range(1, arguments.seeds):
            print(f"seed {seed}: {len(small)} cells", file=sys.stderr)
            rows += rows_of([replace(cell, seed=seed) for cell in small])
    return 0 if report(pd.DataFrame(rows), arguments.must_catch) else 1


if __name__ == "__main__":
    sys.exit(main())
