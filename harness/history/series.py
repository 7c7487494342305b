"""Groups the results of many runs into time series, one per cell and device."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.core.errors import UsageError
from harness.core.export_options import of_the_program
from harness.core.result import Result
from harness.history import records
from harness.history.points import Point, point_of, worst_of
from harness.history.records import Machine, PastRun
from harness.runs.store import RECORD, RESULTS, read_results
from harness.runs.stored_record import Device, read_record

_sorted_json = msgspec.json.Encoder(order="sorted").encode
_NO_DEVICE = Device()
# Bounds the memory and the page of a flaky cell.
_ENDED_FAILURES_KEPT = 3


@dataclass(frozen=True)
class EndedFailure:
    """Runs in a row in which a cell failed in one way, with the whole result of the last."""

    first: Point
    last: Point
    result: Result


@dataclass(eq=False)
class Series:
    number: int
    first: Result
    result: Result  # the latest
    device: str | None
    executed_on: str | None
    points: list[Point] = field(default_factory=list)
    # The series that this one replaced when the cell's flags, parameters or device changed.
    predecessor: "Series | None" = None
    gone_in: PastRun | None = None  # the run that showed the cell is no longer run
    ended_failures: list[EndedFailure] = field(default_factory=list)

    @property
    def last(self) -> Point:
        return self.points[-1]

    def add(self, point: Point, result: Result) -> None:
        if self.points and self.last.status.failed and not self.last.is_like(point):
            *_, first = itertools.takewhile(self.last.is_like, reversed(self.points))
            self.ended_failures.append(EndedFailure(first, self.last, self.result))
            del self.ended_failures[:-_ENDED_FAILURES_KEPT]
        self.points.append(point)
        self.result = result

    def shown_for(self, point: Point) -> Point:
        """Returns the point whose evidence stands for this one: that of the same failure if it
        is kept, or else the latest."""
        for ended in self.ended_failures:
            if ended.first.run.index <= point.run.index <= ended.last.run.index:
                return ended.last
        return self.last

    @property
    def place(self) -> tuple[Machine, str, str | None, str | None]:
        return self.last.run.machine, self.first.family, self.device, self.executed_on


@dataclass(frozen=True)
class History:
    runs: list[PastRun]
    series: list[Series]
    warnings: list[str]

    @property
    def current(self) -> list[Series]:
        return [series for series in self.series if not series.gone_in]

    def run_named(self, name: str) -> PastRun:
        for run in self.runs:
            if run.name == name:
                return run
        raise UsageError(f"the run {name} has gone from the history, or is damaged. Run again.")

    def points_of(self, run: PastRun) -> dict[Series, Point]:
        own = {s: next((p for p in reversed(s.points) if p.run is run), None) for s in self.series}
        return {series: point for series, point in own.items() if point}


def read_history(directory: Path) -> History:
    warnings, found = [], []
    for path in records.run_directories(directory):
        try:
            found.append(PastRun(path, read_record(path / RECORD)))
        except UsageError as error:
            warnings.append(f"{path.name} is skipped: {error}")
    records.assign_machines(found)
    builder = _SeriesBuilder()
    for run in records.in_order(found):
        try:
            builder.add(run, list(read_results(run.directory / RESULTS)))
        except UsageError as error:
            warnings.append(f"{run.name} is skipped: {error}")
    if not builder.runs:
        raise UsageError(f"{directory} holds no run that can be read. {warnings[0]}")
    builder.mark_gone()
    return History(builder.runs, builder.series, warnings)


class _SeriesBuilder:
    def __init__(self) -> None:
        self.runs: list[PastRun] = []
        self.series: list[Series] = []
        self._by_key: dict[object, list[Series]] = {}  # one for each device
        self._by_slot: dict[object, list[Series]] = {}
        # For each run, bitmasks by series number: the series it contains, and those it replaces.
        self._held: list[int] = []
        self._replaced: list[int] = []

    def add(self, run: PastRun, results: Sequence[Result]) -> None:
        run.index, run.results = len(self.runs), len(results)
        seeds: dict[Series, list[Result]] = {}
        for result in results:
            seeds.setdefault(self._series_of(run, result), []).append(result)
        created, held, replaced = [series for series in seeds if not series.points], 0, 0
        for series, group in seeds.items():
            worst = worst_of(group)
            series.add(point_of(run, worst, group), worst)
            held |= 1 << series.number
        run.cells, run.failures = len(seeds), sum(series.last.status.failed for series in seeds)
        for series in created:
            peers = self._by_slot.setdefault(_slot(run, series.first), [])
            absent = [peer for peer in peers if peer.last.run is not run]
            if absent:
                series.predecessor = max(absent, key=lambda peer: peer.last.run.index)
                replaced |= 1 << series.predecessor.number
            peers.append(series)
        self.runs.append(run)
        self._held.append(held)
        self._replaced.append(replaced)

    def _series_of(self, run: PastRun, result: Result) -> Series:
        cell = result.case_id, _sorted_json(result.params), result.variant, result.family
        options = result.flags, result.runtime_flags, result.export_options
        peers = self._by_key.setdefault((run.machine, cell, options), [])
        # A cell that did not execute belongs to the device that would have executed it.
        where = result if result.device else run.record.backends.get(result.backend, _NO_DEVICE)
        for series in peers:
            if series.device == where.device and series.executed_on == where.executed_on:
                return series
        if peers and where.device is None:
            return max(peers, key=lambda series: series.last.run.index if series.points else -1)
        if peers and peers[0].device is None:
            peers[0].device, peers[0].executed_on = where.device, where.executed_on
            return peers[0]
        peers.append(Series(len(self.series), result, result, where.device, where.executed_on))
        self.series.append(peers[-1])
        return peers[-1]

    def mark_gone(self) -> None:
        """Marks a series as gone if a later complete run of mostly the same cells lacks it."""
        repeats = {run: self._repeat_of(run) for run in {s.last.run for s in self.series}}
        for series in self.series:
            series.gone_in = repeats[series.last.run]

    def _repeat_of(self, run: PastRun) -> PastRun | None:
        cells = self._held[run.index]
        for later in self.runs[run.index + 1 :]:
            shared = cells & (self._held[later.index] | self._replaced[later.index])
            if later.complete and 2 * shared.bit_count() >= cells.bit_count():
                return later
        return None


def _slot(run: PastRun, result: Result) -> object:
    """Returns a key for the cell that survives changes to its flags or default parameters."""
    swept = _sorted_json({name: result.params.get(name) for name in result.overridden})
    program = result.case_id, swept, of_the_program(result.export_options)
    return run.machine, program, result.backend, result.variant, result.flag_trial
