"""Changepoint detection: finds steps and slow drift in a passing cell's error ratios.

The detector is online, so later runs never alter what an earlier run reported.
"""

import math
from dataclasses import dataclass

from harness.baselines.changes import DRIFT_FACTOR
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

    def add(self, point: Point, ratio: float) -> Shift | None:
        value = math.log(max(ratio, _SMALLEST_RATIO))
        previous, jump = self._previous, value - self._previous_value
        self._previous, self._previous_value = point, value
        if previous and not jump:  # an exact repeat is not an independent sample
            self._differences += 1
            return None
        self._points.append(point)
        self._sums.append(self._sums[-1] + value)
        if previous is None:
            return None
        if point.seed != previous.seed or point.ratio_noise is None:
            self._assumed = _ASSUMED_NOISE**2
        shift = self._shift(previous, jump)
        if not (shift and shift.is_step):
            self._squares += jump * jump / 2
            self._differences += 1
        if shift:
            self._points, self._sums = [point], [0.0, value]
        return shift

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
        ends = self._points[0].ratio_noise or 0, self._points[-1].ratio_noise or 0
        return max(seen, math.hypot(*ends) / math.sqrt(2))

    def _start(self, old: float, new: float) -> int:
        """Estimates the changepoint: the index with the largest cumulative shift after it."""
        bar, sums, count = old + (new - old) / 5, self._sums, len(self._points)
        return max(
            range(1, count), key=lambda i: (sums[count] - sums[i] - bar * (count - i)) / (new - old)
        )
