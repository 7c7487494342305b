"""Detects failures, fixes, flakiness and drift in one series. See docs/dashboard.md for rules."""

from dataclasses import dataclass, replace
from enum import StrEnum

from harness.baselines.changes import Standing, change_between
from harness.baselines.file import Entry
from harness.core.status import Status
from harness.history.levels import Levels
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import Series
from harness.reporting.text import spell_ratios

# A cell is flaky if it starts to fail FLAKY_ONSETS times within FLAKY_RUNS runs.
FLAKY_ONSETS, FLAKY_RUNS = 3, 30
# It stops being flaky after this many consecutive failures, or passes.
SETTLED_FAILING, SETTLED_PASSING = 7, 20


class Kind(StrEnum):
    """Kinds of change, worst first."""

    BROKE = "broke"
    FAILS = "fails"
    FAILS_DIFFERENTLY = "fails differently"
    STOPPED = "stopped executing"
    FLAKY = "turned flaky"
    STEPPED = "stepped up"
    DRIFTED = "drifted up"
    MENDED = "mended"
    IMPROVED = "improved"
    RESUMED = "started executing"
    REDEFINED = "redefined"
    APPEARED = "appeared"
    GONE = "no longer run"

    @property
    def is_bad(self) -> bool:
        return list(Kind).index(self) < list(Kind).index(Kind.MENDED)

    @property
    def is_failure(self) -> bool:
        return self in (Kind.BROKE, Kind.FAILS, Kind.FAILS_DIFFERENTLY, Kind.FLAKY)

    @property
    def is_good(self) -> bool:
        return self in (Kind.MENDED, Kind.IMPROVED, Kind.RESUMED)


@dataclass(eq=False)
class Change:
    kind: Kind
    series: Series
    before: Point | None
    after: Point
    since: PastRun  # the run in which the change began
    # The run that reports it. An incomplete run notifies no one, so the next run reports it again.
    reported_in: PastRun
    note: str = ""
    is_alarm: bool = False


@dataclass(frozen=True)
class Timeline:
    changes: list[Change]
    is_flaky: bool
    failing_since: PastRun | None


def detect_changes(series: Series) -> Timeline:
    detector = _ChangeDetector(series)
    for point in series.points:
        detector.read(point)
    return Timeline(detector.changes, detector.is_flaky, detector.failing_since)


_NOT_EXECUTED = (Status.COMPILED, Status.UNSUPPORTED)
_BY_BASELINE: dict[str | None, Kind] = {
    Standing.MENDED: Kind.MENDED,
    Standing.DRIFT: Kind.STEPPED,
    Standing.NOT_EXECUTED: Kind.STOPPED,
}


