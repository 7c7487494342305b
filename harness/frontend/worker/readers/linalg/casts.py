"""Conversions between types, which keep either the value or the bits."""

from functools import partial
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg.undefined import refuse
from harness.frontend.worker.readers.linalg.values import (
    bits_of,
    container_of,
    is_rounded,
    pointwise,
    signed,
    unsigned,
    wrapped,
)
from harness.frontend.worker.readers.types import dtype_of


def _float_to_float(op: ir.Operation, a: Tensor) -> Tensor:
    if "roundingmode" in op.attributes and op.attributes["roundingmode"].value:
        raise Unreadable("PyTorch only rounds to the nearest")
    return a.to(dtype_of(op.result.type))


def _unsigned_to_float(op: ir.Operation, a: Tensor) -> Tensor:
    bits = bits_of(op.operands[0].type)
    wide = unsigned(a, bits)
    return (wide.double() + 2.0**64 * (wide < 0) if bits == 64 else wide).to(
        dtype_of(op.result.type)
    )


def _float_to_integer(op: ir.Operation, a: Tensor, *, is_signed: bool) -> Tensor:
    bits = bits_of(op.result.type)
    low, high = (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1)) if is_signed else (0.0, 2.0**bits)

    def outside() -> Tensor:
        return ~((a.double().trunc() >= low) & (a.double() < high))

    refuse(outside, "its result's type cannot hold a value", op)
    if high > 2.0**63:
        a = a.double() - high * (a.double() >= 2.0**63)
    return wrapped(a.long(), op.result.type)


def reinterpreted(a: Tensor, source: ir.Type, target: ir.Type) -> Tensor:
    """Returns the same bits as elements of another type. If the widths differ, they are flat."""
    dtype, old, new = container_of(target), bits_of(source), bits_of(target)
    if old == new and not (a.is_floating_point() or dtype.is_floating_point):
        return a.to(dtype)
    if container_of(source) == dtype and old == new:
        return a
    if is_rounded(a):
        raise Unreadable("the bits of a rounded value have no single right answer")
    if old == new:
        return a.view(dtype)
    if 1 in (old, new) or any(8 % bits and bits % 8 for bits in (old, new)):
        raise Unreadable(f"the layout of {source} as {target} is the target's choice")
    flat = a.contiguous().reshape(-1)
    if old < 8:  # the first element has the lowest bits
        flat = (unsigned(flat, old).reshape(-1, 8 // old) << torch.arange(0, 8, old)).sum(-1)
        flat = flat.to(torch.int8)
    if new >= 8:
        return flat.view(dtype)
    return wrapped(flat.view(torch.int8)[:, None] >> torch.arange(0, 8, new), target).reshape(-1)


def _relabelled(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    """Gives a value the type of another dialect, where only an integer's sign can differ."""
    (value,) = operands
    if not isinstance(value, Tensor) or value.is_floating_point():
        return [value]
    return [value.to(dtype_of(op.result.type))]


_SIGN_EXTENDED = pointwise(lambda op, a: wrapped(signed(a), op.result.type))
_ZERO_EXTENDED = pointwise(
    lambda op, a: wrapped(unsigned(a, bits_of(op.operands[0].type)), op.result.type)
)
_SAME_BITS = pointwise(lambda op, a: reinterpreted(a, op.operands[0].type, op.result.type))

HANDLERS: dict[str, Handler] = {
    "arith.extf": pointwise(_float_to_float),
    "arith.truncf": pointwise(_float_to_float),
    "arith.convertf": pointwise(_float_to_float),
    "arith.extsi": _SIGN_EXTENDED,
    "arith.trunci": _SIGN_EXTENDED,
    "arith.index_cast": _SIGN_EXTENDED,
    "arith.extui": _ZERO_EXTENDED,
    "arith.index_castui": _ZERO_EXTENDED,
    "arith.sitofp": pointwise(lambda op, a: signed(a).to(dtype_of(op.result.type))),
    "arith.uitofp": pointwise(_unsigned_to_float),
    "arith.fptosi": pointwise(partial(_float_to_integer, is_signed=True)),
    "arith.fptoui": pointwise(partial(_float_to_integer, is_signed=False)),
    "arith.bitcast": _SAME_BITS,
    "tensor.bitcast": _SAME_BITS,
    "builtin.unrealized_conversion_cast": _relabelled,
}
