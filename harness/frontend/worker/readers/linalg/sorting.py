"""The operations of `iree_linalg_ext` that order elements by a comparator."""

from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Undefined, Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg.orders import sort_keys
from harness.frontend.worker.readers.linalg.spaces import positions_in
from harness.frontend.worker.readers.linalg.values import groups_of, has_any, number

MAX_COMPARISONS = 2**24  # for a comparator that is not simply `<` or `>`


def _order(op: ir.Operation, keys: list[Tensor], frame: Frame, *, stable: bool) -> Tensor:
    """Returns the indices that put the elements in the comparator's order."""
    dim, found = number(op, "dimension"), sort_keys(op.regions[0].blocks[0], frame)
    if found and not any(has_any(keys[n].isnan) for n, _ in found):
        order, stable = None, stable or len(found) > 1
        for n, descending in reversed(found):
            key = keys[n] if order is None else keys[n].gather(dim, order)
            if order is None and n != found[0][0] and _is_sorted(key, dim, descending):
                continue  # the positions, which only break ties
            moves = key.sort(dim=dim, descending=descending, stable=stable).indices
            order = moves if order is None else order.gather(dim, moves)
        assert order is not None
        return order
    if keys[0].numel() * keys[0].shape[dim] > MAX_COMPARISONS:
        raise Unreadable(f"its comparator needs over {MAX_COMPARISONS:,} comparisons")
    rows = [key.movedim(dim, -1) for key in keys]
    pairs = [each for row in rows for each in (row[..., :, None], row[..., None, :])]
    goes_first = frame.run(op.regions[0], pairs)[0].expand(*rows[0].shape, rows[0].shape[-1])
    ranks = (goes_first & ~goes_first.mT).sum(-2).movedim(-1, dim)
    if has_any(lambda: _is_no_order(goes_first)):
        raise Undefined("its comparator puts these values in no order, as happens with NaN")
    return torch.as_tensor(ranks.sort(dim=dim, stable=stable).indices)


def _is_sorted(key: Tensor, dim: int, descending: bool) -> bool:
    earlier, later = key.movedim(dim, 0)[:-1], key.movedim(dim, 0)[1:]
    return not has_any(lambda: earlier < later if descending else earlier > later)


def _is_no_order(goes_first: Tensor) -> Tensor:
    """Marks the pairs that counting the elements before each puts in another order."""
    precedes = goes_first & ~goes_first.mT
    ranks = precedes.sum(-2)
    return torch.as_tensor(precedes != (ranks[..., :, None] < ranks[..., None, :]))


def _sort(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    tensors = operands[: len(op.results)]  # older releases have no inputs, and sort the outputs
    stable = "is_stable" in op.attributes and getattr(op.attributes["is_stable"], "value", True)
    order = _order(op, tensors, frame, stable=bool(stable))
    return [tensor.gather(number(op, "dimension"), order) for tensor in tensors]


def _first(op: ir.Operation, candidates: list[Tensor], count: int, frame: Frame) -> list[Any]:
    """Returns the scores that come first in the comparator's order, and their labels."""
    dim = number(op, "dimension")
    order = _order(op, candidates[:1], frame, stable=op.name != "iree_linalg_ext.topk_v2")
    return [each.gather(dim, order.narrow(dim, 0, count)) for each in candidates]


def _labels(op: ir.Operation, given: list[Tensor], scores: Tensor, like: Tensor) -> Tensor:
    own = given[0] if given else positions_in(scores.shape)[number(op, "dimension")]
    return own.to(like.dtype).expand(scores.shape)


def _topk(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    """What the outputs hold at the start competes too."""
    (scores, *labels), held, dim = operands[:-2], operands[-2:], number(op, "dimension")
    new = scores, _labels(op, labels, scores, held[1])
    candidates = [torch.cat(pair, dim) for pair in zip(held, new, strict=True)]
    return _first(op, candidates, held[0].shape[dim], frame)


def _topk_v2(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    (scores,), labels, (target,), wanted = groups_of(op, operands)
    if "is_sorted" not in op.attributes:
        raise Unreadable("it leaves the order of its results open")
    candidates = [scores, *(_labels(op, labels, scores, like) for like in wanted)]
    return _first(op, candidates, target.shape[number(op, "dimension")], frame)


def _arg_compare(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    (scores,), labels, (best,), (label,), base = groups_of(op, operands)
    dim, block = number(op, "dimension"), op.regions[0].blocks[0]
    new = scores, _labels(op, labels, scores, label) + (base[0] if base else 0)
    pairs = zip((best.unsqueeze(dim), label.unsqueeze(dim)), new, strict=True)
    candidates = [torch.cat(pair, dim) for pair in pairs]
    same = torch.ones((), dtype=scores.dtype)
    if frame.run(block.region, [same, same])[0]:  # the last of equal scores wins
        candidates = [each.flip(dim) for each in candidates]
    return [each.squeeze(dim) for each in _first(op, candidates, 1, frame)]


HANDLERS: dict[str, Handler] = {
    "iree_linalg_ext.arg_compare": _arg_compare,
    "iree_linalg_ext.sort": _sort,
    "iree_linalg_ext.topk": _topk,
    "iree_linalg_ext.topk_v2": _topk_v2,
}
