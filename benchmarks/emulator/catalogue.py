"""Emulates the `full` suite, and says what share of it executes on each chip.

Cases over 2 GFLOP are reduced. Each failure is printed beside what llvm-cpu makes of
the same program. It exits 1 if too few execute, or if one fails that the baseline does not record.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.backends import emulated
from harness.baselines.changes import against, is_new_failure
from harness.baselines.file import effective_baseline
from harness.core.cell import canonical
from harness.core.hazard import MISSING_WAIT, RACE
from harness.core.status import Status
from harness.emulator.chips import CHIPS, family_of
from harness.reporting.text import brief
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel
from tests.emulator.reduced import reduced

BACKENDS = tuple(f"rocm:{chip}" for chip in CHIPS)
# The baseline has the oldest chip of each family, whose faults the newer ones share.
RECORDED = {f"rocm:{c}": "rocm:gfx1100" if family_of(c).is_rdna else "rocm:gfx942" for c in CHIPS}
AT_FULL_SIZE = ("unet_conv", "openllama_decode_step")  # the second has a dynamic dimension
LEAST_SHARE = 0.95


def program_of(cell):
    return cell.case.function, canonical(cell.case.params), cell.variant, cell.backend


def evaluated(cells, evaluator, jobs):
    """Each cell's result. Cases that the reduction has made the same are evaluated once."""

    baseline = effective_baseline(None, Path.cwd())

    def work(cell):
        result = evaluator.evaluate(cell).result
        result = against(
            baseline, replace(result, family=RECORDED.get(cell.backend, result.family))
        )
        if result.status is not Status.PASS:
            line = f"{result.cell_name}: {brief(result)}: {result.cause}"
            if result.executed_on and result.status.failed:
                witness = evaluator.evaluate(replace(cell, backend="llvm-cpu")).result
                line += f" ({result.baseline}; llvm-cpu: {brief(witness)})"
            print(line, flush=True)
        return result

    distinct = list({program_of(cell): cell for cell in cells}.values())
    results = {program_of(cell): r for cell, r in in_parallel(distinct, work, evaluator, jobs)}
    return [results[program_of(cell)] for cell in cells]


def has_executed(result):
    return result.executed_on == "emulated" and result.output_hash is not None


def share_executed(backend, results):
    """A case counts if any of its cells compiles, and has executed if all such cells have."""
    cases = {}
    for result in results:
        if result.executed_on or result.status is Status.COMPILED:
            cases.setdefault(result.case, []).append(has_executed(result))
    executed = sum(map(all, cases.values()))
    share = executed / max(len(cases), 1)
    statuses = Counter(str(result.status) for result in results).most_common()
    print(
        f"\n{backend}, {len(results)} cells: {', '.join(f'{n} {status}' for status, n in statuses)}"
    )
    print(f"{executed} of the {len(cases)} cases that compile execute ({share:.1%})")
    return share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", help="only these cases")
    parser.add_argument("--backend", action="append", help=f"default: {', '.join(BACKENDS)}")
    parser.add_argument("--variant", action="append", default=[])
    parser.add_argument("--iree")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--timeout", type=float, default=Request.timeout)
    arguments = parser.parse_args()
    request = Request(
        selectors=tuple(arguments.selectors),
        suites=("full",),
        backends=tuple(arguments.backend or BACKENDS),
        variants=tuple(arguments.variant),
        devices=(emulated.URI,),
        iree=arguments.iree,
        jobs=arguments.jobs,
        timeout=arguments.timeout,
    )
    jobs = planning.job_count(request)
    with planning.open_evaluator(request) as evaluator:
        cells = [replace(c, case=reduced(c.case)) for c in planning.plan(request, evaluator)]
        results = evaluated(cells, evaluator, jobs)
    share = min(
        share_executed(backend, [r for r in results if r.backend == backend])
        for backend in request.backends
    )
    hazards = [result for result in results if result.cause_kind in (RACE, MISSING_WAIT)]
    print(f"{len(hazards)} of {len(results)} cells have a race or a missing wait")
    whole = [result for result in results if result.case in AT_FULL_SIZE]
    for result in whole:
        print(f"at full size, {result.cell_name}: {brief(result)}")
    is_whole = all(has_executed(result) and not result.overridden for result in whole)
    is_news = any(result.executed_on and is_new_failure(result) for result in results)
    return int(share < LEAST_SHARE or not is_whole or is_news)


if __name__ == "__main__":
    sys.exit(main())
