"""Turns an output's lanes and tags into what the verdict expects of it."""

import math

import torch
from torch import Tensor

from harness.core.expected import Array, Expected
from harness.frontend.worker.choices import MAX_CHOICES, Listed
from harness.frontend.worker.dtypes import dequantised, to_numpy
from harness.frontend.worker.lanes import (
    AFTER_TIE,
    COMPUTED,
    DUPLICATED,
    GROUP_SHIFT,
    OPEN_SIDE,
    REFERENCE,
)
from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.worker.rounding import rms

# A float whose spread is over this share of the output's RMS has been moved by a tie.
_JUMP = 0.02


def expected_of(lockstep: Lockstep, output: Tensor, name: str, before: Tensor | None) -> Expected:
    lanes, floating = lockstep.lanes, output.is_floating_point()
    reference, tags = lanes.get(output, REFERENCE), lanes.tags(output)
    values = dequantised(output)
    if floating and values.isneginf().any() and (masked := _overflowed(values, reference)).any():
        reference = reference.masked_fill(masked, -math.inf)
        lockstep.survey.note(given_inf=True)
    if lockstep.survey.is_quantised and (tags & OPEN_SIDE).any():
        lockstep.survey.note(open_sides=True)
    has_choice = (tags >> GROUP_SHIFT) > 0
    intact = (values == reference) | (values.isnan() & reference.isnan())
    exact = ((tags & COMPUTED) == 0) & (intact | (has_choice & (not floating)))
    listed = lockstep.choices.listed(tags)
    spread = after_tie = None
    if not exact.all():
        spread, tied = lanes.spread(output), (tags & AFTER_TIE) > 0
        trials = [lanes.get(output, lane) for lane in range(1, lanes.count)]
        if len(listed.elements) and trials:
            left = _spread_around_choices(listed, trials, floating).reshape(output.shape)
            spread = torch.where(has_choice & tied, left, spread)
            # The two sides of a step are not all that is right if other errors add to it.
            is_whole = (tags & (AFTER_TIE | DUPLICATED) > 0) | (left == 0)
            listed = Listed(*(part[is_whole.reshape(-1)[listed.elements]] for part in listed))
        spread = spread.float().masked_fill_(exact, 0)
        if tied.any():
            after_tie = tied & (spread > (_JUMP * rms(reference) if floating else 0))
            listed = _with_values_seen(listed, after_tie, [reference, output, *trials])
    has_ranks = not floating and bool((listed.ranks >= 0).any())
    return Expected(
        name,
        to_numpy(reference),
        to_numpy(output),
        spread=None if spread is None else to_numpy(spread),
        exact=_if_any(exact),
        choice_indices=to_numpy(listed.elements) if len(listed.elements) else None,
        choice_values=to_numpy(listed.values) if len(listed.elements) else None,
        choice_ranks=to_numpy(listed.ranks) if has_ranks else None,
        after_tie=_if_any(after_tie),
        before=to_numpy(before) if before is not None and before.shape == output.shape else None,
    )


def _spread_around_choices(listed: Listed, trials: list[Tensor], floating: bool) -> Tensor:
    """Returns the trials' distance from their nearest choice: RMS for floats, or else the most."""
    elements, group = listed.elements.unique_consecutive(return_inverse=True)
    nearest = torch.zeros(len(trials), len(elements), dtype=torch.float64)
    for row, trial in zip(nearest, trials, strict=True):
        distance = (trial.reshape(-1)[listed.elements].double() - listed.values).abs()
        row.scatter_reduce_(0, group, distance.nan_to_num(0.0), "amin", include_self=False)
    spread = torch.zeros(trials[0].numel(), dtype=torch.float64)
    spread[elements] = nearest.square().mean(0).sqrt() if floating else nearest.amax(0)
    return spread


def _with_values_seen(listed: Listed, where: Tensor, evaluations: list[Tensor]) -> Listed:
    (elements,) = where.reshape(-1).nonzero(as_tuple=True)
    evaluations = evaluations[: max(2, MAX_CHOICES // max(len(elements), 1))]
    values = torch.cat([each.reshape(-1)[elements].double() for each in evaluations])
    seen = elements.repeat(len(evaluations)), values, torch.full((len(values), 2), -1)
    return Listed(*map(torch.cat, zip(listed, seen, strict=True)))


def _if_any(mask: Tensor | None) -> Array | None:
    return to_numpy(mask) if mask is not None and mask.any() else None


def _overflowed(output: Tensor, reference: Tensor) -> Tensor:
    """Finds finfo.min masks that became -inf by adding a score, or by a cast from f32 to f16."""
    lowest = (torch.finfo(dtype).min for dtype in (output.dtype, torch.float32))
    is_mask = torch.stack([(reference / low - 1).abs() < 0.01 for low in lowest]).any(0)
    return output.isneginf() & is_mask
