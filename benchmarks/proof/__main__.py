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

from benchmarks.proof import faults, quantised, whole_cells
from benchmarks.proof.rules import RULES
from benchmarks.proof.scores import MASKS, afterwards
from benchmarks.proof.table import report
from harness.baselines.file import effective_baseline
from harness.core.cell import Settings, canonical
from harness.core.errors import CellError
from harness.core.status import Status
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel

# The families of programs, and the share of each one's faults that must be caught.
MUST_CATCH = {"plain": 0.995, "quantised": 0.99, "gradients": 0.99}
# How many faults an output gets: fewer where each takes long to judge.
ELEMENTS_PER_CELL, MOST_FAULTS, FEWEST_FAULTS = 3_000_000, 26, 2
ILL_CONDITIONED = 0.02  # PyTorch's RMS error, as a share of the output's RMS
HALVES = ("tuning", "held-out")
# Generated programs for tuning are numbered from 0. Once a limit has been chosen with a held-out
# program in view, its family must move on to new numbers.
FIRST_HELD_OUT = {"plain": 20_000, "quantised": 30_000, "gradients": 30_000}
HERE = Path(__file__).parent
# Of the generated programs, the share of each kind.
GENERATED = {
    "plain": {"graphs.py": 0.8, "scores.py::masked_scores": 0.1, "scores.py::ranked_scores": 0.1},
    "quantised": {"quantised.py": 1 / 3},
    "gradients": {"gradients.py::differentiable": 1 / 3},
}


def judged(actual, expected):
    with np.errstate(all="ignore"):
        return {name: rule(actual, expected) for name, rule in RULES.items()}


def injected(case, pairs, most_faults, rng):
    """Yields the kind, the size, the faulty output and what is expected, for each fault."""
    if case.function == "ranked_scores":
        (scores, of_scores), (actual, expected) = pairs
        given = of_scores.reference, faults.units(scores, of_scores)
        then = afterwards(case.params["number"])
        for size in rng.choice(faults.SIZES, most_faults):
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
            faulty, size = faults.inject(kind, actual, unit, rng.choice(faults.SIZES), rng, among)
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


def has_vanished(expected):
    """Its terms cancel to a remainder among the subnormals. One that is zero is judged."""
    return 1e-12 < np.abs(expected.reference).max() < np.finfo(np.float16).smallest_normal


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
    if any(map(is_ill_conditioned, whole_cells.tightest(cell, bundle, evaluator))):
        print(f"left out: {name}: PyTorch's own result is wrong", file=sys.stderr)
        return []
    if cell.case.backward and any(has_vanished(expected) for _, expected in pairs):
        print(f"left out: {name}: a gradient is too small for f16", file=sys.stderr)
        return []
    about = {"cell": name, "case": case, "seed": cell.seed, "backend": cell.backend, "status": ""}
    if cell.case.function in whole_cells.OWN_FAULTS:
        found = whole_cells.rows_of(cell, bundle, outputs, evaluator, name, most_faults // 2)
        return [about | row for row in found]
    alarms = pd.DataFrame([judged(*pair) for pair in pairs]).any().to_dict()
    rows = [{**about, "kind": None, **alarms}]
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


def generated(request, evaluator, half, count, family):
    first, cells = FIRST_HELD_OUT[family] * (half == HALVES[1]), []
    for selector, share in GENERATED[family].items() if count else ():
        numbers = f"number={first}..{first + max(round(share * count), 1) - 1}"
        own = replace(request, selectors=(str(HERE / selector),), sets=(numbers,))
        cells += planning.plan(replace(own, backward=family == "gradients"), evaluator)
    return [cell for cell in cells if not is_known_to_be_wrong(cell)]


def is_known_to_be_wrong(cell):
    """The fault int8_matmul_unsigned makes no correct cell."""
    is_quantised = cell.case.function == "quantised_layers" and cell.backend == "vulkan"
    return is_quantised and quantised.multiplies_integers(cell.case.params["number"])


def is_small(bundle, gflop, elements):
    tensors = [*bundle.inputs, *bundle.outputs]
    return bundle.facts.flops <= gflop * 1e9 and sum(np.prod(t.shape) for t in tensors) <= elements


def rows_of_family(family, request, evaluator, arguments):
    def rows_of(cells):
        jobs = planning.job_count(request)
        scored = in_parallel(
            cells, lambda cell: score(cell, evaluator, arguments.faults), evaluator, jobs
        )
        return [row for _, rows in scored for row in rows]

    cells = of_catalogue(request, evaluator, arguments.half) if family == "plain" else []
    cells += generated(request, evaluator, arguments.half, arguments.generated, family)
    rows = rows_of(cells)
    limits = arguments.small_gflop, arguments.small_elements
    scored = {row["cell"] for row in rows}
    cells = [cell for cell in cells if name_of(cell) in scored]
    small = [cell for cell in cells if is_small(evaluator.bundle(cell), *limits)]
    for seed in range(1, arguments.seeds):
        print(f"seed {seed}: {len(small)} cells", file=sys.stderr)
        rows += rows_of([replace(cell, seed=seed) for cell in small])
    return rows


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=["full", "smoke"])
    parser.add_argument("--half", choices=HALVES, help="by default, all of the catalogue")
    parser.add_argument("--family", choices=MUST_CATCH, action="append", help="by default, all")
    text = "how many plain programs; each other family has a third as many"
    parser.add_argument("--generated", type=int, default=180, help=text)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--small-gflop", type=float, default=0.15, help="inf reseeds every case")
    parser.add_argument("--small-elements", type=float, default=1.4e6, help="inputs and outputs")
    parser.add_argument("--budget", type=float, default=0.3, help="GFLOP, for a software driver")
    parser.add_argument("--backend", help="by default llvm-cpu, and for plain programs vulkan too")
    parser.add_argument("--variant", default="f16,f32-upcast")
    parser.add_argument("--faults", type=int, default=MOST_FAULTS, help="at most, for one cell")
    parser.add_argument("--must-catch", type=float, metavar="SHARE")
    parser.add_argument("--timeout", type=float, default=Settings.timeout, help="for each step")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--rows", metavar="CSV", help="also write a row for each cell and fault")
    arguments = parser.parse_args(argv)
    request = Request(
        selectors=tuple(arguments.selectors),
        variants=(arguments.variant,),
        budget=arguments.budget,
        jobs=arguments.jobs,
        timeout=arguments.timeout,
    )
    tables, holds = {}, []
    with planning.open_evaluator(request) as evaluator:
        for family in arguments.family or MUST_CATCH:
            # For lavapipe, many of the others take minutes to compile.
            backends = arguments.backend or "llvm-cpu" + ",vulkan" * (family == "plain")
            own = replace(request, backends=(backends,))
            tables[family] = pd.DataFrame(rows_of_family(family, own, evaluator, arguments))
            print(f"\nThe family {family}:\n")
            holds.append(report(tables[family], arguments.must_catch or MUST_CATCH[family]))
    if arguments.rows:
        pd.concat(tables.values()).to_csv(arguments.rows, index=False)
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
