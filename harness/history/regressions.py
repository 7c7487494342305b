"""Bisects the regressions of one run."""

from collections.abc import Callable

from harness.bisect import regression
from harness.history.answers import answer_key, write_answers
from harness.history.detection import Kind
from harness.history.review import Review
from harness.reporting.text import one_line
from harness.runs.request import Request
from harness.runs.store import Run

# Bounds the nightly's running time when the compiler fails on everything.
MAX_BISECTIONS = 10
_REGRESSIONS = (Kind.BROKE, Kind.FAILS, Kind.FAILS_DIFFERENTLY)


def bisect_new(review: Review, request: Request, run: Run, say: Callable[[str], None]) -> None:
    """Bisects one cell per case of each new fault, taking the faults round-robin."""
    own = review.history.run_named(run.directory.name)
    faults = review.faults(
        c for c in review.changes if c.reported_in is own and c.kind in _REGRESSIONS
    )
    turns = [(turn, case.first) for fault in faults for turn, case in enumerate(fault.cases)]
    failed = {(answer_key(r), r.seed): r for r in run.results if r.status.failed}
    answers: dict[str, list[str]] = {}
    for _, change in sorted(turns, key=lambda pair: pair[0]):
        key = answer_key(change.series.result)
        if not (result := failed.get((key, change.after.seed))):
            continue
        if len(answers) < MAX_BISECTIONS:
            say(one_line(f"Bisecting {result.cell_name}"))
            old = change.before.run.iree if change.before else None
            old = None if old == own.iree else old
            answers[key] = regression.explain_regression(request, result, old)
            write_answers(run.directory, answers)
        else:
            say(one_line(f"Not bisected (limit {MAX_BISECTIONS} a run): {result.cell_name}"))
