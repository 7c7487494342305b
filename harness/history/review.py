"""A history as a whole: its changes grouped into faults, and which of them are news."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from harness.baselines.changes import unmet_requirement
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.history.answers import answer_key, read_answers
from harness.history.circumstances import what_else_changed
from harness.history.detection import Change, Kind, story_of
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import History, Series
from harness.reporting.text import counted, where

# Several jobs and machines make up one night.
NIGHT = timedelta(hours=20)
_SILENCE = timedelta(days=2)
_PLURALS = {Kind.FAILS: "fail", Kind.FAILS_DIFFERENTLY: "fail differently"}


def fault_name(point: Point) -> str:
    """Failures that share this are one fault."""
    kind = f" ({point.cause_kind})" if point.cause_kind not in (None, "unknown") else ""
    return f"{point.status}: {point.signature}{kind}" if point.signature else str(point.status)


@dataclass(frozen=True)
class Affected:
    """The cells of one case in a fault. The first stands for them."""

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
    """Cells that changed in one way in one run: failures with one signature, or their mends."""

    kind: Kind
    name: str
    cases: list[Affected]

    @property
    def changes(self) -> list[Change]:
        return [change for case in self.cases for change in case.changes]

    @property
    def since(self) -> PastRun:
        return min((change.since for change in self.changes), key=lambda run: run.index)

    @cached_property
    def circumstances(self) -> list[str] | None:
        known = [found for found in map(what_else_changed, self.changes) if found is not None]
        return list(dict.fromkeys(line for found in known for line in found)) if known else None


class Review:
    def __init__(self, history: History) -> None:
        self.history = history
        self.warnings = list(history.warnings)
        self.stories = {series: story_of(series) for series in history.series}
        self._answers = {run: self._read_answers(run) for run in history.runs}
        firsts = {run.machine: run for run in reversed(history.runs)}
        self.changes = [
            change
            for story in self.stories.values()
            for change in story.changes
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
        """The latest of each cell that is still run."""
        return [series.last for series in self.history.current]

    @cached_property
    def last_runs(self) -> list[PastRun]:
        """One for each machine."""
        return list({run.machine: run for run in self.history.runs}.values())

    def is_recent(self, run: PastRun) -> bool:
        if run.is_backfilled:
            return self.latest.is_backfilled and run.iree == self.latest.iree
        return self.latest.started - run.started <= NIGHT

    @cached_property
    def news(self) -> list[Change]:
        return [c for c in self.changes if self.is_recent(c.told_in) and not self._is_overtaken(c)]

    def _is_overtaken(self, change: Change) -> bool:
        """By a later run of the same cells. One that ran at the same time is not later."""
        run, series = change.told_in, change.series
        if change.kind is Kind.GONE:
            return run not in self.last_runs
        last = series.last.run
        is_simultaneous = run.started <= last.started < run.finished and not run.is_backfilled
        is_final = self.stories[series].changes[-1].told_in is run
        return bool(series.gone_in) or not (last is run or (is_simultaneous and is_final))

    @property
    def headline(self) -> str:
        is_whole = all(run.complete for run in self.last_runs if self.is_recent(run))
        return headline(self.news, self.points, is_whole=is_whole)

    @property
    def notices(self) -> list[str]:
        """Why the picture may be less than whole."""
        found = []
        for run in self.last_runs:
            if not run.complete:
                found.append(
                    f"{run.name} is incomplete: it has {run.results:,} of "
                    f"{counted(run.record.cells or 0, 'result')}, and says nothing of the rest."
                )
            results = [series.result for series in self.history.series if series.last.run is run]
            found += shortfalls(results, run.record.require)
            if not run.is_backfilled and self.latest.started - run.started > _SILENCE:
                found.append(f"{run.machine.name} has added no run since {run.label}.")
        return found + self.warnings

    def _answer(self, change: Change) -> list[str]:
        answers = self._answers[change.told_in]
        return answers.get(answer_key(change.series.result), []) if answers else []

    def faults(self, changes: Iterable[Change]) -> list[Fault]:
        """The latest first, and within a run the worst."""
        groups: dict[tuple[int, int, str], dict[object, list[Change]]] = {}
        for change in changes:
            key = -change.told_in.index, list(Kind).index(change.kind), _name(change)
            result = change.series.result
            groups.setdefault(key, {}).setdefault((result.case_id, result.label), []).append(change)
        return [
            Fault(list(Kind)[rank], name, [self._affected(own) for own in cases.values()])
            for (_, rank, name), cases in sorted(groups.items())
        ]

    def _affected(self, changes: list[Change]) -> Affected:
        answer = next(filter(None, map(self._answer, changes)), [])
        return Affected(changes, self.where([change.series for change in changes]), answer)

    def where(self, cells: Sequence[Series]) -> str:
        """As in "llvm-cpu, vulkan (software) in f16", with the machine if there are several."""

        def named(series: Series) -> Result:
            notes = [series.executed_on] if series.executed_on != "hardware" else []
            notes += [series.last.run.machine.name] if len(self.last_runs) > 1 else []
            note, result = ", ".join(filter(None, notes)), series.result
            return replace(result, backend=f"{result.backend} ({note})") if note else result

        return where(map(named, cells))

    def open_faults(self) -> dict[str, list[list[Series]]]:
        """The cells that fail or are flaky, and are not news: by fault, then by case and onset."""
        new = {change.series for change in self.news if change.is_alarm}
        groups: dict[str, dict[object, list[Series]]] = {}
        for series in self.history.current:
            story = self.stories[series]
            if series not in new and (story.is_flaky or series.last.status.failed):
                name = "flaky" if story.is_flaky else fault_name(series.last)
                case = series.first.case_id, series.result.label, story.failing_since
                groups.setdefault(name, {}).setdefault(case, []).append(series)
        largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
        return {name: list(cases.values()) for name, cases in largest_first}


def _name(change: Change) -> str:
    if change.kind is Kind.MENDED and change.before:
        return f"was {fault_name(change.before)}"
    if change.kind.is_bad and change.after.status.failed:
        return fault_name(change.after)
    return ""


def shortfalls(results: Sequence[Result], require: str | None) -> Iterator[str]:
    """A run that checked less than it was asked to is never a good one, new or not."""
    if unmet := list(filter(None, (unmet_requirement(result, require) for result in results))):
        yield f"{counted(len(unmet), 'cell')} fell short of --require {require}; one as {unmet[0]}"
    if {result.status for result in results} == {Status.UNSUPPORTED}:
        yield "Every cell was unsupported, so nothing was checked."


def headline(changes: Sequence[Change], cells: Sequence[Point], *, is_whole: bool) -> str:
    """Never more comfort than the results give."""
    counts = {kind: sum(change.kind is kind for change in changes) for kind in Kind if kind.is_bad}
    parts = [
        f"{counted(count, 'cell')} {kind if count == 1 else _PLURALS.get(kind, kind)}"
        for kind, count in counts.items()
        if count
    ]
    if parts:
        return ", ".join(parts)
    if not is_whole:
        return "Nothing new broke so far, but a run is incomplete"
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
