"""The checks on one output. docs/verdict.md explains each, and how its limits were chosen."""

import math
from dataclasses import dataclass

import numpy as np

from harness.core.bundle import TensorType
from harness.core.expected import Array, Bound, Expected
from harness.verdict.blocks import elementwise, rms
from harness.verdict.comparison import Comparison
from harness.verdict.limits import RMS_LIMIT, allowed_errors

REGION_LIMIT = 6.0
# Small samples are noisier, so the RMS and region limits grow by these over sqrt(count).
RMS_SMALL_SAMPLE, REGION_SMALL_SAMPLE = 8.0, 28.0


@dataclass(frozen=True)
class Finding:
    check: str
    message: str
    wrong: Array | None = None  # the elements at fault, where the check can point at them


def structure(actual: Array, expected: Expected) -> Finding | None:
    got, wanted = TensorType.of(actual), TensorType.of(expected.yardstick)
    if got == wanted:
        return None
    what = "shape" if got.shape != wanted.shape else "type"
    return Finding("structure", f"{expected.name} has the wrong {what}: {got}, not {wanted}")


def finiteness(c: Comparison) -> Finding | None:
    if c.finite.all():
        return None
    wrong = ~c.finite & _differs(c.actual, c.reference) & _differs(c.actual, c.yardstick)
    if not wrong.any():
        return None
    first = np.argmax(wrong)
    got, wanted = float(c.actual.flat[first]), c.reference.flat[first]
    kind = "NaN" if np.isnan(got) else "infinity" if np.isinf(got) else "a finite value"
    message = f"{kind} in {_count(wrong)}, first {c.place(first)} (should be {wanted:.4g})"
    return Finding("finiteness", message, wrong)


def exactness(c: Comparison) -> Finding | None:
    """Checks that copied data, and integers that depend on no float, match exactly."""
    if not c.exact.any():
        return None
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
    return _beyond(c, "bound", _over_their_limits(c, bound), "the case's own bound")


def rms_error(c: Comparison) -> Finding | None:
    if c.ratio <= _rms_limit(c):
        return None
    own = rms(c.yardstick_error, c.finite)
    size = f"{times(rms(c.error, c.finite) / own)} {c.own_error_name}" if own else "beyond rounding"
    return Finding("rms", f"RMS error of {c.expected.name} is {size}")


def _rms_limit(c: Comparison) -> float:
    return RMS_LIMIT + RMS_SMALL_SAMPLE / math.sqrt(max(float(c.total.elements), 1))


def allowed_rms(c: Comparison, bound: Bound | None) -> float:
    """Returns the limit on RMS error over all elements, for checks outside the harness."""
    if bound or not c.floating or c.unstable.any():
        return math.inf
    return _rms_limit(c) * math.sqrt(float(c.total.own) / max(c.actual.size, 1))


def elements(c: Comparison) -> Finding | None:
    return _beyond(c, "elements", _over_their_limits(c, None), "rounding can explain")


def _over_their_limits(c: Comparison, bound: Bound | None) -> Array:
    limits = allowed_errors(c, bound)
    return elementwise(lambda e, limit: np.abs(e) > limit, np.bool_, c.error, limits) & ~c.exact


def regions(c: Comparison) -> Finding | None:
    """Checks the RMS error of each slice along each axis against that slice's expected error."""
    overall = c.ratio if c.ratio <= RMS_LIMIT else 1.0
    worst: tuple[float, int, int, Array] | None = None
    for axis, size in enumerate(c.shape):
        if size in (1, c.actual.size):
            continue
        sums = c.slices(axis)
        ratios = np.sqrt(sums.error / np.where(sums.own > 0, sums.own, 1.0))
        limits = max(REGION_LIMIT, 3 * overall) + REGION_SMALL_SAMPLE / np.sqrt(sums.elements + 1)
        failing = ratios > limits
        ratios[~failing] = 0
        if failing.any() and (worst is None or ratios.max() > worst[0]):
            worst = (float(ratios.max()), axis, int(ratios.argmax()), failing)
    if worst is None:
        return None
    ratio, axis, index, failing = worst
    where = f"index {index} of axis {axis} of {c.expected.name}"
    message = f"RMS error at {where} is {times(ratio)} what rounding explains"
    is_off = elementwise(lambda e, r: np.abs(e) > c.ulp(r), np.bool_, c.error, c.reference)
    return Finding("regions", message, failing & is_off & ~c.exact)


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 10 else f"{ratio:,.0f}×" if ratio < 1e6 else f"{ratio:.0e}×"


def _beyond(c: Comparison, check: str, wrong: Array, limit: str) -> Finding | None:
    if not wrong.any():
        return None
    worst = np.argmax(elementwise(lambda e, w: np.abs(e) * w, c.error_type, c.error, wrong))
    values = f"{c.actual.flat[worst].item():.5g}, not {c.reference.flat[worst].item():.5g}"
    message = f"{_count(wrong)} off by more than {limit}: {c.place(worst)} is {values}"
    return Finding(check, message, wrong)


def _differs(a: Array, b: Array) -> Array:
    differs: Array = (a != b) & ~(np.isnan(a) & np.isnan(b))
    return differs


def _count(wrong: Array) -> str:
    return f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements"
