"""Scores the verdict on real outputs, as they are and with faults. docs/verdict.md has the table.

The programs are the catalogue's cases that the shipped baseline records as passes, and generated
ones. They form two halves: limits may be chosen on one, and figures are given for the other.
"""

import argparse
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.proof import faults
from benchmarks.proof.rules import RULES
from benchmarks.proof.scores import MASKS, afterwards
from harness.baselines.file import effective_baseline
from harness.core.cell import canonical
from harness.core.errors import CellError
from harness.core.status import Status
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel

SIZES = (3, 5, 8, 12, 20, 50, 100, 300, 1000)
MUST_CATCH_FROM, MUST_CATCH_SHARE = 10, 0.995
# How many faults an output gets: fewer where each takes long to judge.
ELEMENTS_PER_CELL, MOST_FAULTS, FEWEST_FAULTS = 3_000_000, 26, 2
ILL_CONDITIONED = 0.02  # PyTorch's RMS error, as a share of the output's RMS
HALVES = ("tuning", "held-out")
# The first number of each half's generated programs. Once a limit has been chosen with a held-out
# program in view, that half must move on to new numbers.
FIRST_NUMBERS = {"tuning": 0, "held-out": 20_000}
HERE = Path(__file__).parent
# Of the generated programs, the share of each kind.
GENERATED = {"graphs.py": 0.8, "scores.py::masked_scores": 0.1, "scores.py::ranked_scores": 0.1}


def judged(actual, expected):
    with np.errstate(all="ignore"):
        return {name: rule(actual, expected) for name, rule in RULES.items()}


