"""The `linalg` dialect. A named operation is read like a generic one, by its maps and region."""

import math
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler._mlir_libs import _mlirDialectsLinalg as bindings
from torch import Tensor

from harness.frontend.worker.accumulation import in_sequence
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg.affine import map_of
from harness.frontend.worker.readers.linalg.nests import Nest
from harness.frontend.worker.readers.linalg.reductions import Loops
from harness.frontend.worker.readers.linalg.spaces import read, written
from harness.frontend.worker.readers.linalg.undefined import refuse_unwritten
from harness.frontend.worker.readers.linalg.values import groups_of, number, numbers


def _structured(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    attributes = bindings.get_indexing_maps(op)
    if attributes is None or not len(op.results):
        raise Unreadable("the harness has no reader for this operation")
    maps, count = list(map(map_of, attributes)), len(op.results)
    nest, outputs = Nest(op, maps, operands, frame), operands[-count:]
    if not all(nest.space):
        return outputs
    for source in nest.sources(*nest.yielded):
        if isinstance(operand := nest.operands.get(source), Tensor):
            refuse_unwritten(operand)
    targets = list(zip(outputs, maps[-count:], strict=True))
    results = Loops(nest).run([read(*target, nest.space) for target in targets], nest.space)
    return [written(*t, nest.space, result) for t, result in zip(targets, results, strict=True)]


def _softmax(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    """Every step is in the operand's type, the sum too."""
    scores, dim = operands[0], number(op, "dimension")
    weights = (scores - scores.amax(dim, keepdim=True)).exp()
    with in_sequence(scores.shape[dim]):
        total = weights.sum(dim, keepdim=True)
    return [weights / total]


def _tiling(op: ir.Operation, packed: Tensor) -> tuple[list[int], list[int]]:
    """Returns the order that puts each tile after its outer dimension, and the padded shape."""
    tiled = numbers(op, "inner_dims_pos")
    rank = packed.dim() - len(tiled)
    outer = numbers(op, "outer_dims_perm") or list(range(rank))
    dims = [[n for n, own in enumerate(outer + tiled) if own == dim] for dim in range(rank)]
    return [n for own in dims for n in own], [
        math.prod(packed.shape[n] for n in own) for own in dims
    ]


def _pack(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), (target,), padding, _ = groups_of(op, operands)
    order, shape = _tiling(op, target)
    if padding:
        padded = padding[0].expand(shape).clone(memory_format=torch.contiguous_format)
        padded[tuple(map(slice, source.shape))] = source
        source = padded
    split = source.reshape([target.shape[n] for n in order])
    return [split.permute([order.index(n) for n in range(len(order))])]


def _unpack(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    source, target, *_ = operands
    order, shape = _tiling(op, source)
    return [source.permute(order).reshape(shape)[tuple(map(slice, target.shape))]]


def loop_variable(op: ir.Operation, _operands: list[Any], frame: Frame) -> list[Any]:
    """The operation that owns the loops has already given it its value."""
    return [frame.value(op.result)]


HANDLERS: dict[str, Handler] = {
    "linalg": _structured,
    "linalg.index": loop_variable,
    "linalg.softmax": _softmax,
    "linalg.pack": _pack,
    "linalg.unpack": _unpack,
}
