"""The checks on one output. docs/verdict.md explains each, and how its limits were chosen."""

import math
from dataclasses import dataclass

import numpy as np

from harness.values.bundle import TensorType
from harness.values.expected import Array, Bound, Expected
from harness.verdict.comparison import Comparison, rms

RMS_LIMIT = 4.0
REGION_LIMIT = 6.0
# Few errors average out less, so those limits grow by these over the root of their count.
RMS_SMALL_SAMPLE, REGION_SMALL_SAMPLE = 8.0, 28.0
ELEMENT_ULPS = 7.0
ELEMENT_LIMIT = 8.0
ELEMENT_SPREADS = 6.0
TAIL_MARGIN = 1.25
ROW_LUCK = 5.0


@dataclass(frozen=True)
class Finding:
    check: str
    message: str
    wrong: Array | None = None  # the elements at fault, where the check can point at them


def structure(actual: Array, expected: Expected) -> Finding | None:
    got, wanted = (TensorType(a.shape, a.dtype.name) for a in (actual, expected.yardstick))
    if got == wanted:
        return None
    what = "shape" if got.shape != wanted.shape else "type"
    return Finding("structure", f"{expected.name} has the wrong {what}: {got}, not {wanted}")


def finiteness(c: Comparison) -> Finding | None:
    wrong = ~c.finite & _differs(c.actual, c.reference) & _differs(c.actual, c.yardstick)
    if not wrong.any():
        return None
    first = np.argmax(wrong)
    got, wanted = c.actual.flat[first], c.reference.flat[first]
    kind = "NaN" if np.isnan(got) else "infinity" if np.isinf(got) else "a finite value"
    message = f"{kind} in {_count(wrong)}, first {c.place(first)} (should be {wanted:.4g})"
    return Finding("finiteness", message, wrong)


def exactness(c: Comparison) -> Finding | None:
    """Moved data must arrive intact, and so must integers that no float went into."""
    wrong = c.exact & _differs(c.actual, c.reference)
    if not wrong.any():
        return None
    first = np.argmax(wrong)
    values = f"{c.actual.flat[first].item():.8g}, not {c.reference.flat[first].item():.8g}"
    message = f"{_count(wrong)} must be exact but differ: {c.place(first)} is {values}"
    return Finding("exactness", message, wrong)


def rounded_integers(c: Comparison) -> Finding | None:
    reach = allowed_errors(c, None)
    # Above 2**53 a difference can vanish in float64, so that inequality is tested apart.
    wrong = np.where(reach > 0, np.abs(c.error) > reach, c.actual != c.reference) & ~c.exact
    return _beyond(c, "integers", wrong, "rounding can explain")


def own_bound(c: Comparison, bound: Bound) -> Finding | None:
    wrong = (np.abs(c.error) > allowed_errors(c, bound)) & ~c.exact
    return _beyond(c, "bound", wrong, "the case's own bound")


def rms_error(c: Comparison) -> Finding | None:
    if c.overall[0] <= _rms_limit(c):
        return None
    own = rms(c.yardstick_error, c.finite)
    size = f"{times(rms(c.error, c.finite) / own)} PyTorch's own" if own else "beyond rounding"
    return Finding("rms", f"RMS error of {c.expected.name} is {size}")


def _rms_limit(c: Comparison) -> float:
    return RMS_LIMIT + RMS_SMALL_SAMPLE / math.sqrt(max(c.overall[1], 1))


def allowed_rms(c: Comparison, bound: Bound | None) -> float:
    """Over all elements, for a comparison that is made elsewhere."""
    if bound or not c.floating or c.unsteady.any():
        return math.inf
    expected_total = c.sums_of_squares(tuple(range(len(c.shape))))[1].item()
    return _rms_limit(c) * math.sqrt(expected_total / max(c.actual.size, 1))


def allowed_errors(c: Comparison, bound: Bound | None) -> Array:
    """How far each element may be from the reference."""
    if bound:
        limits = bound.atol + bound.rtol * np.abs(c.reference, dtype=np.float64)
    elif c.floating:
        limits = np.maximum.reduce(
            [np.where(p.exact, 0, _rounding_limits(p)) for p in c.populations()]
        )
    else:  # an integer may move as far as rounding the floats behind it can move it
        limits = np.maximum(c.spread, np.abs(c.yardstick_error))
    return np.where(c.exact, 0.0, limits)


