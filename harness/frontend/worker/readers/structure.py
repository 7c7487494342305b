"""Calls, globals and constants, which files of every dialect have."""

from typing import Any

from iree.compiler import ir

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler


def _symbol(op: ir.Operation, attribute: str = "global") -> str:
    path = ir.SymbolRefAttr(op.attributes[attribute]).value
    if not isinstance(path, str) and len(path) > 1:
        raise Unreadable("it names a symbol of another module")
    return path if isinstance(path, str) else str(path[0])


def _call(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    return frame.call(_symbol(op, "callee"), operands)


def _value_of(name: str, frame: Frame) -> Any:
    if name in frame.globals:
        return frame.globals[name]
    attributes = frame.interpreter.symbols[name].attributes
    for key in ("initial_value", "value"):
        if key in attributes:
            return frame.constant(attributes[key])
    raise Unreadable(f"the global @{name} is read before it has a value")


def _load(op: ir.Operation, _operands: list[Any], frame: Frame) -> list[Any]:
    return [_value_of(_symbol(op), frame)]


def _store(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    frame.globals[_symbol(op)] = operands[0]
    return []


def _store_indirect(_op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    value, name = operands
    frame.globals[name] = value
    return []


def _constant(op: ir.Operation, _operands: list[Any], frame: Frame) -> list[Any]:
    return [frame.constant(op.attributes["value"])]


HANDLERS: dict[str, Handler] = {
    "func.call": _call,
    "util.call": _call,
    "util.global.load": _load,
    "util.global.store": _store,
    "util.global.address": lambda op, _operands, _frame: [_symbol(op)],
    "util.global.load.indirect": lambda _op, operands, frame: [_value_of(operands[0], frame)],
    "util.global.store.indirect": _store_indirect,
    "ml_program.global_load": _load,
    "ml_program.global_load_const": _load,
    "ml_program.global_store": _store,
    "arith.constant": _constant,
    "util.unfoldable_constant": _constant,
    "flow.tensor.constant": _constant,
    "flow.tensor.dynamic_constant": _constant,
    "util.optimization_barrier": lambda _op, operands, _frame: operands,
}
