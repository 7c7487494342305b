"""Finds patterns in a wrong output's errors: unwritten elements, a region, a scale or an offset."""

from dataclasses import dataclass

import numpy as np

from harness.core.expected import Array
from harness.verdict.blocks import dot, rms
from harness.verdict.comparison import Comparison

_NEARLY_ALL = 0.95
_MAX_LISTED = 4
# A fit explains the error if its residual is below this share of it.
_UNEXPLAINED = 0.1


@dataclass(frozen=True)
class Pattern:
    relative_error: float = 0.0  # RMS, over the wrong elements
    not_finite: bool = False
    unwritten: str | None = None
    region: str | None = None
    scale: float | None = None
    offset: float | None = None


def pattern_of(c: Comparison, wrong: Array) -> Pattern:
    """Returns the error pattern. `wrong` is all False if only the RMS check failed."""
    where = (wrong if wrong.any() else c.measured) & c.finite
    size = max(rms(c.reference, where), rms(c.actual, where))
    not_finite = bool((wrong & ~np.isfinite(c.actual)).any())
    scale, offset = (None, None) if not_finite else _fit(c)
    return Pattern(
        rms(c.error, where) / size if size else 0.0,
        not_finite,
        _unwritten(c, wrong) if wrong.any() else None,
        _region(c, wrong) if wrong.any() else None,
        scale,
        offset,
    )


def _unwritten(c: Comparison, wrong: Array) -> str | None:
    values = c.actual[wrong]
    before = c.expected.before
    if before is not None and np.mean(values == np.atleast_1d(before)[wrong]) >= _NEARLY_ALL:
        return "still hold what was there before"
    return "are exactly zero" if np.mean(values == 0) >= _NEARLY_ALL else None


def _fit(c: Comparison) -> tuple[float | None, float | None]:
    """Returns (scale, offset), with at most one set: the one that explains the output's error."""
    where = c.finite & ~c.exact if not c.exact.all() else c.finite
    count, size = np.count_nonzero(where), rms(c.error, where)
    if count < 4 or not size:
        return None, None
    # Rounding remains after any fit.
    allowed = max(_UNEXPLAINED * size, min(2 * rms(c.yardstick_error, where), size / 2))
    signal = rms(c.reference, where)
    along = dot(c.error, c.reference, where) / count / signal if signal else 0.0
    mean = dot(c.error, where, where) / count
    if size**2 - max(along**2, mean**2) > allowed**2:
        return None, None
    return (1 + along / signal, None) if abs(along) >= abs(mean) else (None, mean)


def _region(c: Comparison, wrong: Array) -> str | None:
    """Describes the slices that hold the wrong elements, if those are concentrated in a few."""
    if wrong.size == 1:
        return None
    if np.count_nonzero(wrong) == 1:
        return f"the one element {c.place(np.argmax(wrong))}"
    parts, inside = [], wrong
    for axis, size in enumerate(c.shape):
        counts = wrong.sum(tuple(a for a in range(wrong.ndim) if a != axis))
        indices = np.flatnonzero(counts >= 0.1 * counts.max())
        if len(indices) < size and counts[indices].sum() >= _NEARLY_ALL * counts.sum():
            inside = inside.take(indices, axis)
            parts.append((axis, _runs(indices)))
    is_compact = all(len(runs) <= _MAX_LISTED or _period(runs) for _, runs in parts)
    if parts and is_compact and inside.mean() >= 0.25 and inside.size <= 0.75 * wrong.size:
        return f"{c.expected.name} " + "; ".join(_describe(a, r, c.shape[a]) for a, r in parts)
    return _border(c, wrong)


def _border(c: Comparison, wrong: Array) -> str | None:
    if wrong.ndim < 2 or min(c.shape[-2:]) < 4 or np.count_nonzero(wrong) < 8:
        return None
    if np.count_nonzero(wrong[..., 1:-1, 1:-1]) > (1 - _NEARLY_ALL) * np.count_nonzero(wrong):
        return None
    return f"{c.expected.name}, on the border of axes {wrong.ndim - 2} and {wrong.ndim - 1}"


def _runs(indices: Array) -> list[tuple[int, int]]:
    groups = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    return [(int(group[0]), int(group[-1])) for group in groups]


def _period(runs: list[tuple[int, int]]) -> int | None:
    steps = {following[0] - run[0] for run, following in zip(runs, runs[1:], strict=False)}  # noqa: RUF007
    return steps.pop() if len(steps) == 1 else None


def _describe(axis: int, runs: list[tuple[int, int]], size: int) -> str:
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    if len(runs) > _MAX_LISTED:
        return f"axis {axis} at {spans[0]} and every {_period(runs)} after"
    text = f"axis {axis} at {', '.join(spans)} of {size}"
    start, end = runs[0]
    tile = min(start & -start, 256)
    if len(runs) > 1 or (start == end != size - 1):
        return text
    if tile >= 8:
        return f"{text} ({'the tail, ' if end == size - 1 else ''}from a tile boundary of {tile})"
    return f"{text} (not from a tile boundary)" if start and start != end else text
