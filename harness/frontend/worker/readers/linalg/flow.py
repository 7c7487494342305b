"""The `flow` dialect and its companions: dispatches, and the operations on tensors between them."""

from dataclasses import dataclass
from typing import Any

from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler, operations_in
from harness.frontend.worker.readers.linalg import tensors, undefined
from harness.frontend.worker.readers.linalg.casts import reinterpreted
from harness.frontend.worker.readers.linalg.tensors import Slice
from harness.frontend.worker.readers.linalg.values import (
    container_of,
    groups_of,
    numbers,
    shape_of,
)


@dataclass
class _Binding:
    """A tensor as a dispatch sees it, which its stores change."""

    tensor: Tensor


def _dispatched(op: ir.Operation, operands: list[Any], body: ir.Region, frame: Frame) -> list[Any]:
    """Runs the body once. One that asks which workgroup it is cannot be read."""
    workload, given, _, sizes = groups_of(op, operands)
    types = (value.type for value in list(op.operands)[len(workload) :])
    pairs = zip(given, types, strict=False)
    arguments = [_Binding(v) if isinstance(own, ir.ShapedType) else v for v, own in pairs]
    results, dynamic = [], iter(sizes)
    tied = numbers(op, "tied_operands") or [-1] * len(op.results)
    for result, operand in zip(op.results, tied, strict=True):
        shape = shape_of(result.type, dynamic)
        if operand < 0:
            arguments.append(_Binding(undefined.empty(shape, container_of(result.type))))
        results.append((arguments[operand if operand >= 0 else -1], shape))
    frame.run(body, arguments)
    return [tensors.reshaped(binding.tensor, shape) for binding, shape in results]


def _symbol(inside: ir.Operation, name: str) -> ir.Operation | None:
    named = (op for op in _body_of(inside) if "sym_name" in op.attributes)
    return next((op for op in named if op.attributes["sym_name"].value == name), None)


def _body_of(op: ir.Operation) -> list[ir.Operation]:
    return operations_in(op.regions[0].blocks[0])


def _dispatch(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    if op.name != "flow.dispatch":  # such as flow.dispatch.workgroup.id
        raise Unreadable("the harness has no reader for this operation")
    path = ir.SymbolRefAttr(op.attributes["entry_points"][0]).value
    executable = frame.interpreter.symbols[path[0]]
    export = _symbol(executable, path[-1])
    module = next((each for each in _body_of(executable) if each.name == "builtin.module"), None)
    if executable.name != "flow.executable" or not export or not module:
        raise Unreadable("its code is already a target's")
    function = _symbol(module, export.attributes["function_ref"].value)
    assert function
    return _dispatched(op, operands, function.regions[0], frame)


def _load(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    return tensors.extract_slice(op, [operands[0].tensor, *operands[1:]], frame)


def _store(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    values, target, *_ = operands
    target.tensor = Slice.of(op, target.tensor, operands).written(target.tensor, values)
    return []


def _reshape(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), _, sizes = groups_of(op, operands)
    converted = reinterpreted(source, op.operands[0].type, op.result.type)
    return [tensors.reshaped(converted, shape_of(op.result.type, sizes))]


def _slice(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), _, starts, lengths, _ = groups_of(op, operands)
    return [Slice.within(source, starts, lengths).read(source)]


def _update(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (target,), _, starts, (values,), _ = groups_of(op, operands)
    return [Slice.within(target, starts, values.shape).written(target, values)]


def _load_element(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), _, indices = groups_of(op, operands)
    return [tensors.element(op, source, indices)]


def _store_element(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (value,), (target,), _, indices = groups_of(op, operands)
    return [tensors.with_element(target, indices, value)]


# These only say where a value lives, how it is laid out, or what is known about it.
_UNCHANGED = """flow.tensor.barrier flow.tensor.clone flow.tensor.encode flow.tensor.tie_shape
    flow.tensor.transfer flow.dispatch.tie_shape iree_encoding.set_encoding
    iree_encoding.unset_encoding iree_tensor_ext.compute_barrier.start
    iree_tensor_ext.compute_barrier.end iree_tensor_ext.dispatch.workload.ordinal"""

HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_UNCHANGED.split(), lambda _op, operands, _frame: operands[:1]),
    "flow.dispatch": _dispatch,
    "flow.dispatch.region": lambda op, _operands, frame: frame.run(op.regions[0], []),
    "flow.dispatch.workgroups": lambda op, given, frame: _dispatched(
        op, given, op.regions[0], frame
    ),
    "flow.tensor.alloca": tensors.empty,
    "flow.tensor.bitcast": _reshape,
    "flow.tensor.empty": tensors.empty,
    "flow.tensor.load": _load_element,
    "flow.tensor.reshape": _reshape,
    "flow.tensor.slice": _slice,
    "flow.tensor.splat": tensors.splat,
    "flow.tensor.store": _store_element,
    "flow.tensor.trace": lambda _op, _operands, _frame: [],
    "flow.tensor.update": _update,
    "iree_tensor_ext.bitcast": _reshape,
    "iree_tensor_ext.dispatch.tensor.load": _load,
    "iree_tensor_ext.dispatch.tensor.store": _store,
}
