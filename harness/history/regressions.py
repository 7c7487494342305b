"""Bisects the regressions of one run."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from harness.bisect import regression
from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.passes import CODEGEN, bisect_passes
from harness.bisect.probing import Answer, Prober, try_search
from harness.core.cell import Cell
from harness.core.result import Result
from harness.history.answers import Bisection, Culprit, answer_key, write_answers
from harness.history.detection import Kind
from harness.history.review import Review
from harness.reporting.text import one_line
from harness.runs import planning, store
from harness.runs.request import Request

# Bounds the nightly's running time when the compiler fails on everything.
MAX_BISECTIONS = 10
_REGRESSIONS = (Kind.BROKE, Kind.FAILS, Kind.FAILS_DIFFERENTLY)


def bisect_new(
    review: Review, request: Request, run: store.Run, say: Callable[[str], None]
) -> None:
    """Bisects one cell per case of each new fault, taking the faults round-robin."""
    own = review.history.run_named(run.directory.name)
    faults = review.faults(
        c for c in review.changes if c.reported_in is own and c.kind in _REGRESSIONS
    )
    turns = []
    for fault in faults:
        cases = {(c.first.series.first.case_id, c.label): c.first for c in fault.cases}
        turns += list(enumerate(cases.values()))
    failed = {(answer_key(r), r.seed): r for r in run.results if r.status.failed}
    answers: dict[str, Bisection] = {}
    for _, change in sorted(turns, key=lambda pair: pair[0]):
        key = answer_key(change.series.result)
        if not (result := failed.get((key, change.after.seed))):
            continue
        if len(answers) < MAX_BISECTIONS:
            say(one_line(f"Bisecting {result.cell_name}"))
            old = change.before.run.iree if change.before else None
            old = None if old == own.iree else old
            answers[key] = bisect_one(request, result, old)
            write_answers(run.directory, answers)
        else:
            say(one_line(f"Not bisected (limit {MAX_BISECTIONS} a run): {result.cell_name}"))


def bisect_one(request: Request, result: Result, old_iree: str | None) -> Bisection:
    """Runs every search on a result of `request`. They share a prober, and so their probes."""
    with planning.open_evaluator(request) as evaluator:
        planned = planning.plan(request, evaluator)
        cells = [cell for cell in planned if store.cell_key(cell) == store.result_key(result)]
        if not cells:
            return Bisection([])
        prober = Prober(evaluator, planning.job_count(request), lambda _: None)
        sentences = regression.explain_regression(cells, prober, result, old_iree)
        found = _find_pass(cells, prober)
    return Bisection([*sentences, *found.sentences], found.culprit)


def _find_pass(cells: Sequence[Cell], prober: Prober) -> Bisection:
    """Searches for the compiler's pass at fault. Its IR and tensors are too large for a history."""
    with tempfile.TemporaryDirectory() as scratch:

        def find_dispatch(cell: Cell) -> Answer:
            return bisect_dispatches([cell], prober, lambda: Path(scratch))

        answer = try_search(
            lambda: bisect_passes(cells, prober, lambda: Path(scratch), find_dispatch)
        )
    if not answer.found:
        return Bisection([f"No pass was found. {answer.headline}"])
    culprit = msgspec.convert(answer.data["culprit"], Culprit)
    is_unnamed = culprit.phase == CODEGEN and culprit.pass_name  # by the headline
    more = f" The pass that fails is {culprit.pass_name}." if is_unnamed else ""
    return Bisection([answer.headline + more], culprit)
