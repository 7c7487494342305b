"""Computes each element's tolerance. docs/verdict.md has the reasons."""

import math
from functools import cached_property

import numpy as np

from harness.core.expected import Array, Bound
from harness.core.number_types import BY_NAME
from harness.verdict.blocks import blocks, elementwise
from harness.verdict.comparison import RMS_ULPS, Comparison, Sums

RMS_LIMIT = 4.0
ELEMENT_ULPS = 7.0
ELEMENT_LIMIT = 8.0
ELEMENT_SPREADS = 6.0
TAIL_MARGIN = 1.15
ROW_SIGMAS = 3.0
# An output whose spread is within this many of its own roundings has inherited little error.
FEW_ROUNDINGS = 1.6
# An element always borrows from those whose expected error is up to this many octaves larger.
_LEAST_OCTAVES = 3
# Less than this says too little of how far a row, or the rest of the output, is off.
_SHORTEST_ROW, _FEWEST_ROWS = 8, 3
_LEVELS = 2200  # the exponents of float64
_ROWS_AT_ONCE = 1024  # each takes a table of its octaves


def allowed_errors(c: Comparison, bound: Bound | None, *, if_exceeded: bool = False) -> Array:
    """With `if_exceeded`, a row whose errors are well within their limits may get lower ones."""
    if bound:
        limits = elementwise(
            lambda reference: bound.atol + bound.rtol * np.abs(reference, dtype=np.float64),
            c.error_type,
            c.reference,
        )
    elif not c.floating:  # an integer may move as far as rounding the floats behind it can move it
        limits = np.maximum(c.spread, np.abs(c.yardstick_error))
        limits[c.has_choice & ~c.after_tie] = 0
    elif BY_NAME[c.dtype.name].is_quantised:  # likewise. With no trials, any value may be at a step
        reach = c.spread if c.expected.trials else elementwise(c.ulp, c.error_type, c.reference)
        limits = np.maximum(reach, np.abs(c.yardstick_error))
    else:
        limits = _Limits(c, if_exceeded).of_every_element()
    limits[c.exact] = 0
    return limits


