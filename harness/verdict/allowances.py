"""Says what a pass rests on, where the output is further from the reference than PyTorch's."""

import math

import numpy as np

from harness.core.expected import Bound
from harness.verdict.blocks import rms
from harness.verdict.checks import times
from harness.verdict.comparison import Comparison
from harness.verdict.limits import RMS_LIMIT


def allowance_of(c: Comparison, bound: Bound | None) -> str | None:
    name = c.expected.name
    if c.other_choices:
        why = "a near tie, a step or a duplicate index"
        return f"{c.other_choices:,} elements of {name} have another value that {why} allows"
    if not c.floating:
        moved = np.count_nonzero(c.error)
        return f"rounding can move {moved:,} integers of {name} as far" if moved else None
    error, own = rms(c.error, c.finite), rms(c.yardstick_error, c.finite)
    total = c.total.each(lambda sums: math.sqrt(sums / max(float(c.total.elements), 1)))
    if error <= RMS_LIMIT * (own if own and not c.expected.stand_in else float(total.rounding)):
        return None
    if bound:
        return f"the case's own bound ({bound})"
    if c.unstable.any() and total.error <= RMS_LIMIT * max(total.yardstick, total.rounding):
        return f"the large errors of {name} are in elements too uncertain to judge"
    if c.expected.stand_in:
        return "the stated tolerance, since there is no program to measure rounding errors on"
    if total.spread > 2 * max(total.yardstick, total.rounding):
        why = c.expected.allowance or "correct code may round at other places than PyTorch does"
        return f"{why}, which costs {times(error / own)} PyTorch's error" if own else why
    return f"PyTorch's own error in {name} is smaller than its roundings usually make it"
