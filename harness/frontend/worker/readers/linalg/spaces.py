"""The points of a nest of loops, and reading and writing a tensor at all of them at once."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Undefined, Unreadable
from harness.frontend.worker.readers.linalg.affine import Map, loops_of
from harness.frontend.worker.readers.linalg.undefined import refuse
from harness.frontend.worker.readers.linalg.values import as_tensor, has_any, untracked

Space = Sequence[range]
OUTSIDE = "an index is out of bounds"


def space_of(maps: Sequence[Map], operands: Sequence[Any]) -> Space:
    """Returns the loops, whose sizes are those of the dimensions that they index."""
    sizes: dict[int, int] = {}
    for indices, operand in zip(maps, operands, strict=True):
        for index, size in zip(indices, as_tensor(operand).shape, strict=True):
            if index.loop is not None and sizes.setdefault(index.loop, size) != size:
                raise Undefined(f"its operands disagree on a size: {sizes[index.loop]} or {size}")
    return [range(sizes[loop]) for loop in range(len(sizes))]


def size_of(space: Space, loops: Iterable[int]) -> int:
    return math.prod(len(space[loop]) for loop in loops)


def with_range(space: Space, loop: int, points: range) -> Space:
    return [*space[:loop], points, *space[loop + 1 :]]


def positions(space: Space) -> list[Tensor]:
    """Returns each loop's variable."""
    with untracked():
        return [
            torch.arange(own.start, own.stop).reshape(_shape(space, [loop]))
            for loop, own in enumerate(space)
        ]


def positions_in(shape: Sequence[int]) -> list[Tensor]:
    return positions([range(size) for size in shape])


def spread_over(value: Any, space: Space, loops: Collection[int]) -> Tensor:
    """Repeats a value along those of `loops` that do not change it."""
    return as_tensor(value).expand(_shape(space, loops))


def _shape(space: Space, loops: Collection[int]) -> list[int]:
    return [len(own) if loop in loops else 1 for loop, own in enumerate(space)]


def read(tensor: Any, indices: Map, space: Space) -> Any:
    """Returns the element that each point reads: a view, unless an index is computed."""
    if not indices:
        return tensor
    loops = [index.loop for index in indices if index.loops]
    if None in loops or len(set(loops)) < len(loops):
        return elements_at(tensor, _places(indices, space))
    picks = [space[i.loop] if i.loop is not None else range(n := i.at(()), n + 1) for i in indices]
    if any(own.start < 0 or own.stop > size for own, size in zip(picks, tensor.shape, strict=True)):
        raise Undefined(OUTSIDE)
    part = tensor[tuple(slice(own.start, own.stop) for own in picks)]
    order = sorted(range(len(indices)), key=lambda dim: indices[dim].loop or 0)
    return part.permute(order).reshape(_shape(space, loops_of(indices)))


def written(tensor: Tensor, indices: Map, space: Space, value: Any) -> Tensor:
    """Returns `tensor` after each point has written its value. No two may write to one place."""
    loops = loops_of(indices)
    value = spread_over(value, space, loops)
    order = [index.loop for index in indices if index.loops]
    if None not in order and len(order) == len(loops) and value.numel() == tensor.numel():
        return arranged(value, [[loop] for loop in order if loop is not None]).reshape(tensor.shape)
    places = _places(indices, space)
    refuse(lambda: outside(tensor, places), OUTSIDE)
    if has_any(lambda: flat_places(tensor, places).unique(return_counts=True)[1] > 1):
        raise Unreadable("several points of its parallel loops write to one element")
    return tensor.index_put(tuple(places), value)


def _places(indices: Map, space: Space) -> list[Tensor]:
    variables = positions(space)
    with untracked():
        return [as_tensor(index.at(variables)) for index in indices]


def outside(tensor: Tensor, places: Sequence[Tensor]) -> Tensor:
    mask = torch.tensor(False)
    for place, size in zip(places, tensor.shape, strict=True):
        mask = mask | (place < 0) | (place >= size)
    return mask


def flat_places(tensor: Tensor, places: Sequence[Tensor]) -> Tensor:
    flat = torch.tensor(0)
    for place, size in zip(places, tensor.shape, strict=True):
        flat = flat * size + place
    return flat


def elements_at(tensor: Tensor, places: Sequence[Tensor], op: ir.Operation | None = None) -> Tensor:
    refuse(lambda: outside(tensor, places), OUTSIDE, op)
    return nearest_elements(tensor, places)


def nearest_elements(tensor: Tensor, places: Sequence[Tensor]) -> Tensor:
    """Returns the elements, and the border's for places outside, whose values are not used."""
    if has_any(lambda: outside(tensor, places)):
        if not tensor.numel():
            return tensor.new_zeros(())
        places = [p.clamp(0, size - 1) for p, size in zip(places, tensor.shape, strict=True)]
    found: Tensor = torch.ops.aten.index(tensor, list(places))
    return found


def arranged(value: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    """Makes one dimension of each group of loops. No other loop may change the value."""
    listed = [loop for group in groups for loop in group]
    rest = [loop for loop in range(value.dim()) if loop not in listed]
    sizes = [math.prod(value.shape[loop] for loop in group) for group in groups]
    return value.permute([*listed, *rest]).reshape(sizes)


def rearranged(tensor: Tensor, loops: Sequence[int], space: Space) -> Tensor:
    """Undoes `arranged`, for a tensor whose elements are in the order of `loops`."""
    split = tensor.reshape([len(space[loop]) for loop in loops])
    order = sorted(range(len(loops)), key=loops.__getitem__)
    return split.permute(order).reshape(_shape(space, loops))
