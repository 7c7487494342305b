"""Asks bisection what caused the regressions of one run."""

from collections.abc import Callable

from harness.bisect import regression
from harness.history.answers import answer_key, write_answers
from harness.history.detection import Kind
from harness.history.review import Review
from harness.reporting.text import one_line
from harness.runs.request import Request
from harness.runs.store import Run

# A compiler that fails on everything must not turn the night into a week.
MAX_BISECTIONS = 10
_REGRESSIONS = (Kind.BROKE, Kind.FAILS, Kind.FAILS_DIFFERENTLY)


def bisect_new(review: Review, request: Request, run: Run, say: Callable[[str], None]) -> None:
    """One cell of each case in each fault. Every fault has a turn before any has a second."""
    own = review.history.run_named(run.directory.name)
    faults = review.faults(c for c in review.changes if c.told_in is own and c.kind in _REGRESSIONS)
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
            answers[key] = regression.explain_regression(
                request, result, None if old == own.iree else old
            )
            write_answers(run.directory, answers)
        else:
            say(one_line(f"Not bisected, as a run gets {MAX_BISECTIONS}: {result.cell_name}"))
