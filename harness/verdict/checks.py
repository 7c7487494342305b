"""The checks on one output. docs/verdict.md explains each, and how its limits were chosen."""

import math
from dataclasses import dataclass

import numpy as np

from harness.core.bundle import TensorType
from harness.core.expected import Array, Bound, Expected
from harness.core.number_types import BY_NAME
from harness.verdict.blocks import blocks, elementwise
from harness.verdict.comparison import Comparison, Sums
from harness.verdict.limits import RMS_LIMIT, allowed_errors

REGION_LIMIT = 6.0
# Wider, since the error of an element that is small by cancelling is known only roughly.
MAGNITUDE_LIMIT = 16.0
_FEWEST_IN_OCTAVE, _OCTAVES = 16, 2200
# Small samples are noisier, so the RMS and region limits grow by these over sqrt(count).
RMS_SMALL_SAMPLE, REGION_SMALL_SAMPLE = 8.0, 28.0
_LARGE = {"trillion": 1e12, "billion": 1e9, "million": 1e6}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Finding:
    check: str
    words: tuple[str, ...]  # the message, cut where the count of wrong elements goes
    wrong: Array | None = None  # the elements at fault, where the check can point at them

    @property
    def message(self) -> str:
        wrong = np.zeros(0) if self.wrong is None else self.wrong
        return self.counting(np.count_nonzero(wrong), wrong.size)

    def counting(self, wrong: int | np.intp, size: int) -> str:
        return f"{wrong:,} of {size:,} elements".join(self.words)


def structure(actual: Array, expected: Expected) -> Finding | None:
    got, wanted = TensorType.of(actual), TensorType.of(expected.yardstick)
    if got == wanted:
        return None
    what = "shape" if got.shape != wanted.shape else "type"
    return Finding("structure", (f"{expected.name} has the wrong {what}: {got}, not {wanted}",))


def finiteness(c: Comparison) -> Finding | None:
    if c.finite.all():
        return None
    wrong = ~c.finite & _differs(c.actual, c.reference) & _differs(c.actual, c.yardstick)
    if not wrong.any():
        return None
    first = np.argmax(wrong)
    got, wanted = float(c.actual.flat[first]), c.reference.flat[first]
    kind = "NaN" if np.isnan(got) else "infinity" if np.isinf(got) else "a finite value"
    words = f"{kind} in ", f", first {c.place(first)} (should be {wanted:.4g})"
    return Finding("finiteness", words, wrong)


def exactness(c: Comparison) -> Finding | None:
    """Checks that copied data, and integers that depend on no float, match exactly."""
    if not c.exact.any():
        return None
    wrong = c.exact & _differs(c.actual, c.reference)
    if not wrong.any():
        return None
    first = np.argmax(wrong)
    words = "", f" must be exact but differ: {c.place(first)} is {_is_not(c, first, 8)}"
    return Finding("exactness", words, wrong)


def rounded_integers(c: Comparison) -> Finding | None:
    reach = allowed_errors(c, None)
    # Above 2**53 a difference can vanish in float64, so that inequality is tested apart.
    wrong = np.where(reach > 0, np.abs(c.error) > reach, c.actual != c.reference) & ~c.exact
    return _beyond(c, "integers", wrong, "rounding can explain")


def repeats(c: Comparison) -> Finding | None:
    """Checks that no score takes two places of a sort or a top-k, even among ties."""
    e = c.expected
    if e.choice_ranks is None or e.choice_indices is None:
        return None
    fits = (c.actual.reshape(-1)[e.choice_indices] == e.choice_values) & (e.choice_ranks[:, 0] >= 0)
    taken = np.unique(np.column_stack([e.choice_indices, e.choice_ranks])[fits], axis=0)
    # Arithmetic on an index can give several scores the same value, and then it names none.
    taken = taken[_occurrences(taken[:, 0]) == 1]
    taken = taken[c.spread.flat[taken[:, 0]] == 0]
    pairs, pair_of = np.unique(taken[:, 1:], axis=0, return_inverse=True)
    repeated = taken[(_occurrences(pairs[:, 1]) > 1)[pair_of.reshape(-1)], 0]
    if not len(repeated):
        return None
    wrong = np.zeros(c.shape, np.bool_)
    wrong.reshape(-1)[repeated] = True
    first = f"{c.place(repeated[0])} is {c.actual.flat[repeated[0]]}"
    return Finding("repeats", ("", f" repeat another place's index: {first}"), wrong)


