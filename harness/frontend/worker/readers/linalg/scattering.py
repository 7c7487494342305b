"""The operations of `iree_linalg_ext` that read or write at computed places, and its scan."""

from collections.abc import Sequence
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.accumulation import in_sequence
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg import spaces
from harness.frontend.worker.readers.linalg.control_flow import limited
from harness.frontend.worker.readers.linalg.nests import definitions_in, yielded_by
from harness.frontend.worker.readers.linalg.undefined import only_where, refuse
from harness.frontend.worker.readers.linalg.values import (
    as_tensor,
    bits_of,
    number,
    numbers,
    untracked,
)


def _places(op: ir.Operation, indices: Tensor, part: Tensor, whole: Tensor) -> list[Tensor]:
    """Returns where in `whole` each element of `part`, a batch of slices, lies."""
    dims = numbers(op, "dimension_map")
    if indices.dim() == part.dim() - (whole.dim() - len(dims)) and len(dims) == 1:
        indices = indices.unsqueeze(-1)
    within = spaces.positions_in(part.shape)[indices.dim() - 1 :]
    places: list[Any] = [None] * (whole.dim() - len(within)) + within
    for start, dim in zip(indices.long().unbind(-1), dims, strict=True):
        start = _over_slices(start, part)
        places[dim] = start if places[dim] is None else start + places[dim]
    return places


def _over_slices(batch: Tensor, part: Tensor) -> Tensor:
    return batch.reshape([*batch.shape, *[1] * (part.dim() - batch.dim())])


def _gather(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    source, indices, *masks, target = operands
    places = _places(op, indices, target, source)
    if not masks:
        return [spaces.elements_at(source, places).expand(target.shape)]
    with only_where(mask := _over_slices(masks[0].bool(), target)):
        return [torch.where(mask, spaces.elements_at(source, places), target)]


def _only(mask: Tensor, values: Tensor, places: Sequence[Any]) -> list[Tensor]:
    """Returns the values and then their places, flat, where the mask holds."""
    kept = mask.expand(values.shape)
    return [as_tensor(each).expand(values.shape)[kept] for each in (values, *places)]


def _scatter(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    values, indices, *masks, target = operands
    places, block = _places(op, indices, values, target), op.regions[0].blocks[0]
    if masks:
        values, *places = _only(_over_slices(masks[0].bool(), values), values, places)
    refuse(lambda: spaces.outside(target, places), spaces.OUTSIDE)
    if yielded_by(block) == [block.arguments[0]]:
        return [target.index_put(places, values)]
    with untracked():
        turns = _turns(spaces.flat_places(target, places).expand(values.shape))
        count = int(turns.max()) + 1 if turns.numel() else 0
    if op.attributes["unique_indices"].value:
        refuse(lambda: turns > 0, "it promises unique indices, and some are repeated")
    if _adds(block):
        with in_sequence(count):
            return [target.index_put(places, values, accumulate=True)]
    for turn in limited(range(count)):
        own, *where = _only(turns == turn, values, places)
        (combined,) = frame.run(op.regions[0], [own, spaces.elements_at(target, where)])
        target = target.index_put(where, combined)
    return [target]


def _turns(places: Tensor) -> Tensor:
    """Returns, for each write, how many earlier ones go to the same place."""
    ordered, order = places.reshape(-1).sort(stable=True)
    earlier = torch.arange(len(ordered)) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(order).scatter_(0, order, earlier).reshape(places.shape)


def _adds(block: ir.Block) -> bool:
    (result,) = yielded_by(block)
    op = definitions_in(block).get(result)
    if op is None or op.name not in ("arith.addf", "arith.addi"):
        return False
    return set(op.operands) == set(block.arguments) and bits_of(result.type) in (8, 16, 32, 64)


def _map_store(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    source, target = operands
    *places, mask = frame.run(op.regions[0], spaces.positions_in(source.shape))
    values, *places = _only(mask, source, places)
    refuse(lambda: spaces.outside(target, places), spaces.OUTSIDE)
    return [target.index_put(places, values)]


def _map_load(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    source, target = operands
    *places, padding = map(as_tensor, frame.run(op.regions[0], spaces.positions_in(target.shape)))
    found = spaces.nearest_elements(source, places)
    return [torch.where(spaces.outside(source, places), padding, found).expand(target.shape)]


def _scan(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    (terms, _, start), dim = operands, number(op, "dimension")
    if not (count := terms.shape[dim]):
        return operands[1:]
    if not op.attributes["inclusive"].value:
        terms = torch.cat([start.unsqueeze(dim), terms.narrow(dim, 0, count - 1)], dim)
    if _adds(op.regions[0].blocks[0]):
        with in_sequence(count):
            totals = terms.cumsum(dim, dtype=terms.dtype)
    else:
        first, *rest = terms.split(1, dim)
        parts = [first]
        for term in limited(rest):
            parts.append(frame.run(op.regions[0], [parts[-1], term])[0].expand(term.shape))
        totals = torch.cat(parts, dim)
    return [totals, totals.select(dim, -1) if count > 1 else start]


HANDLERS: dict[str, Handler] = {
    "iree_linalg_ext.gather": _gather,
    "iree_linalg_ext.map_load": _map_load,
    "iree_linalg_ext.map_store": _map_store,
    "iree_linalg_ext.scan": _scan,
    "iree_linalg_ext.scatter": _scatter,
}
