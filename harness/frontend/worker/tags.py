"""Decides, for each element of a result, whether it is exact and which other values are right."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from harness.frontend.worker import operations
from harness.frontend.worker.choices import Choices
from harness.frontend.worker.lanes import (
    AFTER_TIE,
    COMPUTED,
    DUPLICATED,
    GROUP_SHIFT,
    OPEN_SIDE,
    REFERENCE,
    Lanes,
)
from harness.frontend.worker.op_call import OpCall, is_floating, only, tensors_in
from harness.frontend.worker.survey import Survey, place

_GROUPED = 1 << GROUP_SHIFT


def tags_of(
    call: OpCall, index: int, values: list[Tensor], choices: Choices, survey: Survey
) -> Tensor:
    """Returns the tags of a call's result `index`. `values` has that result for each lane."""
    op, arguments, real, lanes = call.op, call.arguments, call.real[index], choices.lanes
    moves = operations.only_moves_data(op, arguments)
    deciding = tensors_in(only(arguments, operations.SELECTORS) if moves else arguments)
    marks = _marks(deciding, lanes)
    if marks & DUPLICATED and not survey.facts.order_dependent:
        survey.note(order_dependent=place(op))

    if real is call.real[-1] and real.numel() and operations.gives_ranks(op, arguments, real):
        return choices.tie_tags(op, arguments, values[0], values[1:])
    operands = tensors_in(arguments)
    every = _marks(operands, lanes) if moves else marks
    is_cast = operations.name_of(op) == "_to_copy" and every & _GROUPED and not every & DUPLICATED
    if moves and not marks and not is_cast:
        return _moved(call, index, choices) if operands else _everywhere(0)

    bits = every & (COMPUTED | AFTER_TIE | OPEN_SIDE) | COMPUTED * (not moves and is_floating(real))
    if not every & _GROUPED:
        at_step = bits & COMPUTED and operations.is_step(op, arguments) and not is_floating(real)
        return choices.step_tags(values) | bits if at_step and real.numel() else _everywhere(bits)
    # Floats after a step are left to their spread, or every `where` would multiply the groups.
    is_wanted = not every & DUPLICATED and (every & AFTER_TIE or not is_floating(real))
    is_pointwise = operations.is_pointwise(op)
    if is_wanted and real.numel() and (is_pointwise or operations.is_lookup(op)):
        grouped = list({id(t): t for t in operands if _marks([t], lanes) & _GROUPED}.values())
        is_selector = any(grouped[0] is selector for selector in deciding)
        keeps_places = is_pointwise or (is_selector and grouped[0].shape == real.shape)
        evaluate = partial(_evaluated, call, index, lanes)
        groups = choices.follow(grouped, evaluate, values[0], keeps_places=keeps_places)
        if groups is not None:
            return groups | bits
    return _everywhere(bits | COMPUTED)


def _marks(tensors: list[Tensor], lanes: Lanes) -> int:
    """Returns the bits that any element has, and _GROUPED if any has a group."""
    marks = 0
    for tags in (lanes.tags(t) for t in tensors if t.numel() and not lanes.is_pristine(t)):
        low, high = map(int, tags.aminmax())
        marks |= _GROUPED * (high >= _GROUPED)
        for bit in (COMPUTED, DUPLICATED, AFTER_TIE, OPEN_SIDE):
            marks |= bit * bool(high & bit if low == high else (tags & bit).any())
    return marks


def _everywhere(bits: int) -> Tensor:
    return torch.tensor(bits, dtype=torch.int32)


def _evaluated(call: OpCall, index: int, lanes: Lanes, replaced: Any) -> Tensor:
    return call.repeat(call.on_lane(lanes, REFERENCE, replaced))[index]


def _moved(call: OpCall, index: int, choices: Choices) -> Tensor:
    """Moves the operands' tags as the operation moves their data."""
    lanes = choices.lanes

    def as_tags(name: str, value: Any) -> Any:
        if name in operations.SELECTORS:
            return tree_map_only(Tensor, lambda t: lanes.get(t, REFERENCE), value)
        if name in operations.FILL_VALUES and not isinstance(value, Tensor):
            return 0
        if name == "dtype":
            return torch.int32
        return tree_map_only(Tensor, lambda t: lanes.tags(t).double(), value)

    moved = operations.call(call.op, {name: as_tags(name, v) for name, v in call.arguments.items()})
    return choices.mark_duplicates(call.op, call.arguments, tensors_in(moved)[index].int())
