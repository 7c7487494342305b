"""The `scf` and `cf` dialects. Where a condition differs from point to point, both ways are run."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler, Jump, operations_in
from harness.frontend.worker.readers.linalg.tensors import Slice
from harness.frontend.worker.readers.linalg.undefined import among_active, only_where, refuse
from harness.frontend.worker.readers.linalg.values import (
    as_tensor,
    container_of,
    groups_of,
    has_any,
    mixed,
    numbers,
)

MAX_ITERATIONS = 20_000  # of one loop
_Item = TypeVar("_Item")


def limited(iterations: Iterable[_Item], total: int = 0) -> Iterator[_Item]:
    """Refuses a loop that is too long, and at its start if its length or `total` shows that."""
    total = operator.length_hint(iterations, total)
    for count, each in enumerate(iterations, 1):
        if max(count, total) > MAX_ITERATIONS:
            raise Unreadable(f"it takes over {MAX_ITERATIONS:,} iterations, one after another")
        yield each


def _varies(*values: Any) -> bool:
    return any(isinstance(value, Tensor) and value.dim() for value in values)


def _chosen(op: ir.Operation, condition: Tensor, new: list[Any], old: list[Any]) -> list[Any]:
    if any(isinstance(value.type, ir.ShapedType) for value in op.results):
        raise Unreadable("it gives another tensor at each point of the loops around it")
    return [torch.where(condition, *map(as_tensor, pair)) for pair in zip(new, old, strict=True)]


def _holds_anywhere(condition: Tensor) -> bool:
    if torch.compiler.is_exporting():
        raise Unreadable("the number of its iterations depends on the data")
    return has_any(lambda: among_active(condition))


def _if(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    def branch(index: int) -> list[Any]:
        return frame.run(op.regions[index], []) if len(op.regions[index].blocks) else []

    (condition,) = operands
    if not _varies(condition):
        return branch(0 if condition else 1)
    with only_where(condition):
        taken = branch(0)
    with only_where(~condition):
        return _chosen(op, condition, taken, branch(1))


def _for(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    (position, end, step), held = operands[:3], operands[3:]
    if "unsignedCmp" in op.attributes and has_any(lambda: as_tensor((position < 0) | (end < 0))):
        raise Unreadable("its unsigned bounds are too large")
    if not _varies(position, end, step):
        mlir_type = op.operands[0].type
        for index in limited(range(int(position), int(end), int(step))):
            own = torch.tensor(index, dtype=container_of(mlir_type))
            held = frame.run(op.regions[0], [index if str(mlir_type) == "index" else own, *held])
        return held
    for _ in limited(itertools.count()):
        if not _holds_anywhere(goes_on := as_tensor(position < end)):
            break
        with only_where(goes_on):
            held = _chosen(op, goes_on, frame.run(op.regions[0], [position, *held]), held)
        position = position + step
    return held


def _while(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    before, after = op.regions
    goes_on, *held = frame.run(before, operands)
    for _ in limited(itertools.count()):
        if not _holds_anywhere(goes_on):
            break
        with only_where(goes_on):
            new = frame.run(before, frame.run(after, held))
        goes_on, *held = _chosen(op, goes_on, new, [goes_on, *held]) if _varies(goes_on) else new
    return held


def _forall(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    *dynamic, starts = groups_of(op, operands)
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    bounds = (map(int, mixed(op, *each)) for each in zip(names, dynamic, strict=True))
    shared = list(op.regions[0].blocks[0].arguments)[-len(starts) :] if starts else []
    results = dict(zip(shared, starts, strict=True))
    for point in limited(itertools.product(*map(range, *bounds))):
        for target, part, values in frame.run(op.regions[0], [*point, *starts]):
            results[target] = part.written(results[target], values)
    return list(results.values())


def _in_parallel(op: ir.Operation, _operands: list[Any], frame: Frame) -> list[Any]:
    writes = []
    for insertion in operations_in(op.regions[0].blocks[0]):
        if insertion.name != "tensor.parallel_insert_slice":
            raise Unreadable(f"the harness has no reader for {insertion.name}")
        given = [frame.value(value) for value in insertion.operands]
        writes.append((insertion.operands[1], Slice.of(insertion, given[1], given), given[0]))
    return writes


def _switch(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    cases, chosen = numbers(op, "cases"), int(operands[0])
    return frame.run(op.regions[cases.index(chosen) + 1 if chosen in cases else 0], [])


def _branch(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (condition,), *arguments = groups_of(op, operands)
    way = 0 if condition else 1
    return [Jump(op.successors[way], arguments[way])]


def _assert(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    refuse(lambda: ~operands[0], f"it fails: {op.attributes['msg'].value[:200]}")
    return []


HANDLERS: dict[str, Handler] = {
    "cf.assert": _assert,
    "cf.br": lambda op, operands, _frame: [Jump(op.successors[0], operands)],
    "cf.cond_br": _branch,
    "scf.execute_region": lambda op, _operands, frame: frame.run(op.regions[0], []),
    "scf.for": _for,
    "scf.forall": _forall,
    "scf.forall.in_parallel": _in_parallel,
    "scf.if": _if,
    "scf.index_switch": _switch,
    "scf.while": _while,
}
