"""Computes each element's tolerance. docs/verdict.md has the reasons."""

import math
from functools import reduce

import numpy as np

from harness.core.expected import Array, Bound
from harness.core.number_types import BY_NAME
from harness.verdict.blocks import elementwise
from harness.verdict.comparison import Comparison

RMS_LIMIT = 4.0
ELEMENT_ULPS = 7.0
ELEMENT_LIMIT = 8.0
ELEMENT_SPREADS = 6.0
TAIL_MARGIN = 1.15
ROW_SIGMAS = 3.0
# An output whose spread is within this many of its own roundings has inherited little error.
FEW_ROUNDINGS = 1.6


def allowed_errors(c: Comparison, bound: Bound | None) -> Array:
    if bound:
        limits = elementwise(
            lambda reference: bound.atol + bound.rtol * np.abs(reference, dtype=np.float64),
            c.error_type,
            c.reference,
        )
    elif not c.floating:  # an integer may move as far as rounding the floats behind it can move it
        limits = np.maximum(c.spread, np.abs(c.yardstick_error))
    elif len(parts := c.split_by_mask()) > 1:
        limits = reduce(np.maximum, (allowed_errors(part, None) for part in parts))
    else:
        limits = _rounding_limits(c)
    limits[c.exact] = 0
    return limits


def _rounding_limits(c: Comparison) -> Array:
    rows, count = c.rows, np.maximum(c.rows.elements, 1)
    # The largest of n errors is about sqrt(2 ln n) times their RMS.
    tail = TAIL_MARGIN * math.sqrt(2 * math.log(max(float(c.total.elements), 2)))
    spreads = np.maximum(ELEMENT_SPREADS, tail * _row_excess(c))
    # A row that is exact in PyTorch (causal attention's first) is exact in any correct kernel.
    passes_through = (rows.yardstick == 0) & (c.total.yardstick > 0)
    # A mean, since a row's few large elements have their own limits and say nothing of the rest.
    typical = np.maximum(rows.spread_size, rows.rounding_size) * ~passes_through / count
    own = np.sqrt(rows.yardstick / count)
    in_row = np.maximum(ELEMENT_LIMIT * own, spreads * np.maximum(own, typical))

    def limit(error: Array, spread: Array, reference: Array, times: Array, least: Array) -> Array:
        limits: Array = np.maximum(times * np.maximum(spread, np.abs(error)), least)
        return np.maximum(limits, ELEMENT_ULPS * c.ulp(reference), out=limits)

    operands = c.yardstick_error, c.spread, c.reference, spreads, in_row
    return elementwise(limit, c.error_type, *operands)


def _row_excess(c: Comparison) -> Array:
    """Returns each row's error relative to PyTorch's, capped at what correct code could have.

    In attention one rounding can shift a whole row, so rows vary widely by chance, and PyTorch's
    own rows show how widely. A matmul rounds only once or twice, so it gets no allowance.
    """
    rows, total = c.rows, c.total
    rounds_inside = c.expected.fused or not BY_NAME[c.dtype.name].is_narrow
    inherits = total.spread > FEW_ROUNDINGS**2 * total.rounding
    if c.ratio > RMS_LIMIT or not (rounds_inside or inherits):
        return np.ones_like(rows.error)
    overall = max(c.ratio, 1.0)
    both = (rows.yardstick > 0) & (rows.spread > 0)
    sigma = float(np.log(rows.yardstick[both] / rows.spread[both]).std()) / 2 if both.any() else 0.0
    # Estimated from the mean magnitude, which one wrong element barely changes.
    seen = rows.error_size / np.maximum(rows.elements, 1) * math.sqrt(math.pi / 2)
    most = overall**2 * math.exp(ROW_SIGMAS * min(sigma, 0.3))
    excess: Array = np.clip(seen / np.where(c.row_error > 0, c.row_error, 1.0), overall, most)
    return excess
