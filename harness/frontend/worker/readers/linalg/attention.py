"""`iree_linalg_ext.attention`, as PyTorch's attention, which the lockstep treats as one step."""

from typing import Any

import torch
import torch.nn.functional as F
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.interpreter import Frame, Handler, nested_in
from harness.frontend.worker.readers.linalg.affine import loops_of, map_of
from harness.frontend.worker.readers.linalg.nests import yielded_by
from harness.frontend.worker.readers.linalg.spaces import (
    arranged,
    positions,
    read,
    rearranged,
    space_of,
    spread_over,
    written,
)
from harness.frontend.worker.readers.linalg.structured import loop_variable
from harness.frontend.worker.readers.linalg.values import is_given, number
from harness.frontend.worker.readers.types import dtype_of


def _attention(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    maps = list(map(map_of, op.attributes["indexing_maps"]))
    space = space_of(maps, operands)
    in_q, in_k, in_v, *_, in_result = map(loops_of, maps)
    features, keys = sorted(in_q - in_result), sorted(in_v - in_result)
    queries, columns = sorted(in_result - in_k - in_v), sorted(in_result - in_q - in_k)
    columns = [loop for loop in columns if loop in in_v]
    batch = sorted(in_result - {*queries, *columns})

    def matrices(value: Any, rows: list[int], others: list[int]) -> Tensor:
        return arranged(spread_over(value, space, batch + rows + others), [[], batch, rows, others])

    q, k, v, scale, *masks, _ = (read(*each, space) for each in zip(operands, maps, strict=True))
    q, k, v = (
        matrices(q, queries, features),
        matrices(k, keys, features),
        matrices(v, keys, columns),
    )
    mask = matrices(masks[0], queries, keys) if masks else None
    if mask is not None and not mask.is_floating_point() and mask.dtype != torch.bool:
        mask = (mask & 1).bool()

    block = op.regions[0].blocks[0]
    if yielded_by(block) == [block.arguments[0]] and q.dtype == k.dtype == v.dtype:
        if not is_given(scale) and torch.compiler.is_exporting():
            q, scale = q * scale, 1.0
        mask = mask.to(q.dtype) if mask is not None and mask.is_floating_point() else mask
        # PyTorch takes it apart unless the heads are contiguous and of one size.
        width, widest = v.shape[-1], max(q.shape[-1], v.shape[-1])
        q, k, v = (_widened(each, widest).contiguous() for each in (q, k, v))
        result = F.scaled_dot_product_attention(q, k, v, mask, scale=float(scale))[..., :width]
    else:
        wide = dtype_of(block.arguments[0].type)
        scores = rearranged((q * scale).to(wide) @ k.to(wide).mT, batch + queries + keys, space)
        variables = (inner for inner in nested_in(op) if inner.name == "iree_linalg_ext.index")
        given = {each.result: positions(space)[number(each, "dim")] for each in variables}
        (scores,) = frame.compute(block, given | {block.arguments[0]: scores}, yielded_by(block))
        scores = matrices(scores, queries, keys)
        if mask is not None:
            is_added = mask.is_floating_point()
            scores = scores + mask if is_added else scores.masked_fill(~mask, -torch.inf)
        result = torch._safe_softmax(scores, -1).to(v.dtype).to(wide) @ v.to(wide)
    result = rearranged(result.to(dtype_of(op.result.type)), batch + queries + columns, space)
    return [written(operands[-1], maps[-1], space, result)]


def _widened(heads: Tensor, width: int) -> Tensor:
    return F.pad(heads, (0, width - heads.shape[-1])) if heads.shape[-1] < width else heads


HANDLERS: dict[str, Handler] = {
    "iree_linalg_ext.attention": _attention,
    "iree_linalg_ext.index": loop_variable,
}
