"""Groups a history's changes into faults, and decides which of them are new."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from harness.baselines.changes import unmet_requirement
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.history.answers import answer_key, read_answers
from harness.history.detection import Change, Kind, detect_changes
from harness.history.other_changes import what_else_changed
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import History, Series
from harness.reporting.text import counted, where

# Runs this close to the latest count as the same night, which may span jobs and machines.
NIGHT = timedelta(hours=20)
_STALE_AFTER = timedelta(days=2)
_PLURALS = {Kind.FAILS: "fail", Kind.FAILS_DIFFERENTLY: "fail differently"}


def fault_name(point: Point) -> str:
    """Returns the name under which failures are grouped into one fault."""
    kind = f" ({point.cause_kind})" if point.cause_kind not in (None, "unknown") else ""
    return f"{point.status}: {point.signature}{kind}" if point.signature else str(point.status)


@dataclass(frozen=True)
class AffectedCase:
    """One case's cells within a fault. The first represents them all."""

    changes: list[Change]
    where: str
    answer: list[str]

    @property
    def first(self) -> Change:
        return self.changes[0]

    @property
    def label(self) -> str:
        return self.first.series.result.label

    @property
    def movement(self) -> str:
        before, after = self.first.before, self.first.after
        return f"{before.brief} → {after.brief}" if before else after.brief

    @property
    def remarks(self) -> list[str]:
        change, after = self.first, self.first.after
        cause = after.cause if change.kind.is_bad and after.cause != after.signature else None
        return list(dict.fromkeys(filter(None, [cause, change.note])))

    @property
    def command(self) -> str:
        return self.first.after.reproduce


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
    def since(self) -> PastRun:
        return min((change.since for change in self.changes), key=lambda run: run.index)

    @cached_property
    def other_changes(self) -> list[str] | None:
        known = [found for found in map(what_else_changed, self.changes) if found is not None]
        return list(dict.fromkeys(line for found in known for line in found)) if known else None


class Review:
    def __init__(self, history: History) -> None:
        self.history = history
        self.warnings = list(history.warnings)
        self.timelines = {series: detect_changes(series) for series in history.series}
        self._answers = {run: self._read_answers(run) for run in history.runs}
        firsts = {run.machine: run for run in reversed(history.runs)}
        self.changes = [
            change
            for timeline in self.timelines.values()
            for change in timeline.changes
            if change.kind is not Kind.APPEARED or change.since is not firsts[change.since.machine]
        ]
        replaced = {series.predecessor for series in history.series}
        self.changes += [
            Change(Kind.GONE, series, None, series.last, series.gone_in, series.gone_in)
            for series in history.series
            if series.gone_in and series not in replaced
        ]

    def _read_answers(self, run: PastRun) -> dict[str, list[str]]:
        try:
            return read_answers(run.directory)
        except UsageError as error:
            self.warnings.append(str(error))
            return {}

    @cached_property
    def latest(self) -> PastRun:
        return self.history.runs[-1]

    @cached_property
    def points(self) -> list[Point]:
        """The latest point of each cell that is still run."""
        return [series.last for series in self.history.current]

    @cached_property
    def last_runs(self) -> list[PastRun]:
        """The last run of each machine."""
        return list({run.machine: run for run in self.history.runs}.values())

    def is_recent(self, run: PastRun) -> bool:
        if run.is_backfilled:
            return self.latest.is_backfilled and run.iree == self.latest.iree
        return self.latest.started - run.started <= NIGHT

    @cached_property
    def news(self) -> list[Change]:
        return [
            c for c in self.changes if self.is_recent(c.reported_in) and not self._is_superseded(c)
        ]

    def _is_superseded(self, change: Change) -> bool:
        """Returns whether a later run has the same cells. A concurrent run is not later."""
        run, series = change.reported_in, change.series
        if change.kind is Kind.GONE:
            return run not in self.last_runs
        last = series.last.run
        is_simultaneous = run.started <= last.started < run.finished and not run.is_backfilled
        is_final = self.timelines[series].changes[-1].reported_in is run
        return bool(series.gone_in) or not (last is run or (is_simultaneous and is_final))

    @property
    def headline(self) -> str:
        is_complete = all(run.complete for run in self.last_runs if self.is_recent(run))
        return headline(self.news, self.points, is_complete=is_complete)

    @property
    def notices(self) -> list[str]:
        """Warnings about incomplete or damaged runs, unmet requirements and inactive machines."""
        found = []
        for run in self.last_runs:
            if not run.complete:
                found.append(
                    f"{run.name} is incomplete: it has {run.results:,} of "
                    f"{counted(run.record.cells or 0, 'result')}, and says nothing of the rest."
                )
            results = [series.result for series in self.history.series if series.last.run is run]
            found += coverage_warnings(results, run.record.require)
            if not run.is_backfilled and self.latest.started - run.started > _STALE_AFTER:
                found.append(f"{run.machine.name} has added no run since {run.label}.")
        return found + self.warnings

    def _answer(self, change: Change) -> list[str]:
        answers = self._answers[change.reported_in]
        return answers.get(answer_key(change.series.result), []) if answers else []

    def faults(self, changes: Iterable[Change]) -> list[Fault]:
        """Groups changes into faults: latest run first, and worst first within a run."""
        groups: dict[tuple[int, int, str], dict[object, list[Change]]] = {}
        for change in changes:
            key = -change.reported_in.index, list(Kind).index(change.kind), _name(change)
            result = change.series.result
            groups.setdefault(key, {}).setdefault((result.case_id, result.label), []).append(change)
        return [
            Fault(list(Kind)[rank], name, [self._affected(own) for own in cases.values()])
            for (_, rank, name), cases in sorted(groups.items())
        ]

    def _affected(self, changes: list[Change]) -> AffectedCase:
        answer = next(filter(None, map(self._answer, changes)), [])
        return AffectedCase(changes, self.where([change.series for change in changes]), answer)

    def where(self, cells: Sequence[Series]) -> str:
        """Returns e.g. "llvm-cpu, vulkan (software) in f16", naming the machine if several."""

        def named(series: Series) -> Result:
            notes = [series.executed_on] if series.executed_on != "hardware" else []
            notes += [series.last.run.machine.name] if len(self.last_runs) > 1 else []
            note, result = ", ".join(filter(None, notes)), series.result
            return replace(result, backend=f"{result.backend} ({note})") if note else result

        return where(map(named, cells))

    def open_faults(self) -> dict[str, list[list[Series]]]:
        """Returns failing or flaky cells that are not new, by fault and then by case and onset."""
        new = {change.series for change in self.news if change.is_alarm}
        groups: dict[str, dict[object, list[Series]]] = {}
        for series in self.history.current:
            timeline = self.timelines[series]
            if series not in new and (timeline.is_flaky or series.last.status.failed):
                name = "flaky" if timeline.is_flaky else fault_name(series.last)
                case = series.first.case_id, series.result.label, timeline.failing_since
                groups.setdefault(name, {}).setdefault(case, []).append(series)
        largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
        return {name: list(cases.values()) for name, cases in largest_first}


