"""Groups changes into faults, and a fault's cells by case and outcome."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.history.answers import Bisection
from harness.history.detection import Change, Kind
from harness.history.other_changes import what_else_changed
from harness.history.points import Point, movement
from harness.history.records import PastRun
from harness.history.series import Series

Where = Callable[[Sequence[tuple[Series, Point]]], str]


def fault_name(point: Point) -> str:
    """Returns the name under which failures are grouped into one fault."""
    kind = f" ({point.cause_kind})" if point.cause_kind not in (None, "unknown") else ""
    return f"{point.status}{f': {point.signature}' if point.signature else ''}{kind}"


def span(points: Iterable[Point]) -> str:
    """Returns the range of points that have one outcome, as in "mismatch 50× to 900×"."""
    ordered = sorted(points, key=lambda point: point.size)
    low, high = ordered[0], ordered[-1]
    rest = high.brief.removeprefix(f"{high.status} ")
    return (low.brief if low.brief == high.brief else f"{low.brief} to {rest}") + low.caveats


@dataclass(frozen=True)
class AffectedCase:
    """The cells of one case that changed from one outcome to another within a fault."""

    changes: list[Change]  # the bisected one first, or else the worst
    where: str
    first_where: str
    bisection: Bisection | None

    @property
    def first(self) -> Change:
        return self.changes[0]

    @property
    def label(self) -> str:
        return self.first.series.result.label

    @property
    def movement(self) -> str:
        after = span(change.after for change in self.changes)
        if self.first.kind is Kind.GONE:
            return f"was {after}"
        before = [change.before for change in self.changes if change.before]
        return f"{span(before)} → {after}" if before else after

    @property
    def remarks(self) -> list[str]:
        return attributed(list(map(_remarks, self.changes)), self.first_where)

    @property
    def known(self) -> tuple[str, ...]:
        return () if self.first.kind is Kind.GONE else self.first.after.known

    @property
    def command(self) -> str:
        return self.first.after.reproduce


def attributed(remarks: Sequence[Sequence[str]], first_where: str) -> list[str]:
    """Returns the first cell's remarks, naming that cell in each that the others do not share."""
    first, *others = remarks
    return [x if all(x in own for own in others) else f"{first_where}: {x}" for x in first]


def failure_remarks(point: Point) -> list[str]:
    cause = point.cause if point.cause != point.signature else None
    return [*filter(None, [cause]), *point.remarks]


def _remarks(change: Change) -> list[str]:
    before, after = change.before, change.after
    has_cause = change.kind.is_bad or (after.status.failed and change.kind is not Kind.GONE)
    lines = [*(failure_remarks(after) if has_cause else after.remarks), change.note]
    if before:
        lines.append(movement(before, after).text)
    return list(dict.fromkeys(filter(None, lines)))


@dataclass(frozen=True)
class Fault:
    """Cells that changed the same way in one run: failures with one signature, or their fixes."""

    kind: Kind
    name: str
    cases: list[AffectedCase]

    @property
    def changes(self) -> list[Change]:
        return [change for case in self.cases for change in case.changes]

    @property
    def run(self) -> PastRun:
        return self.cases[0].first.reported_in

    @property
    def since(self) -> PastRun:
        return min((change.since for change in self.changes), key=lambda run: run.index)

    @cached_property
    def other_changes(self) -> list[str] | None:
        known = [found for found in map(what_else_changed, self.changes) if found is not None]
        return list(dict.fromkeys(line for found in known for line in found)) if known else None


def group_faults(
    changes: Iterable[Change], where: Where, bisection_of: Callable[[Change], Bisection | None]
) -> list[Fault]:
    """Returns the faults: latest run first, and worst first within a run."""

    def affected(own: list[Change]) -> AffectedCase:
        cells = where([(change.series, change.after) for change in own])
        own.sort(key=lambda change: (bool(bisection_of(change)), change.after.size), reverse=True)
        first = own[0]
        return AffectedCase(own, cells, where([(first.series, first.after)]), bisection_of(first))

    groups: dict[tuple[int, int, bool, str], dict[object, list[Change]]] = {}
    for c in changes:
        key = -c.reported_in.index, list(Kind).index(c.kind), not c.after.status.failed, _name(c)
        result = c.series.result
        case = result.case_id, result.label, c.before and c.before.outcome, c.after.outcome
        groups.setdefault(key, {}).setdefault(case, []).append(c)
    return [
        Fault(list(Kind)[rank], name, list(map(affected, cases.values())))
        for (_, rank, _, name), cases in sorted(groups.items())
    ]


def _name(change: Change) -> str:
    kind, after = change.kind, change.after
    if kind is Kind.MENDED and change.before:
        return f"was {fault_name(change.before)}"
    if kind in (Kind.APPEARED, Kind.REDEFINED) or (kind.is_bad and after.status.failed):
        return fault_name(after) if after.status.failed else str(after.status)
    return ""
