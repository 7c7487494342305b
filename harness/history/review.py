"""Decides which of a history's changes are new, and what still fails."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from harness.core.errors import UsageError
from harness.history.answers import Bisection, answer_key, read_answers
from harness.history.detection import Change, Kind, detect_changes
from harness.history.faults import Fault, attributed, failure_remarks, fault_name, group_faults
from harness.history.headline import coverage_warnings, headline
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import History, Series
from harness.reporting.text import counted, where

# Runs this close to the latest count as the same night, which may span jobs and machines.
NIGHT = timedelta(hours=20)
_STALE_AFTER = timedelta(days=2)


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

    def _read_answers(self, run: PastRun) -> dict[str, Bisection]:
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
        cells = {series: series.last for series in self.history.current}
        text = headline(self.news, cells, self.latest.iree, is_complete=is_complete)
        lucky = sum(self.timelines[s].is_flaky and not p.status.failed for s, p in cells.items())
        return text + f"; {counted(lucky, 'flaky cell')} passed this time" * bool(lucky)

    @cached_property
    def newly_failing(self) -> set[Series]:
        return {change.series for change in self.news if change.kind.is_failure}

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

    def _bisection(self, change: Change) -> Bisection | None:
        runs = (change.reported_in, change.after.run) if change.kind.is_failure else ()
        found = (self._answers[run] for run in runs if self._answers[run])
        return next(filter(None, (a.get(answer_key(change.series.result)) for a in found)), None)

    def bisection_of(self, series: Series, point: Point) -> Bisection | None:
        """Returns what was found when the failure that `point` shows began."""
        changes = reversed(self.timelines[series].changes)
        earlier = (c for c in changes if c.kind.is_failure and c.after.run.index <= point.run.index)
        onset = next(earlier, None)
        return self._bisection(onset) if onset and onset.after.is_like(point) else None

    def faults(self, changes: Iterable[Change]) -> list[Fault]:
        return group_faults(changes, self.where, self._bisection)

    def place(self, series: Series, point: Point) -> str:
        """Returns e.g. "vulkan (software)" if it executed there, naming the machine if several."""
        notes = [point.executed_on] if point.is_off_hardware else []
        notes += [point.run.machine.name] if len(self.last_runs) > 1 else []
        note = ", ".join(filter(None, notes))
        return series.result.backend + f" ({note})" * bool(note)

    def where(self, cells: Sequence[tuple[Series, Point]]) -> str:
        """Returns e.g. "llvm-cpu, vulkan (software) in f16"."""
        return where(replace(s.result, backend=self.place(s, point)) for s, point in cells)

    def remarks(self, cells: Sequence[tuple[Series, Point]]) -> list[str]:
        return attributed([failure_remarks(point) for _, point in cells], self.where(cells[:1]))

    def open_faults(self) -> dict[str, list[list[tuple[Series, Point]]]]:
        """Returns the last failure of each cell that is flaky or fails, and is not new.

        They are grouped by fault, and then by case, outcome and onset, with the worst first.
        """
        groups: dict[str, dict[object, list[tuple[Series, Point]]]] = {}
        for series in self.history.current:
            timeline = self.timelines[series]
            if series in self.newly_failing or not (timeline.is_flaky or series.last.status.failed):
                continue
            failures = (point for point in reversed(series.points) if point.status.failed)
            point = next(failures, series.last)
            name = "flaky: " * timeline.is_flaky + fault_name(point)
            case = series.first.case_id, series.result.label, timeline.failing_since, point.outcome
            # Flaky cells fail on different nights, so each has its own line.
            own = groups.setdefault(name, {}).setdefault(series if timeline.is_flaky else case, [])
            own.append((series, point))
            own.sort(key=lambda c: (bool(self.bisection_of(*c)), c[1].size), reverse=True)
        largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
        return {name: list(cases.values()) for name, cases in largest_first}
