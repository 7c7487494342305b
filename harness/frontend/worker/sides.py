"""Makes every lane take the side of each quantising step that the compiled program took.

What follows is then judged as tightly as if nothing had been quantised. The program's codes are
only a hint: a lane takes one only if rounding the operand could have led to it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.core import codes
from harness.core.expected import Array
from harness.frontend.worker import operations
from harness.frontend.worker.dtypes import BY_DTYPE, QUANTISED, dequantised
from harness.frontend.worker.lanes import REFERENCE, Lanes
from harness.frontend.worker.op_call import OpCall, is_floating
from harness.frontend.worker.rounding import magnitudes, rms
from harness.frontend.worker.survey import Survey

# As for an output: a value whose spread is over this share of the signal cannot be judged, and a
# tensor may have this share of such values.
_NOISE_SHARE, _MOST_UNCERTAIN = 0.025, 0.1
_SAMPLE = 4096  # elements, by which a step's tensor is told from the others of its size


@dataclass
class Sides:
    """`seen` has the kind and the flat codes of each step. With None, PyTorch's own are taken."""

    seen: Sequence[tuple[str, Array]] | None = None
    # An export has the eager program's steps in their layout, so codes that fit none are wrong.
    is_exported: bool = True
    _used: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, job: Mapping[str, Any]) -> "Sides | None":
        if (name := job.get("codes")) is None:
            return None
        return cls() if name == codes.AS_IN_PYTORCH else cls(*codes.read(Path(name)))

    def of_step(self, real: Tensor, low: Tensor, high: Tensor) -> Tensor | None:
        """Returns the codes that were seen for a step, found by their kind, size and values."""
        if self.seen is None:
            return real.double()
        kind, bounds = codes.kind_of(BY_DTYPE[real.dtype].name), (low.flatten(), high.flatten())

        def share_outside(index: int, places: Tensor) -> float:
            assert self.seen
            own = _in_range_of(real, torch.from_numpy(self.seen[index][1])[places])
            is_outside = (own < bounds[0][places]) | (own > bounds[1][places])
            return float(is_outside.double().mean())

        alike = [n for n, (k, a) in enumerate(self.seen) if (k, a.size) == (kind, real.numel())]
        sample = torch.linspace(0, real.numel() - 1, min(_SAMPLE, real.numel())).long()
        sample.clamp_(max=real.numel() - 1)
        best = min(alike, key=lambda n: (share_outside(n, sample), n in self._used), default=None)
        if best is None:
            return None
        if not self.is_exported and share_outside(best, (low < high).flatten()) > 0.5:
            return None
        self._used.add(best)
        return _in_range_of(real, torch.from_numpy(self.seen[best][1])).reshape(real.shape)


def _in_range_of(real: Tensor, seen: Tensor) -> Tensor:
    """IREE's integers are signless."""
    return (seen if real.is_floating_point() else seen.to(real.dtype)).double()


def settle(
    call: OpCall,
    index: int,
    values: list[Tensor],
    sides: Sides | None,
    lanes: Lanes,
    survey: Survey,
) -> Tensor | None:
    """Puts one code in each lane and in the yardstick, where they have several.

    `values` has result `index` for each lane. Returns where the side is still open, or None if the
    operation does not quantise.
    """
    real, operand = call.real[index], call.arguments.get("src", call.arguments.get("self"))
    if not (real.numel() and operations.quantises(call.op, call.arguments, real)):
        return None
    if not is_floating(operand) or real.dtype not in BY_DTYPE:
        return None
    assert isinstance(operand, Tensor)
    survey.is_quantised |= operations.marks_as_quantised(call.op, real)
    # Two of the trials were pushed as far as correct code may be off, one each way.
    every = [*values, real]
    undecided = reduce(torch.logical_or, (_differs(each, values[0]) for each in every[1:]))
    if sides is None or not undecided.any():
        return undecided
    low, high = (reduce(pick, map(Tensor.double, every)) for pick in (torch.fmin, torch.fmax))
    if (seen := sides.of_step(real, low, high)) is None:
        return undecided

    may_be_nan = reduce(torch.logical_or, (each.double().isnan() for each in every))
    chosen = torch.where(seen.isnan() & ~may_be_nan, values[0].double(), seen.clamp(low, high))
    if real.is_floating_point() and real.dtype not in QUANTISED:  # nothing between two steps
        snapped = call.repeat(call.on_lane(lanes, REFERENCE, {id(operand): chosen}))[index]
        chosen = torch.where(undecided, snapped, chosen)
    size = magnitudes(exact := lanes.get(operand, REFERENCE)).clamp(min=rms(exact))
    is_known = lanes.spread(operand) <= _NOISE_SHARE * size
    if real.dtype not in QUANTISED:
        is_known = is_known | (high - low <= 1)
    taken = undecided & is_known
    _note(call, survey, _differs(chosen.to(real.dtype), seen), _differs(chosen, real) & taken)

    rounded = chosen.to(real.dtype).double()
    for lane, value in enumerate(values):
        own = chosen if lane == REFERENCE else rounded
        values[lane] = torch.where(taken, own.to(value.dtype), value)
    own = dequantised(real)
    real.copy_(torch.where(taken, rounded.to(own.dtype), own))
    left = undecided & ~taken
    return left & (left.double().mean() > _MOST_UNCERTAIN)


def _note(call: OpCall, survey: Survey, wrong: Tensor, other: Tensor) -> None:
    survey.note(other_sides=survey.facts.other_sides + int(other.sum()))
    if wrong.any() and not survey.facts.wrong_codes:
        count = f"{int(wrong.sum()):,} of {wrong.numel():,}"
        where = survey.place(call.op)
        survey.note(wrong_codes=f"{count} codes of {where} are on neither side of their step")


def _differs(one: Tensor, other: Tensor) -> Tensor:
    one, other = one.double(), other.double()
    return (one != other) & ~(one.isnan() & other.isnan())
