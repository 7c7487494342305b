"""Changepoint detection: finds steps and slow drift in the error ratios of what passes.

The detector is online, so later runs never alter what an earlier run reported.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from harness.baselines.growth import DRIFT_FACTOR
from harness.history.points import Point

# Window sizes: the mean of the latest n points is compared with the level before them.
WINDOWS = (1, 4, 12)
# The level is the mean of at most this many points after the last change, so drift cannot move it.
LEVEL_POINTS = 30
# Stricter than a baseline's single comparison, since a year of a large suite makes millions.
STANDARD_ERRORS = 5.5
# Prior for the noise between seeds, with the weight of one observation.
_ASSUMED_NOISE = 0.2
# Noise that is measured from n points is widened by 1 + this / n.
_SMALL_SAMPLE_PENALTY = 6
_SMALLEST_RATIO = 0.1
_SMALLEST_SHIFT = math.log(DRIFT_FACTOR)


@dataclass(frozen=True)
class Shift:
    old: float
    new: float
    before: Point  # the last point at the old level
    since: Point
    is_step: bool


@dataclass(frozen=True)
class Movement:
    note: str
    is_up: bool = True
    shift: Shift | None = None  # None if it stopped being exact


class Levels:
    """Follows the error of a cell, and of each of its outputs, for as long as each passes."""

    def __init__(self) -> None:
        # Keyed by an output's name, or None for the cell as a whole.
        self._shifts: defaultdict[str | None, ShiftDetector] = defaultdict(ShiftDetector)
        self._exact: set[str | None] = set()
        self._inexact: set[str | None] = set()

    def add(self, point: Point) -> Movement | None:
        """Returns the first movement up, or else the first down."""
        passing = (output for output in point.outputs if not output.status.failed)
        found = [self._add(point, o.name, o.ratio, o.noise, o.rms) for o in passing]
        if not point.status.failed:
            figures = point.error_ratio, point.ratio_noise, point.rms_error
            found.append(self._add(point, None, *figures))
        moved = max(filter(None, found), key=lambda movement: movement.is_up, default=None)
        if moved and moved.is_up and point.outputs:
            # Outputs share their errors. The noisier would report the same change on later nights.
            for detector in self._shifts.values():
                detector.restart()
        return moved

    def _add(
        self,
        point: Point,
        name: str | None,
        ratio: float | None,
        noise: float | None,
        rms: float | None,
    ) -> Movement | None:
        if ratio is not None:
            if shift := self._shifts[name].add(point, ratio, noise):
                subject = f"the error of {name}" if name else "its error"
                note = f"{subject} went from {shift.old:.3g}× to {shift.new:.3g}× PyTorch's"
                return Movement(note, shift.new > shift.old, shift)
        elif rms == 0:
            self._exact.add(name)
        elif rms and name not in self._inexact:
            self._inexact.add(name)
            if name in self._exact:
                return Movement(f"{name or 'it'} was exact until now")
        return None


class ShiftDetector:
    """Detects shifts in the mean of the log error ratio, one point at a time."""

    def __init__(self) -> None:
        self._points: list[Point] = []  # since the last change, without repeats
        self._sums = [0.0]
        self._previous: Point | None = None
        self._previous_value = 0.0
        self._squares = 0.0  # sum over successive differences, which drift hardly affects
        self._differences = 0
        self._assumed = 0.0
        self._first_noise = self._last_noise = 0.0  # as reported, for the ends of `_points`

    def add(self, point: Point, ratio: float, noise: float | None) -> Shift | None:
        value = math.log(max(ratio, _SMALLEST_RATIO))
        previous, jump = self._previous, value - self._previous_value
        self._previous, self._previous_value = point, value
        if previous and not jump:  # an exact repeat is not an independent sample
            self._differences += 1
            return None
        self._points.append(point)
        self._sums.append(self._sums[-1] + value)
        self._last_noise = noise or 0
        if previous is None:
            self.restart()
            return None
        if point.seed != previous.seed or noise is None:
            self._assumed = _ASSUMED_NOISE**2
        shift = self._shift(previous, jump)
        if not (shift and shift.is_step):
            self._squares += jump * jump / 2
            self._differences += 1
        if shift:
            self.restart()
        return shift

    def restart(self) -> None:
        """Takes the latest value as the level, and keeps what is known of the noise."""
        if self._previous:
            self._points, self._sums = [self._previous], [0.0, self._previous_value]
            self._first_noise = self._last_noise

    def _shift(self, previous: Point, jump: float) -> Shift | None:
        sums, count = self._sums, len(self._points)
        for window in WINDOWS:
            known = min(LEVEL_POINTS, count - window)
            if known < 1:
                break
            old, new = sums[known] / known, (sums[count] - sums[count - window]) / window
            size = abs(new - old)
            # Below a ratio of 1 an error is smaller than PyTorch's own, so ignore the shift.
            if size < _SMALLEST_SHIFT or max(old, new) <= 0:
                continue
            if size > STANDARD_ERRORS * self._noise() * math.sqrt(1 / window + 1 / known):
                if window == 1 and jump / (new - old) > 0.8:
                    return Shift(math.exp(old), math.exp(new), previous, self._points[-1], True)
                start = self._start(old, new)
                before, since = self._points[start - 1 : start + 1]
                return Shift(math.exp(old), math.exp(new), before, since, False)
        return None

    def _noise(self) -> float:
        """Returns the larger of the verdict's estimate of seed noise and the observed noise."""
        count = max(self._differences, 1)
        seen = math.sqrt((self._squares + self._assumed) / count) * (
            1 + _SMALL_SAMPLE_PENALTY / (count + 2)
        )
        return max(seen, math.hypot(self._first_noise, self._last_noise) / math.sqrt(2))

    def _start(self, old: float, new: float) -> int:
        """Estimates the changepoint: the index with the largest cumulative shift after it."""
        bar, sums, count = old + (new - old) / 5, self._sums, len(self._points)
        return max(
            range(1, count), key=lambda i: (sums[count] - sums[i] - bar * (count - i)) / (new - old)
        )