class _ChangeDetector:
    def __init__(self, series: Series) -> None:
        self.changes: list[Change] = []
        self.is_flaky = False
        self.failing_since: PastRun | None = None
        self._series = series
        self._levels = Levels()
        self._levels_beside = Levels()  # of the outputs that pass beside the present failure
        self._previous: Point | None = None
        self._reported = 0  # how many of the changes a complete run has reported
        self._count = 0
        self._failures: list[Entry] = []  # each way in which it is known to fail
        self._onsets: list[int] = []
        # The latest streak of failures or passes: the preceding point, first point and length.
        self._streak: tuple[Point | None, Point, int] | None = None
        self._has_executed = self._is_stopped = False

        old = series.predecessor
        if old and (old.device, old.executed_on) == (series.device, series.executed_on):
            self._follow(old.last)
            self._previous = old.last

    def read(self, point: Point) -> None:
        self._count += 1
        earlier = self._previous.run if self._previous else point.run
        if earlier.is_backfilled and earlier.iree != point.run.iree:
            self._reported = len(self.changes)  # an old release's changes are no news of the next
        if self._count == 1:
            self._begin(point)
        else:
            self._follow(point)
        if self._reported < len(self.changes):
            for change in self.changes[self._reported :]:
                change.reported_in = point.run
            self._reported = len(self.changes) if point.run.complete else self._reported
        self._previous = point

    def _begin(self, point: Point) -> None:
        first, old = self._series.first, self._series.predecessor
        self._follow(point)
        if self._previous is None:  # no earlier point, so compare with the baseline
            note = f"baseline: {first.baseline_note}" if first.baseline_note else ""
            if point.status.failed and first.baseline != Standing.KNOWN:
                if old and old.last.signature == point.signature and old.last.status.failed:
                    note = f"it failed in the same way on {old.device}, in {old.last.run.label}"
                self._report(Kind.FAILS, point, note)
            # A past release is no change from the baseline, which a later one may have recorded.
            elif not point.run.is_backfilled and (kind := _BY_BASELINE.get(first.baseline)):
                self._report(kind, point, note).is_alarm = False
            if old and old.last.executed_on == "hardware" != self._series.executed_on:
                self._report(Kind.STOPPED, point, f"it no longer executes on {old.device}")
        if not self.changes:
            self._report(Kind.REDEFINED if old else Kind.APPEARED, point)

    def _follow(self, point: Point) -> None:
        status = point.status
        no_longer_executes = status is Status.COMPILED and self._has_executed
        is_stopped = status is Status.UNSUPPORTED or no_longer_executes
        if status.failed:
            self._failed(point)
        elif not is_stopped:
            self._succeeded(point)
        elif self._previous and not self._is_stopped:
            self._report(Kind.STOPPED, point)
        self._has_executed |= point.executed_on is not None
        self._is_stopped = is_stopped

    def _failed(self, point: Point) -> None:
        before, first, length = self._extend_streak(point)
        self.failing_since = self.failing_since or point.run
        entry = point.entry
        changes = [change_between(known, entry) for known in self._failures]
        is_known = any(change.standing is Standing.KNOWN for change in changes)
        if not is_known:
            self._failures.append(entry)
        for index, (known, found) in enumerate(zip(self._failures, changes, strict=False)):
            # A failure from before outputs had figures would otherwise excuse them for good.
            if found.standing is Standing.KNOWN and entry.outputs and not known.outputs:
                self._failures[index] = replace(known, outputs=entry.outputs, seeds=entry.seeds)
        if length == 1 or not is_known:
            self._levels_beside = Levels()
        self._measure(self._levels_beside, point)
        if self._previous is None:
            return
        if length == 1 and not self.is_flaky:
            self.is_flaky = self._starts_too_often(self._previous, point)
            if self.is_flaky:
                self._report(Kind.FLAKY, point, f"it has started to fail {len(self._onsets)} times")
            else:
                self._report(Kind.BROKE, point)
        elif not is_known:
            self._report(Kind.FAILS_DIFFERENTLY, point, changes[-1].note or "")
        elif self.is_flaky and length == SETTLED_FAILING:
            self.is_flaky, self.failing_since, self._onsets = False, first.run, []
            change = self._report(Kind.BROKE, point, f"it was flaky, and failed {length} in a row")
            change.before, change.since = before, first.run

    def _starts_too_often(self, previous: Point, point: Point) -> bool:
        if point.run.is_backfilled:  # differences between releases are not flakiness
            return False
        self._onsets = [n for n in self._onsets if n > self._count - FLAKY_RUNS] + [self._count]
        is_unexplained = (
            previous.run.record.iree == point.run.record.iree
            and previous.run.record.versions == point.run.record.versions
            and previous.case_hash == point.case_hash
            and previous.driver == (point.driver or previous.driver)
        )
        return len(self._onsets) >= FLAKY_ONSETS - is_unexplained

    def _succeeded(self, point: Point) -> None:
        before, first, length = self._extend_streak(point)
        previous = self._previous
        if self._failures and (not self.is_flaky or length == SETTLED_PASSING):
            change = self._report(Kind.MENDED, point)
            change.before, change.since = before, first.run
            self.is_flaky, self.failing_since, self._failures = False, None, []
        elif point.executed_on and previous and previous.status in _NOT_EXECUTED:
            self._report(Kind.RESUMED, point)
        self._measure(self._levels, point)

    def _measure(self, levels: Levels, point: Point) -> None:
        if moved := levels.add(point):
            shift = moved.shift
            up = Kind.DRIFTED if shift and not shift.is_step else Kind.STEPPED
            change = self._report(up if moved.is_up else Kind.IMPROVED, point, moved.note)
            if shift:
                change.before, change.since = shift.before, shift.since.run

    def _extend_streak(self, point: Point) -> tuple[Point | None, Point, int]:
        streak = self._streak
        if streak and streak[1].status.failed == point.status.failed:
            self._streak = streak[0], streak[1], streak[2] + 1
        else:
            self._streak = self._previous, point, 1
        return self._streak

    def _report(self, kind: Kind, point: Point, note: str = "") -> Change:
        run, note = point.run, spell_ratios(note)
        change = Change(kind, self._series, self._previous, point, run, run, note, kind.is_bad)
        self.changes.append(change)
        return change