def injected(case, pairs, most_faults, rng):
    """Yields the kind, the size, the faulty output and what is expected, for each fault."""
    if case.function == "ranked_scores":
        (scores, of_scores), (actual, expected) = pairs
        given = of_scores.reference, faults.units(scores, of_scores)
        then = afterwards(case.params["number"])
        for size in rng.choice(SIZES, most_faults):
            faulty, size = faults.index_after_a_tie(actual, *given, then, size, rng)
            yield "index after a tie", size, faulty, expected
        return
    floating = [(a, e) for a, e in pairs if a.dtype.kind == "f" and np.isfinite(a).all()]
    if not floating:
        return
    actual, expected = floating[rng.integers(len(floating))]
    is_masked = case.function == "masked_scores"
    among = expected.reference > max(MASKS) / 2 if is_masked else True
    unit = faults.units(actual, expected, among)
    count = np.clip(ELEMENTS_PER_CELL // actual.size, FEWEST_FAULTS, most_faults)
    for kind in np.resize(rng.permutation(faults.KINDS), count):
        with np.errstate(all="ignore"):
            faulty, size = faults.inject(kind, actual, unit, rng.choice(SIZES), rng, among)
        yield "beside a mask" if is_masked else kind.__name__, size, faulty, expected


def program_of(cell):
    return cell.case.name + str(cell.case.params.get("number", ""))


def name_of(cell):
    return f"{program_of(cell)}[{cell.backend}-{cell.variant}] seed {cell.seed}"


def is_ill_conditioned(expected):
    """No output is right where rounding alone spoils PyTorch's, so there is no correct cell."""
    finite = np.isfinite(expected.reference) & (expected.yardstick.dtype.kind == "f")
    reference = expected.reference[finite].astype(float)
    error = expected.yardstick[finite] - reference
    is_off = np.abs(error) > 8 * np.spacing(np.abs(expected.yardstick[finite]))
    return np.linalg.norm(error * is_off) > ILL_CONDITIONED * np.linalg.norm(reference)


def score(cell, evaluator, most_faults):
    """A row for the cell as it is, and at seed 0 a row for each fault."""
    case, name = program_of(cell), name_of(cell)
    try:
        bundle = evaluator.bundle(cell)
        outputs = evaluator.outputs(cell, bundle)
    except CellError as error:
        if error.status is not Status.COMPILED:
            print(f"left out: {name}: {error.cause}", file=sys.stderr)
        return []
    pairs = [(actual, bundle.expected(index)) for index, actual in enumerate(outputs)]
    if any(is_ill_conditioned(expected) for _, expected in pairs):
        print(f"left out: {name}: PyTorch's own result is wrong", file=sys.stderr)
        return []
    alarms = pd.DataFrame([judged(*pair) for pair in pairs]).any().to_dict()
    rows = [{"cell": name, "case": case, "seed": cell.seed, "kind": None, **alarms}]
    rows[0]["backend"] = cell.backend
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    for kind, size, *pair in injected(cell.case, pairs, most_faults, rng) if not cell.seed else ():
        if size > 0:
            rows.append({"cell": name, "kind": kind, "size": size, **judged(*pair)})
    return rows


def of_catalogue(request, evaluator, half):
    """The cells that pass in the baseline. A hash of a case's name decides its half."""
    baseline = effective_baseline(None, request.root)
    passes = {entry.cell[:4] for entry in baseline if entry.status is Status.PASS}
    return [
        cell
        for cell in planning.plan(request, evaluator)
        if (cell.case.id, canonical(cell.case.params), cell.variant, cell.backend) in passes
        and half in (None, HALVES[zlib.crc32(cell.case.name.encode()) % 2])
    ]


def generated(request, evaluator, half, count):
    first, cells = FIRST_NUMBERS[half or HALVES[0]], []
    for selector, share in GENERATED.items() if count else ():
        numbers = f"number={first}..{first + max(round(share * count), 1) - 1}"
        own = replace(request, selectors=(str(HERE / selector),), sets=(numbers,))
        cells += planning.plan(own, evaluator)
    return cells


def is_small(bundle, gflop, elements):
    tensors = [*bundle.inputs, *bundle.outputs]
    return bundle.facts.flops <= gflop * 1e9 and sum(np.prod(t.shape) for t in tensors) <= elements


def smallest_caught(rows):
    """The size from which the required share of all faults is caught."""
    rows = rows.sort_values("size", ascending=False)
    share = rows["verdict"].cumsum() / np.arange(1, len(rows) + 1)
    return rows["size"][(share >= MUST_CATCH_SHARE) & rows["verdict"]].min()


def report(rows, must_catch):
    rows = rows.astype(dict.fromkeys(RULES, bool))
    sound, faulty = rows[rows["kind"].isna()], rows[rows["kind"].notna()]
    large = faulty[faulty["size"] > MUST_CATCH_FROM]

    def line(label, part, every=None):
        shares = {name: f"{100 * part[name].mean():.1f} %" for name in RULES}
        sizes = {}
        if every is not None:
            sizes["smallest caught"] = f"{every['size'][every['verdict']].min():.1f}"
            sizes["99.5 % from"] = f"{smallest_caught(every):.1f}"
        return {"fault": label, "count": len(part), **shares, **sizes}

    lines = [
        line(kind.replace("_", " "), part, faulty[faulty["kind"] == kind])
        for kind, part in large.groupby("kind")
    ]
    smallest = large[large["size"] <= 2 * MUST_CATCH_FROM]
    lines += [line("**all**", large, faulty), line("those of 10 to 20 units", smallest)]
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
    parser.add_argument("--half", choices=HALVES, help="by default, all of the catalogue")
    parser.add_argument("--generated", type=int, default=180, help="how many programs")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--small-gflop", type=float, default=0.15, help="inf reseeds every case")
    parser.add_argument("--small-elements", type=float, default=1.4e6, help="inputs and outputs")
    parser.add_argument("--budget", type=float, default=0.3, help="GFLOP, for a software driver")
    parser.add_argument("--backend", default="llvm-cpu,vulkan")
    parser.add_argument("--variant", default="f16,f32-upcast")
    parser.add_argument("--faults", type=int, default=MOST_FAULTS, help="at most, for one cell")
    parser.add_argument("--must-catch", type=float, default=MUST_CATCH_SHARE, metavar="SHARE")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--rows", metavar="CSV", help="also write a row for each cell and fault")
    arguments = parser.parse_args(argv)
    request = Request(
        selectors=tuple(arguments.selectors),
        backends=(arguments.backend,),
        variants=(arguments.variant,),
        budget=arguments.budget,
        jobs=arguments.jobs,
    )
    with planning.open_evaluator(request) as evaluator:

        def rows_of(cells):
            jobs = planning.job_count(request)
            scored = in_parallel(
                cells, lambda cell: score(cell, evaluator, arguments.faults), evaluator, jobs
            )
            return [row for _, rows in scored for row in rows]

        cells = of_catalogue(request, evaluator, arguments.half)
        cells += generated(request, evaluator, arguments.half, arguments.generated)
        rows = rows_of(cells)
        limits = arguments.small_gflop, arguments.small_elements
        scored = {row["cell"] for row in rows}
        cells = [cell for cell in cells if name_of(cell) in scored]
        small = [cell for cell in cells if is_small(evaluator.bundle(cell), *limits)]
        for seed in range(1, arguments.seeds):
            print(f"seed {seed}: {len(small)} cells", file=sys.stderr)
            rows += rows_of([replace(cell, seed=seed) for cell in small])
    if arguments.rows:
        pd.DataFrame(rows).to_csv(arguments.rows, index=False)
    return 0 if report(pd.DataFrame(rows), arguments.must_catch) else 1


if __name__ == "__main__":
    sys.exit(main())