def _name(change: Change) -> str:
    if change.kind is Kind.MENDED and change.before:
        return f"was {fault_name(change.before)}"
    if change.kind.is_bad and change.after.status.failed:
        return fault_name(change.after)
    return ""


def coverage_warnings(results: Sequence[Result], require: str | None) -> Iterator[str]:
    """Yields a warning if a run checked less than was asked, whether or not that is new."""
    if unmet := list(filter(None, (unmet_requirement(result, require) for result in results))):
        yield f"{counted(len(unmet), 'cell')} fell short of --require {require}; one as {unmet[0]}"
    if lost := [result for result in results if result.is_machine_fault]:
        yield f"{counted(len(lost), 'cell')} went unchecked, one because {lost[0].cause}"
    if {result.status for result in results} == {Status.UNSUPPORTED}:
        yield "Every cell was unsupported, so nothing was checked."


def headline(changes: Sequence[Change], cells: Sequence[Point], *, is_complete: bool) -> str:
    """Summarises the changes in one line, noting if a run is incomplete or nothing executed."""
    counts = {kind: sum(change.kind is kind for change in changes) for kind in Kind if kind.is_bad}
    parts = [
        f"{counted(count, 'cell')} {kind if count == 1 else _PLURALS.get(kind, kind)}"
        for kind, count in counts.items()
        if count
    ]
    if parts:
        return ", ".join(parts)
    if not is_complete:
        return "Nothing new broke so far, but a run is incomplete"
    if lost := sum(point.is_machine_fault for point in cells):
        return (
            f"Nothing new broke, but a fault of the machine left {counted(lost, 'cell')} unchecked"
        )
    if all(point.executed_on is None for point in cells):
        return "Nothing new broke, but nothing was executed"
    failing = sum(point.status.failed for point in cells)
    known = f"; {counted(failing, 'cell')} still {'fails' if failing == 1 else 'fail'}"
    return "Nothing new broke" + known * bool(failing)


def tally(cells: Sequence[Point]) -> dict[str, int]:
    statuses = [point.status for point in cells]
    return {
        "pass": statuses.count(Status.PASS),
        "fail": sum(status.failed for status in statuses),
        "compiled": statuses.count(Status.COMPILED),
        "unsupported": statuses.count(Status.UNSUPPORTED),
    }
