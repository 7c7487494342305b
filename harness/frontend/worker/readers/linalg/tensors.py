"""The `tensor` dialect: shapes, slices and single elements."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Undefined, Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg import undefined
from harness.frontend.worker.readers.linalg.spaces import OUTSIDE, elements_at, positions_in
from harness.frontend.worker.readers.linalg.values import (
    as_tensor,
    container_of,
    groups_of,
    mixed,
    number,
    numbers,
    shape_of,
)
from harness.frontend.worker.readers.types import dims_of


class Slice(NamedTuple):
    """A part of a tensor. PyTorch's slices only go forward, so some dimensions are flipped."""

    forward: tuple[slice, ...]
    flipped: list[int]

    @classmethod
    def within(cls, tensor: Tensor, offsets: Any, sizes: Any, strides: Any = None) -> "Slice":
        forward, flipped = [], []
        every = zip(tensor.shape, offsets, sizes, strides or [1] * len(sizes), strict=True)
        for dim, entry in enumerate(every):
            whole, offset, size, stride = map(int, entry)
            if size > 1 and not stride:
                raise Unreadable("it has a stride of zero")
            low, high = sorted([offset, offset + (size - 1) * stride])
            if size < 0 or (size and not 0 <= low <= high < whole):
                raise Undefined(OUTSIDE)
            forward.append(slice(low, high + 1, abs(stride) or 1) if size else slice(0))
            flipped += [dim] * (stride < 0)
        return cls(tuple(forward), flipped)

    @classmethod
    def of(cls, op: ir.Operation, tensor: Tensor, operands: list[Any]) -> "Slice":
        """Returns the slice of an operation whose last operands are offsets, sizes and strides."""
        names, dynamic = ("offsets", "sizes", "strides"), groups_of(op, operands)[-3:]
        lists = (mixed(op, f"static_{n}", own) for n, own in zip(names, dynamic, strict=True))
        return cls.within(tensor, *lists)

    def read(self, tensor: Tensor) -> Tensor:
        return tensor[self.forward].flip(self.flipped) if self.flipped else tensor[self.forward]

    def written(self, tensor: Tensor, values: Tensor) -> Tensor:
        values = values.reshape(tensor[self.forward].shape)
        values = values.flip(self.flipped) if self.flipped else values
        if values.shape == tensor.shape:
            return values
        result = tensor.clone(memory_format=torch.contiguous_format)
        result[self.forward] = values
        undefined.note_writing(result, tensor, self.forward)
        return result


def extract_slice(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    part = Slice.of(op, operands[0], operands).read(operands[0])
    # The result's type may leave out dimensions of size 1.
    stated = zip(part.shape, numbers(op, "static_sizes"), strict=True)
    sizes = iter([size for size, static in stated if static != 1])
    return [part.reshape([1 if n == 1 else next(sizes) for n in dims_of(op.result.type) or ()])]


def _insert_slice(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    values, target, *_ = operands
    return [Slice.of(op, target, operands).written(target, values)]


def _extract(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [element(op, operands[0], operands[1:])]


def element(op: ir.Operation, tensor: Tensor, indices: Sequence[Any]) -> Tensor:
    return elements_at(tensor, list(map(as_tensor, indices)), op) if indices else tensor


def with_element(tensor: Tensor, indices: Sequence[Any], value: Any) -> Tensor:
    return Slice.within(tensor, indices, [1] * tensor.dim()).written(tensor, as_tensor(value))


def empty(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [undefined.empty(shape_of(op.result.type, operands), container_of(op.result.type))]


def splat(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [as_tensor(operands[0]).expand(shape_of(op.result.type, operands[1:]))]


def _from_elements(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    if not operands:
        return empty(op, operands, frame)
    return [torch.stack(list(map(as_tensor, operands))).reshape(op.result.type.shape)]


def _generated(op: ir.Operation, shape: Sequence[int], frame: Frame) -> Tensor:
    return as_tensor(frame.run(op.regions[0], positions_in(shape))[0]).expand(*[shape])


def _generate(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    return [_generated(op, shape_of(op.result.type, operands), frame)]


def _pad(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    (source,), *dynamic = groups_of(op, operands)
    names = ("static_low", "static_high")
    low, high = (list(map(int, mixed(op, *each))) for each in zip(names, dynamic, strict=True))
    shape = [a + size + b for a, size, b in zip(low, source.shape, high, strict=True)]
    for dim, (a, b) in enumerate(zip(low, high, strict=True)):  # a negative amount cuts
        source = source.narrow(dim, max(-a, 0), source.shape[dim] + min(a, 0) + min(b, 0))
    border = _generated(op, shape, frame)
    return [Slice.within(border, [max(a, 0) for a in low], source.shape).written(border, source)]


def _collapse(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), groups = operands, op.attributes["reassociation"]
    return [source.reshape([math.prod(source.shape[n.value] for n in own) for own in groups])]


def reshaped(tensor: Tensor, shape: Sequence[Any]) -> Tensor:
    sizes = list(map(int, shape))
    if math.prod(sizes) != tensor.numel():
        raise Undefined(f"{tensor.numel():,} elements cannot take the shape {sizes}")
    return tensor.reshape(sizes)


def _expand(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [reshaped(operands[0], mixed(op, "static_output_shape", operands[1:]))]


HANDLERS: dict[str, Handler] = {
    "tensor.cast": lambda _op, operands, _frame: operands,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": lambda op, operands, _frame: [torch.cat(operands, number(op, "dim"))],
    "tensor.dim": lambda _op, operands, _frame: [operands[0].shape[int(operands[1])]],
    "tensor.empty": empty,
    "tensor.expand_shape": _expand,
    "tensor.extract": _extract,
    "tensor.extract_slice": extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.insert": lambda _op, given, _frame: [with_element(given[1], given[2:], given[0])],
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.rank": lambda _op, operands, _frame: [operands[0].dim()],
    "tensor.reshape": lambda _op, operands, _frame: [reshaped(*operands)],
    "tensor.splat": splat,
}
