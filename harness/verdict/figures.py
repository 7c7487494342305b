"""Computes the error metrics that a result reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.expected import Array
from harness.verdict.blocks import blocks, elementwise, rms, wide
from harness.verdict.comparison import Comparison


@dataclass(frozen=True)
class Figures:
    """Error metrics, over the elements where both the output and the reference are finite."""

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
    psnr: float | None = None
    top1_agreement: float | None = None
    kl_divergence: float | None = None


def figures_of(c: Comparison, wrong: Array | None) -> Figures:
    """Returns the metrics for one output. `wrong` is None if it could not be judged."""
    stray = c.actual[:0] if c.finite.all() else c.actual
    nans, infs = (int(np.count_nonzero(test(stray))) for test in (np.isnan, np.isinf))
    correct = None if wrong is None else 100 * (1 - np.count_nonzero(wrong) / wrong.size)
    if not c.finite.any():
        return Figures(percent_correct=correct, nan_count=nans, inf_count=infs)
    largest = int(np.argmax(np.abs(c.error)))
    largest_relative = int(np.argmax(elementwise(_relative, c.error_type, c.error, c.reference)))
    error, own = rms(c.error, c.finite), rms(c.yardstick_error, c.finite)
    size = abs(float(c.reference.flat[largest_relative]))
    return Figures(
        _error_at(c, largest),
        c.place(largest),
        _error_at(c, largest_relative) / size if size > 0 else 0.0,
        c.place(largest_relative),
        error,
        error / own if own else None,
        math.hypot(_noise(c, c.error), _noise(c, c.yardstick_error)) if own else None,
        correct,
        nans,
        infs,
    )


def _relative(error: Array, reference: Array) -> Array:
    relative: Array = np.abs(error / reference)
    return np.where((error != 0) & (reference != 0), relative, 0)


def _error_at(c: Comparison, index: int) -> float:
    """Returns one element's absolute error, recomputed in float64."""
    error = float(c.actual.flat[index]) - float(c.reference.flat[index])
    return abs(error) if c.finite.flat[index] else 0.0


def _noise(c: Comparison, error: Array) -> float:
    """Estimates how much this RMS error would vary, relatively, with another seed.

    It varies most when few errors are independent: a few large elements, a few bad slices, or a
    scale or an offset that a whole row shares, as in a norm.
    """
    if not (size := rms(error, c.finite)):
        return 0.0
    rows, columns, fourths = np.zeros((4, *c.shape[:-1], 1)), np.zeros(c.shape[-1]), 0.0
    for part, reference, kept, column, *sums in blocks(
        error, c.reference, c.finite, columns, *rows
    ):
        part, signal = wide(part, kept) / size, wide(reference, kept)
        squares = np.square(part)
        column += squares.sum(0)
        fourths += np.einsum("ij,ij", squares, squares)
        for total, terms in zip(sums, (squares, part, part * signal, signal**2), strict=True):
            total += np.einsum("ij->i", terms)[:, None]
    squares, plain, along, power = rows
    whole = squares.sum()
    variances = [fourths / whole**2]
    for axis, length in enumerate(c.shape):
        if length > 1:
            others = tuple(a for a in range(error.ndim) if a != axis)
            shares = (columns if axis == error.ndim - 1 else squares.sum(others)) / whole
            variances.append(float(shares.var(ddof=1) * length))
    shared = np.square(along) / np.where(power > 0, power, 1.0) + np.square(plain) / c.shape[-1]
    variances.append(2 * float(np.square(shared / whole).sum()))
    return math.sqrt(max(variances)) / 2


def worst_of(outputs: Sequence[Figures]) -> Figures:
    def by(name: str) -> Figures:
        having = [figures for figures in outputs if getattr(figures, name) is not None]
        return max(having, key=lambda figures: getattr(figures, name), default=Figures())

    def least(name: str) -> float | None:
        values = (getattr(figures, name) for figures in outputs)
        return min((value for value in values if value is not None), default=None)

    return Figures(
        by("max_abs_error").max_abs_error,
        by("max_abs_error").max_abs_at,
        by("max_rel_error").max_rel_error,
        by("max_rel_error").max_rel_at,
        by("rms_error").rms_error,
        by("error_ratio").error_ratio,
        by("error_ratio").ratio_noise,
        least("percent_correct"),
        sum(f.nan_count or 0 for f in outputs),
        sum(f.inf_count or 0 for f in outputs),
        least("psnr"),
        least("top1_agreement"),
        by("kl_divergence").kl_divergence,
    )
