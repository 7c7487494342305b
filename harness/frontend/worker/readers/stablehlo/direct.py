"""The operations of StableHLO and CHLO that need no kernel: views, casts and control flow."""

from functools import partial
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.foreign import MAX_ITERATIONS
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.stablehlo.attributes import integers
from harness.frontend.worker.readers.types import dims_of, dtype_of

# CHLO's functions, which the interpreter lacks. ATen has them under the same names.
_CHLO = "acos acosh asin asinh atan atanh cosh digamma erf erfc lgamma sinh square tan"


def _shape(op: ir.Operation, operands: list[Any]) -> Any:
    return operands[1].tolist() if len(operands) > 1 else dims_of(op.result.type)


def _broadcast(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    data, shape, dims = operands[0], _shape(op, operands), integers(op, "broadcast_dimensions")
    if op.name == "stablehlo.broadcast":
        return [data.expand(shape)]
    added = data[(..., *[None] * (len(shape) - data.dim()))]
    return [added.movedim(list(range(len(dims))), dims).expand(shape)]


def _iota(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    shape, dim = _shape(op, [None, *operands]), op.attributes["iota_dimension"].value
    counts = torch.arange(shape[dim]).to(dtype_of(op.result.type))
    return [counts.reshape(-1, *[1] * (len(shape) - dim - 1)).expand(shape)]


def _bitcast(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    data = operands[0].contiguous().reshape(-1)
    return [data.view(dtype_of(op.result.type)).reshape(dims_of(op.result.type))]


def _while(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    for _ in range(MAX_ITERATIONS + 1):
        if not frame.run(op.regions[0], operands)[0]:
            return operands
        operands = frame.run(op.regions[1], operands)
    raise Unreadable(f"it loops over {MAX_ITERATIONS:,} times, the limit")


def _case(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    index, last = int(operands[0]), len(op.regions) - 1
    return frame.run(op.regions[index if 0 <= index < last else last], [])


def _top_k(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    values, indices = operands[0].sort(descending=True, stable=True)
    count = op.attributes["k"].value
    return [values[..., :count], indices[..., :count].int()]


def _function(name: str, _op: ir.Operation, operands: list[Tensor], _frame: Frame) -> list[Any]:
    return [getattr(operands[0], name)()]


_STABLEHLO: dict[str, Handler] = {
    **dict.fromkeys(("broadcast", "broadcast_in_dim", "dynamic_broadcast_in_dim"), _broadcast),
    **dict.fromkeys(("iota", "dynamic_iota"), _iota),
    **dict.fromkeys(("reshape", "dynamic_reshape"), lambda op, v, _: [v[0].reshape(_shape(op, v))]),
    "bitcast_convert": _bitcast,
    "case": _case,
    "composite": lambda op, values, frame: frame.call(op.attributes["decomposition"].value, values),
    "constant": lambda op, _values, frame: [frame.constant(op.attributes["value"])],
    "convert": lambda op, values, _frame: [values[0].to(dtype_of(op.result.type))],
    "get_dimension_size": lambda op, values, _frame: [
        torch.tensor(values[0].shape[op.attributes["dimension"].value], dtype=torch.int32)
    ],
    "get_tuple_element": lambda op, values, _frame: [values[0][op.attributes["index"].value]],
    "if": lambda op, values, frame: frame.run(op.regions[0 if values[0] else 1], []),
    "optimization_barrier": lambda _op, values, _frame: values,
    "transpose": lambda op, values, _frame: [values[0].permute(integers(op, "permutation"))],
    "tuple": lambda _op, values, _frame: [tuple(values)],
    "while": _while,
}
HANDLERS: dict[str, Handler] = {
    **{f"stablehlo.{name}": handler for name, handler in _STABLEHLO.items()},
    **{f"chlo.{name}": partial(_function, name) for name in _CHLO.split()},
    "chlo.erf_inv": partial(_function, "erfinv"),
    "chlo.top_k": _top_k,
}
