"""Sums up a night in one line and a few counts."""

from collections.abc import Iterator, Mapping, Sequence

from harness.baselines.changes import unmet_requirement
from harness.core.result import Result
from harness.core.status import Status
from harness.history.detection import Change, Kind
from harness.history.points import Point
from harness.history.series import Series
from harness.reporting.text import counted

_PLURALS = {Kind.FAILS: "fail", Kind.FAILS_DIFFERENTLY: "fail differently"}


def headline(
    changes: Sequence[Change], cells: Mapping[Series, Point], release: str, *, is_complete: bool
) -> str:
    """Accounts for each failing cell, and says if a change is not of `release`."""
    bad = [change for change in changes if change.kind.is_bad]
    new = {change.series for change in bad if change.kind.is_failure}
    older = sum(point.status.failed and series not in new for series, point in cells.items())
    if not bad:
        return _no_news(list(cells.values()), older, is_complete=is_complete)
    parts = [_counts([change for change in bad if change.reported_in.iree == release])]
    if others := [change for change in bad if change.reported_in.iree != release]:
        releases = {change.reported_in.iree for change in others}
        which = f"IREE {min(releases)}" if len(releases) == 1 else "other releases"
        own = parts[0] or "nothing new broke" + " so far" * (not is_complete)
        both = [f"{own} with IREE {release}", f"{_counts(others)} with {which}"]
        parts = both if parts[0] else both[::-1]
    if older:
        parts.append(f"{counted(older, 'older failure')} {'remains' if older == 1 else 'remain'}")
    return "; ".join(parts)


def _counts(changes: Sequence[Change]) -> str:
    counts = {kind: len({c.series for c in changes if c.kind is kind}) for kind in Kind}
    return ", ".join(
        f"{counted(count, 'cell')} {kind if count == 1 else _PLURALS.get(kind, kind)}"
        for kind, count in counts.items()
        if count
    )


def _no_news(cells: Sequence[Point], failing: int, *, is_complete: bool) -> str:
    text = "Nothing new broke"
    if not is_complete:
        text += " so far, but a run is incomplete"
    elif lost := sum(point.is_machine_fault for point in cells):
        text += f", but a fault of the machine left {counted(lost, 'cell')} unchecked"
    elif all(point.executed_on is None for point in cells):
        text += ", but nothing was executed"
    known = f"; {counted(failing, 'cell')} still {'fails' if failing == 1 else 'fail'}"
    return text + known * bool(failing)


def tally(cells: Sequence[Point]) -> dict[str, int]:
    statuses = [point.status for point in cells]
    return {
        "pass": statuses.count(Status.PASS),
        "fail": sum(status.failed for status in statuses),
        "compiled": statuses.count(Status.COMPILED),
        "unsupported": statuses.count(Status.UNSUPPORTED),
    }


def coverage_warnings(results: Sequence[Result], require: str | None) -> Iterator[str]:
    """Yields a warning if a run checked less than was asked, whether or not that is new."""
    if unmet := list(filter(None, (unmet_requirement(result, require) for result in results))):
        yield f"{counted(len(unmet), 'cell')} fell short of --require {require}; one as {unmet[0]}"
    if lost := [result for result in results if result.is_machine_fault]:
        yield f"{counted(len(lost), 'cell')} went unchecked, one because {lost[0].cause}"
    if {result.status for result in results} == {Status.UNSUPPORTED}:
        yield "Every cell was unsupported, so nothing was checked."