def _occurrences(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    occurrences: Array = counts[inverse]
    return occurrences


def own_bound(c: Comparison, bound: Bound) -> Finding | None:
    return _beyond(c, "bound", _over_their_limits(c, bound), "the case's own bound")


def rms_error(c: Comparison) -> Finding | None:
    if c.ratio <= _rms_limit(c):
        return None
    error, own = c.rms_errors
    size = f"{times(error / own)} {c.own_error_name}" if own else "beyond rounding"
    return Finding("rms", (f"RMS error of {c.expected.name} is {size}",))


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
    limits = allowed_errors(c, bound, if_exceeded=True)
    return elementwise(lambda e, limit: np.abs(e) > limit, np.bool_, c.error, limits) & ~c.exact


def regions(c: Comparison) -> Finding | None:
    """Checks the RMS error of each slice along each axis against that slice's expected error."""
    overall = c.ratio if c.ratio <= RMS_LIMIT else 1.0
    worst: tuple[float, int, int, Array] | None = None
    for axis in c.sliced_axes:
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
    where = f"index {c.position(axis, index)} of axis {axis} of {c.expected.name}"
    message = f"RMS error at {where} is {times(ratio)} what rounding explains"
    is_off = elementwise(lambda e, r: np.abs(e) > c.ulp(r), np.bool_, c.error, c.reference)
    return Finding("regions", (message,), failing & is_off & ~c.exact)


def magnitudes(c: Comparison) -> Finding | None:
    """Checks the RMS error of the elements in each octave, which larger ones would outweigh."""

    def octave_of(reference: Array) -> Array:
        octave: Array = np.frexp(c.ulp(reference))[1] + _OCTAVES // 2
        return octave

    totals = np.zeros((len(Sums._fields), _OCTAVES))
    for parts in blocks(*c.parts):
        octave = octave_of(parts[-1]).ravel()
        terms = c.terms(*parts)[:5]
        totals[:5] += [np.bincount(octave, term.ravel(), _OCTAVES) for term in terms]
    sums = Sums(*totals)
    ratios = np.sqrt(sums.error / np.where(sums.own > 0, sums.own, 1.0))
    limit = max(MAGNITUDE_LIMIT, 6 * c.ratio)
    ratios[
        (sums.elements < _FEWEST_IN_OCTAVE) | (ratios <= limit * (1 + 4 / sums.elements**0.5))
    ] = 0
    if not ratios.any():
        return None

    def is_wrong(error: Array, reference: Array) -> Array:
        wrong: Array = (ratios[octave_of(reference)] > 0) & (np.abs(error) > c.ulp(reference))
        return wrong

    wrong = elementwise(is_wrong, np.bool_, c.error, c.reference) & c.measured
    worst = int(np.argmax(sums.error * (ratios > 0)))
    size = 2.0 ** (worst - _OCTAVES // 2) / BY_NAME[c.dtype.name].eps
    where = f"the elements of {c.expected.name} just below {size:.3g}"
    message = f"RMS error of {where} is {times(ratios[worst])} what rounding explains"
    return Finding("magnitudes", (message,), wrong)


def times(ratio: float) -> str:
    """Returns e.g. "2.1×", "3,579×" or "3 million×"."""
    if not 1e6 <= ratio < math.inf:
        return f"{ratio:.1f}×" if ratio < 10 else f"{ratio:,.0f}×"
    rounded = float(f"{min(ratio, 1e308):.0e}")
    if rounded >= 1e15:
        return f"about 10{str(round(math.log10(ratio))).translate(_SUPERSCRIPTS)}×"
    name = next(name for name, unit in _LARGE.items() if rounded >= unit)
    return f"{rounded / _LARGE[name]:g} {name}×"


def _beyond(c: Comparison, check: str, wrong: Array, limit: str) -> Finding | None:
    if not wrong.any():
        return None
    worst = np.argmax(elementwise(lambda e, w: np.abs(e) * w, c.error_type, c.error, wrong))
    words = "", f" off by more than {limit}: {c.place(worst)} is {_is_not(c, worst, 5)}"
    return Finding(check, words, wrong)


def _is_not(c: Comparison, index: np.intp, digits: int) -> str:
    return "{}, not {}".format(*told_apart(c, index, digits))


def told_apart(c: Comparison, index: int | np.intp, digits: int) -> tuple[str, str]:
    """Returns an element and its reference, with as many more digits as show their difference."""
    got, wanted = c.actual.flat[index].item(), c.reference.flat[index].item()
    if not c.floating:
        return str(int(got)), str(int(wanted))
    texts = [(f"{got:.{n}g}", f"{wanted:.{n}g}") for n in range(digits, 18)]
    return next((pair for pair in texts if pair[0] != pair[1]), texts[0])


def _differs(a: Array, b: Array) -> Array:
    differs: Array = (a != b) & ~(np.isnan(a) & np.isnan(b))
    return differs