class _Limits:
    """An element's spread comes from few trials, so it borrows from its *peers*: the elements whose
    expected error is not so much larger than its own that chance cannot explain the difference.
    """

    def __init__(self, c: Comparison, if_exceeded: bool) -> None:
        self._c, self._if_exceeded = c, if_exceeded
        count = max(float(c.total.elements), 2)
        # The largest of n errors is about sqrt(2 ln n) times their RMS.
        self._tail = TAIL_MARGIN * math.sqrt(2 * math.log(count))
        # Student's t: the error that one output in 10,000 has somewhere, in estimated spreads.
        rare = (2e5 * count) ** (1 / (c.expected.trials + 1)) if c.expected.trials else 1
        self._octaves = max(_LEAST_OCTAVES, math.ceil(math.log2(rare / ELEMENT_SPREADS)))

    def of_every_element(self) -> Array:
        c = self._c
        # A row that is exact in PyTorch (causal attention's first) is exact in any correct kernel.
        passes_through = (c.rows.yardstick == 0) & (c.total.yardstick > 0)
        limits: Array = np.empty(c.shape, c.error_type)
        for limit, through, *parts in blocks(limits, passes_through, *c.parts):
            _, error, own, spread, reference = parts
            doubt, least = np.maximum(spread, np.abs(own)), ELEMENT_ULPS * c.ulp(reference)
            limit[...] = np.maximum(max(ELEMENT_SPREADS, self._tail) * doubt, least)
            wanted = np.flatnonzero((np.abs(error) > limit).any(1) | (not self._if_exceeded))
            through = np.broadcast_to(through, (len(limit), 1))
            for start in range(0, len(wanted), _ROWS_AT_ONCE):
                rows = wanted[start : start + _ROWS_AT_ONCE]
                times, borrowed = self._from_peers([part[rows] for part in parts], through[rows])
                limit[rows] = np.maximum(np.maximum(times * doubt[rows], borrowed), least[rows])
        return limits

    def _from_peers(self, parts: list[Array], passes_through: Array) -> tuple[Array, Array]:
        """Returns, for each element, how many spreads it may be off, and its least limit."""
        level = self._levels(parts)
        used = np.flatnonzero(np.bincount(level.ravel()))
        place = np.searchsorted(used, level) + len(used) * np.arange(len(level))[:, None]
        last_peer = np.searchsorted(used, used + self._octaves, "right") - 1
        size = len(level) * len(used)
        terms = self._c.terms(*parts)
        row = Sums(*(np.bincount(place.ravel(), term.ravel(), size) for term in terms))
        row = row.each(lambda s: s.reshape(len(level), -1).cumsum(1)[:, last_peer].ravel()[place])
        total = self._up_to_level.each(lambda sums: sums[level + self._octaves])

        count = np.maximum(row.elements, 1)
        excess = self._row_excess(_without(terms, row), _without(terms, total))
        times = np.maximum(ELEMENT_SPREADS, self._tail * excess)
        # A mean, since a row's few large elements say nothing of the rest.
        typical = np.maximum(row.spread_size, row.rounding_size) * ~passes_through / count
        own = np.sqrt(row.yardstick / count)
        return times, np.maximum(ELEMENT_LIMIT * own, times * np.maximum(own, typical))

    def _levels(self, parts: list[Array]) -> Array:
        """Returns the octave of each element's expected error, as an index."""
        *_, own, spread, reference = parts
        expected = np.maximum(np.maximum(spread, np.abs(own)), RMS_ULPS * self._c.ulp(reference))
        level: Array = np.frexp(expected)[1] + (_LEVELS // 2 - 20)
        return level

    @cached_property
    def _up_to_level(self) -> Sums:
        totals = np.zeros((len(Sums._fields), _LEVELS))
        for parts in blocks(*self._c.parts):
            level = self._levels(parts).ravel()
            totals += [np.bincount(level, t.ravel(), _LEVELS) for t in self._c.terms(*parts)]
        return Sums(*totals.cumsum(1))

    def _row_excess(self, row: Sums, total: Sums) -> Array:
        """Returns each row's error relative to PyTorch's, capped at what correct code could have.

        In attention one rounding can shift a whole row, so rows vary widely by chance, and
        PyTorch's own rows show how widely. A matmul rounds only once or twice, so it gets no
        allowance, and a chain of single roundings gets one only while it errs much as PyTorch does.
        """
        c = self._c
        rounds_inside = c.expected.fused or not BY_NAME[c.dtype.name].is_narrow
        inherits = total.spread > FEW_ROUNDINGS**2 * total.rounding
        overall = _ratio(total.error, total.own)
        # Where there are other rows to go by, a wrong row must not excuse itself.
        others = _ratio(total.error - row.error, total.own - row.own)
        has_others = total.elements >= _FEWEST_ROWS * row.elements
        overall = np.where(has_others, np.minimum(overall, others), overall)
        # Estimated from the mean magnitude, which one wrong element barely changes.
        seen = row.error_size * math.sqrt(math.pi / 2)
        own = np.sqrt(row.own * row.elements)
        most = overall**2 * math.exp(ROW_SIGMAS * self._sigma_of_rows)
        excess = np.clip(seen / np.where(own > 0, own, 1.0), overall, most)
        is_sound = overall <= (RMS_LIMIT if rounds_inside else RMS_LIMIT / 2)
        is_measured = row.elements >= _SHORTEST_ROW
        return np.where(is_sound & is_measured & (inherits | rounds_inside), excess, 1.0)

    @cached_property
    def _sigma_of_rows(self) -> float:
        rows = self._c.rows
        both = (rows.yardstick > 0) & (rows.spread > 0)
        ratios = np.log(rows.yardstick[both] / rows.spread[both])
        return min(float(ratios.std()) / 2, 0.3) if both.any() else 0.0


def _ratio(error: Array, own: Array) -> Array:
    """Returns the ratio of two RMS errors from their sums of squares, and at least 1."""
    ratio: Array = np.sqrt((error / np.where(own > 0, own, 1.0)).clip(min=1))
    return ratio


def _without(element: Sums, sums: Sums) -> Sums:
    """Puts the error to expect of an element in place of its own, which must not excuse itself."""
    error = np.minimum(element.error, element.own)
    return sums._replace(
        error=np.maximum(sums.error - element.error, 0) + error,
        error_size=sums.error_size - element.error_size + np.sqrt(error),
    )
