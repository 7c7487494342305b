"""Runs iree-test-suites' `onnx_ops` without its expected values, then scores each verdict by them.

Cases go in an order that the seed decides, so the first N are a random sample.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.core.reading import LOWERED_FILE
from harness.core.status import Stage, Status
from harness.importers.cases import MlirCase
from harness.runs import planning
from harness.runs.request import Request

MUST_JUDGE = 0.9
VERDICTS = (Status.PASS, Status.MISMATCH)


def without_values(cell):
    case, described = cell.case, cell.case.describe()
    inputs = tuple(spec.spelled(str) for spec in described.inputs)
    return replace(cell, case=MlirCase(case.name, case.id, str(described.program), inputs=inputs))


def score(cell, evaluator):
    """Returns our result, the suite's, and whether ours rests on the lowered linalg.

    Returns None if the case does not compile.
    """
    suites = evaluator.evaluate(cell).result
    if suites.failed_stage in (Stage.BUILD, Stage.COMPILE):
        return None
    ours = evaluator.evaluate(without_values(cell))
    return ours.result, suites, bool(ours.bundle and ours.bundle.read_from == LOWERED_FILE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the onnx_ops directory of a checkout")
    parser.add_argument("--sample", type=int, help="how many cases to run; by default all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    flags = ("--iree-input-demote-f64-to-f32=false",)  # as in the suite's own config
    request = Request(selectors=(str(options.suite),), backends=("llvm-cpu",), flags=flags)
    counts, lowered = Counter(), 0
    with planning.open_evaluator(request) as evaluator:
        cells = planning.plan(request, evaluator)
        cells = random.Random(options.seed).sample(cells, len(cells))[: options.sample]
        for cell in cells:
            if not (results := score(cell, evaluator)):
                print(f"{cell.case.name}: does not compile", flush=True)
                continue
            ours, suites, is_lowered = results
            counts[ours.status, suites.status] += 1
            lowered += is_lowered and ours.status in VERDICTS
            why = f"{ours.cause or ''} {ours.reference if is_lowered else ''}".strip()
            print(
                f"{cell.case.name}: {ours.status}, by the suite {suites.status}. {why}", flush=True
            )

    compiled = counts.total()
    judged = sum(count for (ours, _), count in counts.items() if ours in VERDICTS)
    print("\n| without its values | by its values | cases |\n| --- | --- | --- |")
    for (ours, suites), count in counts.most_common():
        print(f"| {ours} | {suites} | {count} |")
    print(f"\n{compiled} of {len(cells)} cases compile, and {judged} of those get a verdict.")
    print(f"For {lowered} of the verdicts, the reference is the lowered linalg.")
    return int(judged < MUST_JUDGE * compiled or counts[Status.PASS, Status.MISMATCH] > 0)


if __name__ == "__main__":
    sys.exit(main())
