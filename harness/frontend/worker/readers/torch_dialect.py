"""The torch dialect's own operations: constants, lists, control flow and mutable tensors."""

from collections.abc import Callable
from typing import Any

import torch
from iree.compiler import ir

from harness.frontend.worker.readers import aten
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.types import dtype_of


def _of_operands(function: Callable[..., Any]) -> Handler:
    return lambda _op, operands, _frame: [function(*operands)]


def _constant(op: ir.Operation, _operands: list[Any], _frame: Frame) -> list[Any]:
    return [op.attributes["value"].value]


def _literal(op: ir.Operation, _operands: list[Any], frame: Frame) -> list[Any]:
    tensor = frame.constant(op.attributes["value"])
    return [tensor.clone() if op.name == "torch.tensor.literal" else tensor]


def _overwrite(_op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    value, overwritten = operands
    overwritten.copy_(value)
    return []


def _assert(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    if not operands[0]:
        raise Unreadable(f"the inputs fail its check: {op.attributes['message'].value}")
    return []


def _if(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    return frame.run(op.regions[0 if operands[0] else 1], [])


def _loop(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    most, goes_on, *carried = operands
    for count in range(most):
        if not goes_on:
            break
        goes_on, *carried = frame.run(op.regions[0], [count, *carried])
    return carried


def _retyped(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    """Builtin integers have no sign, so the same bits may have another dtype on the other side."""
    (tensor,) = operands
    return [tensor if tensor.is_floating_point() else tensor.to(dtype_of(op.result.type))]


def _to_builtin(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [torch.full((), operands[0], dtype=dtype_of(op.result.type))]


_SCALAR_TYPE_NUMBERS = {dtype: number for number, dtype in aten.SCALAR_TYPES.items()}
_HINTS = """bind_symbolic_shape aten._assert_scalar aten._assert_async aten._assert_tensor_metadata
    aten.sym_constrain_range aten.sym_constrain_range_for_size""".split()  # noqa: SIM905
_CASTS = "tensor_static_info_cast", "derefine", "prim.unchecked_cast"

HANDLERS: dict[str, Handler] = {
    **aten.HANDLERS,
    **{f"torch.{name}": lambda _op, _operands, _frame: [] for name in _HINTS},
    **{f"torch.{name}": lambda _op, operands, _frame: operands for name in _CASTS},
    "torch.constant": _constant,
    "torch.constant.none": _of_operands(lambda: None),
    "torch.symbolic_int": _of_operands(lambda: None),  # only bind_symbolic_shape reads it
    "torch.vtensor.literal": _literal,
    "torch.tensor.literal": _literal,
    "torch.copy.to_tensor": _of_operands(torch.clone),
    "torch.copy.to_vtensor": _of_operands(torch.clone),
    "torch.overwrite.tensor.contents": _overwrite,
    "torch.runtime.assert": _assert,
    "torch.prim.If": _if,
    "torch.prim.Loop": _loop,
    "torch.prim.ListConstruct": _of_operands(lambda *items: list(items)),
    "torch.prim.TupleConstruct": _of_operands(lambda *items: items),
    "torch.prim.ListUnpack": lambda _op, operands, _frame: list(operands[0]),
    "torch.prim.TupleUnpack": lambda _op, operands, _frame: list(operands[0]),
    "torch.prim.TupleIndex": _of_operands(lambda items, index: items[index]),
    "torch.prim.NumToTensor.Scalar": _to_builtin,
    "torch.prim.dtype": _of_operands(lambda tensor: _SCALAR_TYPE_NUMBERS[tensor.dtype]),
    "torch.prim.device": _of_operands(lambda _tensor: "cpu"),
    "torch.prim.layout": _of_operands(lambda _tensor: 0),
    "torch.prim.min.int": _of_operands(min),
    "torch.prim.max.int": _of_operands(max),
    # Between passes, an operation is wrapped with a second region that infers its type.
    **dict.fromkeys(
        ("torch.shape.calculate", "torch.dtype.calculate"),
        lambda op, _operands, frame: frame.run(op.regions[0], []),
    ),
    "torch_c.from_builtin_tensor": _retyped,
    "torch_c.to_builtin_tensor": _retyped,
    "torch_c.from_i1": _of_operands(bool),
    "torch_c.from_i64": _of_operands(int),
    "torch_c.from_f64": _of_operands(float),
    "torch_c.to_i1": _to_builtin,
    "torch_c.to_i64": _to_builtin,
    "torch_c.to_f64": _to_builtin,
}
