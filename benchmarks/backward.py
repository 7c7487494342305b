"""Runs --backward on each conv, matmul, attention and norm of the smoke suite and the catalogue.

The catalogue's cases are made small. Each failure is printed with its cause and the known faults
that it fits. It exits 1 if a cell neither passes nor fits one.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace

from benchmarks.emulator.catalogue import program_of
from harness.baselines.file import Baseline
from harness.core.status import Status
from harness.reporting.text import brief
from harness.runs import planning
from harness.runs.reporter import Reporter
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel

FAMILIES = ("conv", "matmul", "attention", "norm")
# Lower than the emulator's limits, since a weight's gradient is as large as the weight.
MOST = dict.fromkeys(("tokens", "rows", "m", "n", "out_features"), 128)
MOST |= {"keys": 192, "features": 320, "columns": 320, "k": 256, "channels": 64, "out_channels": 64}


def made_small(case):
    """A size keeps its remainder by 64, and grouped heads keep their groups."""
    own = case.params
    new = {name: most - -own[name] % 64 for name, most in MOST.items() if own.get(name, 0) > most}
    new |= {name: min(own[name], n) for name, n in (("size", 16), ("batch", 3)) if name in own}
    if case.function == "qkv_projection":
        new["features"] = own["heads"] * 32
    elif "kv_heads" in own:
        new |= {"heads": 2 * own["heads"] // own["kv_heads"], "kv_heads": 2}
    elif "heads" in own:
        new["heads"] = min(own["heads"], 2)
    changed = {name: size for name, size in new.items() if size != own[name]}
    return case if "smoke" in case.tags else case.with_params(changed)


def outcome_of(result):
    known = ", ".join(fault.name for fault in result.known_faults)
    return str(result.status) + f" ({known or 'not traced'})" * (result.status is not Status.PASS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=FAMILIES)
    parser.add_argument("--backend", default="llvm-cpu")
    parser.add_argument("--variant", default="f16,f32-upcast")
    parser.add_argument("--timeout", type=float, default=60)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    request = Request(
        selectors=tuple(given.selectors),
        backends=(given.backend,),
        variants=(given.variant,),
        timeout=given.timeout,
        jobs=given.jobs,
        backward=True,
    )
    with planning.open_evaluator(request) as evaluator:
        reporter, alike = Reporter(evaluator, [], Baseline()), {}
        for cell in planning.plan(request, evaluator):
            if {"smoke", "full"}.intersection(cell.case.tags):
                small = replace(cell, case=made_small(cell.case))
                alike.setdefault(program_of(small), []).append(small)
        outcomes = Counter()
        distinct, jobs = [cells[0] for cells in alike.values()], planning.job_count(request)
        for cell, reported in in_parallel(distinct, reporter.report, evaluator, jobs):
            result = reported.result
            outcomes[cell.backend, cell.variant, outcome_of(result)] += len(alike[program_of(cell)])
            if result.status is not Status.PASS:
                print(f"{cell.label}: {brief(result)}: {result.cause}")
                print(f"  {outcome_of(result)}", flush=True)
    print(f"\n{outcomes.total()} cells are {len(alike)} programs")
    for (backend, variant, outcome), count in sorted(outcomes.items()):
        print(f"{backend} {variant}: {count} {outcome}")
    return int(any("not traced" in outcome for *_, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