def elements(c: Comparison) -> Finding | None:
    wrong = (np.abs(c.error) > allowed_errors(c, None)) & ~c.exact
    return _beyond(c, "elements", wrong, "rounding can explain")


def _rounding_limits(c: Comparison) -> Array:
    # The largest of n errors is about sqrt(2 ln n) times their RMS.
    tail = TAIL_MARGIN * math.sqrt(2 * math.log(max(c.overall[1], 2))) * _row_excess(c)
    limits: Array = np.maximum(c.spread, np.abs(c.yardstick_error))
    limits *= np.maximum(ELEMENT_SPREADS, tail)
    np.maximum(limits, np.maximum(ELEMENT_LIMIT, tail) * c.row_error, out=limits)
    return np.maximum(limits, ELEMENT_ULPS * c.ulp, out=limits)


def _row_excess(c: Comparison) -> Array:
    """How much more error than PyTorch each row has, as far as sound code could have it.

    In attention one rounding can move a whole row, so rows differ widely by luck. PyTorch's own
    rows show how widely. In a matmul they do not differ at all, and nothing is forgiven.
    """
    if c.overall[0] > RMS_LIMIT:
        return np.ones_like(c.row_error)
    overall = max(c.overall[0], 1.0)
    own, spread = (np.square(v, dtype=np.float64).sum(-1) for v in (c.yardstick_error, c.spread))
    both = (own > 0) & (spread > 0)
    luck = float(np.log(own[both] / spread[both]).std()) / 2 if both.any() else 0.0
    # From the mean size, which one wrong element hardly moves.
    seen = np.abs(c.error).mean(-1, keepdims=True) * math.sqrt(math.pi / 2)
    most = overall**2 * math.exp(ROW_LUCK * min(luck, 0.3))
    excess: Array = np.clip(seen / np.where(c.row_error > 0, c.row_error, 1.0), overall, most)
    return excess


def regions(c: Comparison) -> Finding | None:
    """Each slice along each axis against its own scale."""
    overall = c.overall[0] if c.overall[0] <= RMS_LIMIT else 1.0
    worst: tuple[float, int, int, Array] | None = None
    for axis, size in enumerate(c.shape):
        if size in (1, c.actual.size):
            continue
        error, own, count = c.sums_of_squares(tuple(a for a in range(len(c.shape)) if a != axis))
        ratios = np.sqrt(error / np.where(own > 0, own, 1.0))
        limits = max(REGION_LIMIT, 3 * overall) + REGION_SMALL_SAMPLE / np.sqrt(count + 1)
        failing = ratios > limits
        ratios[~failing] = 0
        if failing.any() and (worst is None or ratios.max() > worst[0]):
            worst = (float(ratios.max()), axis, int(ratios.argmax()), failing)
    if worst is None:
        return None
    ratio, axis, index, failing = worst
    where = f"index {index} of axis {axis} of {c.expected.name}"
    message = f"RMS error at {where} is {times(ratio)} what rounding explains"
    return Finding("regions", message, failing & (np.abs(c.error) > c.ulp))


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 10 else f"{ratio:,.0f}×" if ratio < 1e6 else f"{ratio:.0e}×"


def _beyond(c: Comparison, check: str, wrong: Array, limit: str) -> Finding | None:
    if not wrong.any():
        return None
    worst = np.argmax(np.abs(c.error) * wrong)
    values = f"{c.actual.flat[worst].item():.5g}, not {c.reference.flat[worst].item():.5g}"
    message = f"{_count(wrong)} off by more than {limit}: {c.place(worst)} is {values}"
    return Finding(check, message, wrong)


def _differs(a: Array, b: Array) -> Array:
    differs: Array = (a != b) & ~(np.isnan(a) & np.isnan(b))
    return differs


def _count(wrong: Array) -> str:
    return f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements"
