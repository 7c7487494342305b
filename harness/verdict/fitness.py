"""Checks that PyTorch's result is accurate enough to judge by. If not, a cell is `inconclusive`."""

import numpy as np

from harness.core.number_types import mlir_name
from harness.verdict.blocks import elementwise, rms
from harness.verdict.checks import Finding
from harness.verdict.comparison import NOISE_ROUNDINGS, NOISE_SHARE, RMS_ULPS, Comparison

# The share of elements that may be too unstable to judge, such as those near a discontinuity.
_MAX_UNSTABLE_SHARE = 0.1


def unsound_reference(c: Comparison) -> str | None:
    """Reports an infinity or NaN in the reference, unless the case itself supplies them."""
    if c.finite.all():
        return None
    computed = ~c.exact
    nan = not c.expected.given_nan and (np.isnan(c.reference) & computed).any()
    inf = not c.expected.given_inf and (np.isinf(c.reference) & computed).any()
    if nan or inf or not (c.exact.any() or np.isfinite(c.reference).any()):
        kind = "NaN" if np.isnan(c.reference).any() else "infinity"
        which = "reference" if c.expected.stand_in else "float64 reference"
        return f"the {which} itself has {kind} in {c.expected.name}"
    return None


def overflowed_yardstick(c: Comparison) -> Finding | None:
    lost = np.isfinite(c.reference) & ~np.isfinite(c.yardstick)
    words = f"{_misfit(c)}: {c.own_result_name} is not finite in ", ""
    return Finding("fitness", words, lost) if lost.any() else None


def noisy_yardstick(c: Comparison) -> str | None:
    computed = np.isfinite(c.reference) & ~c.exact
    share = np.count_nonzero(c.unstable & computed) / max(int(computed.sum()), 1)
    if share > _MAX_UNSTABLE_SHARE:
        return f"{_misfit(c)}: rounding alone upsets {share:.0%} of {c.own_result_name}"
    error = rms(c.yardstick_error, computed) if c.floating else 0.0
    if error > NOISE_SHARE / 2 * c.signal:
        ulp = rms(elementwise(c.ulp, c.error_type, c.reference), computed)
        if error > NOISE_ROUNDINGS * RMS_ULPS * ulp:
            size = f"{error:.2g} on {c.reference_rms:.2g}"
            return f"{_misfit(c)}: {c.own_error_name} RMS error is {size}"
    return None


def unverified_tie(c: Comparison) -> str | None:
    """Reports elements that a near tie can move, if they are not where any evaluation put them."""
    if not c.after_tie.any():
        return None
    unseen = c.after_tie & (np.abs(c.error) > (NOISE_SHARE * c.signals if c.floating else 0))
    if c.floating:
        unseen &= c.unstable
    if not unseen.any():
        return None
    count, first = f"{np.count_nonzero(unseen):,} elements", c.place(np.argmax(unseen))
    return f"{count} depend on a near tie, and are not as any evaluation had them: first {first}"


def _misfit(c: Comparison) -> str:
    type_name = mlir_name(c.dtype.name) if c.floating else "its type"
    return f"the program does not fit {type_name}"
