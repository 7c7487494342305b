"""The numbers that a result reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.values.expected import Array
from harness.verdict.comparison import Comparison, rms


@dataclass(frozen=True)
class Figures:
    """Errors are over the elements where both the output and the reference are finite."""

    max_abs_error: float | None = None
    max_abs_at: str | None = None
    max_rel_error: float | None = None
    max_rel_at: str | None = None
    rms_error: float | None = None
    error_ratio: float | None = None
    ratio_noise: float | None = None
    percent_correct: float | None = None
    nan_count: int | None = None
    inf_count: int | None = None


def figures_of(c: Comparison, wrong: Array | None) -> Figures:
    """`wrong` is None where the output could not be judged."""
    nans, infs = (int(np.count_nonzero(test(c.actual))) for test in (np.isnan, np.isinf))
    correct = None if wrong is None else 100 * (1 - np.count_nonzero(wrong) / wrong.size)
    if not c.finite.any():
        return Figures(percent_correct=correct, nan_count=nans, inf_count=infs)
    size = np.abs(c.error)
    largest = int(np.argmax(size))
    divisible = c.finite & (c.reference != 0)
    np.divide(size, np.abs(c.reference, dtype=np.float64), out=size, where=divisible)
    largest_relative = int(np.argmax(np.multiply(size, divisible, out=size)))
    error, own = rms(c.error, c.finite), rms(c.yardstick_error, c.finite)
    return Figures(
        abs(float(c.error.flat[largest])),
        c.place(largest),
        float(size.flat[largest_relative]),
        c.place(largest_relative),
        error,
        error / own if own else None,
        math.hypot(_noise(c, c.error), _noise(c, c.yardstick_error)) if own else None,
        correct,
        nans,
        infs,
    )


def _noise(c: Comparison, error: Array) -> float:
    """By what share this RMS error would differ with another seed, judged from this one.

    Few independent errors make it unsteady: a few large elements, a few bad slices, or a scale
    or an offset that a whole row shares, as the rows of a norm do.
    """
    squares = np.square(error)
    total = float(squares.sum())
    if not total:
        return 0.0
    squares /= total
    variances = [float(np.square(squares).sum())]
    for axis, size in enumerate(c.shape):
        if size > 1:
            shares = squares.sum(tuple(a for a in range(error.ndim) if a != axis))
            variances.append(float(shares.var(ddof=1) * size))
    signal = np.where(c.finite, c.reference, 0.0)
    power = np.einsum("...i,...i", signal, signal)
    shared = np.square(np.einsum("...i,...i", error, signal)) / np.where(power > 0, power, 1.0)
    shared += np.square(error.sum(-1)) / c.shape[-1]
    variances.append(2 * float(np.square(shared / total).sum()))
    return math.sqrt(max(variances)) / 2


def worst_of(outputs: Sequence[Figures]) -> Figures:
    def by(name: str) -> Figures:
        having = [figures for figures in outputs if getattr(figures, name) is not None]
        return max(having, key=lambda figures: getattr(figures, name), default=Figures())

    correct = [f.percent_correct for f in outputs if f.percent_correct is not None]
    return Figures(
        by("max_abs_error").max_abs_error,
        by("max_abs_error").max_abs_at,
        by("max_rel_error").max_rel_error,
        by("max_rel_error").max_rel_at,
        by("rms_error").rms_error,
        by("error_ratio").error_ratio,
        by("error_ratio").ratio_noise,
        min(correct, default=None),
        sum(f.nan_count or 0 for f in outputs),
        sum(f.inf_count or 0 for f in outputs),
    )
