"""Integer operations of `arith` and `math`. A type has no sign: the operation supplies it."""

from collections.abc import Callable
from functools import partial

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Handler
from harness.frontend.worker.readers.linalg.undefined import refuse
from harness.frontend.worker.readers.linalg.values import (
    bits_of,
    number,
    pointwise,
    signed,
    unsigned,
    wrapped,
)

_TOP_BIT = -(2**63)
_ORDERS = (torch.lt, torch.le, torch.gt, torch.ge)
_Function = Callable[..., Tensor]


def _signed(function: _Function) -> Handler:
    return pointwise(lambda op, *values: wrapped(function(*map(signed, values)), op.result.type))


def _bitwise(function: _Function) -> Handler:
    return pointwise(lambda _op, *values: function(*values))


def _unsigned_order(op: ir.Operation, value: Tensor) -> Tensor:
    """Returns numbers whose signed order is the unsigned order of `value`."""
    bits = bits_of(op.operands[0].type)
    return value ^ _TOP_BIT if bits == 64 else unsigned(value, bits)


def _compare(op: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
    predicate = number(op, "predicate")  # eq, ne, the four signed orders, the four unsigned
    if predicate < 2:
        return a != b if predicate else a == b
    key = signed if predicate < 6 else partial(_unsigned_order, op)
    return _ORDERS[(predicate - 2) % 4](key(a), key(b))


def _unsigned_choice(order: _Function) -> Handler:
    def choose(op: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
        return torch.where(order(_unsigned_order(op, a), _unsigned_order(op, b)), a, b)

    return pointwise(choose)


def _division(function: _Function, *, is_signed: bool) -> Handler:
    def divide(op: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
        refuse(lambda: b == 0, "it divides by zero", op)
        bits = bits_of(op.result.type)
        x, y = (signed(v).long() if is_signed else unsigned(v, bits) for v in (a, b))
        overflows = (x == _TOP_BIT) & (y == -1) & is_signed  # the processor would trap
        return wrapped(function(x, y.masked_fill((y == 0) | overflows, 1)), op.result.type)

    return pointwise(divide)


def _unsigned_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Divides numbers of 64 unsigned bits: half of `a` is never negative."""
    nearly = torch.where(b < 0, 0, (_shifted_right(a, torch.tensor(1)) // b) << 1)
    return nearly + ((a - nearly * b) ^ _TOP_BIT >= b ^ _TOP_BIT)


def _unsigned_remainder(a: Tensor, b: Tensor) -> Tensor:
    return a - _unsigned_quotient(a, b) * b


def _shifted_right(a: Tensor, count: Tensor) -> Tensor:
    """Shifts zeros into 64 bits."""
    return (a >> count) & ~((torch.tensor(_TOP_BIT) >> count) << 1)


def _shift(function: _Function, *, is_signed: bool) -> Handler:
    def shift(op: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
        bits = bits_of(op.result.type)
        count = unsigned(b, bits)
        refuse(lambda: (count < 0) | (count >= bits), "it shifts by its width or more", op)
        value = signed(a).long() if is_signed else unsigned(a, bits)
        return wrapped(function(value, count), op.result.type)

    return pointwise(shift)


def _bits(op: ir.Operation, a: Tensor) -> Tensor:
    """Returns the bits along a new last dimension, lowest first."""
    return (a.long().unsqueeze(-1) >> torch.arange(bits_of(op.result.type))) & 1


def _bit_count(count: _Function) -> Handler:
    return pointwise(lambda op, a: wrapped(count(_bits(op, a)).sum(-1), op.result.type))


def _power(op: ir.Operation, base: Tensor, exponent: Tensor) -> Tensor:
    refuse(lambda: (base == 0) & (exponent < 0), "it divides by zero", op)
    return wrapped(torch.pow(signed(base), signed(exponent)), op.result.type)


def _with_carry(op: ir.Operation, a: Tensor, b: Tensor) -> list[Tensor]:
    total = wrapped(signed(a) + signed(b), op.results[0].type)
    return [total, _unsigned_order(op, total) < _unsigned_order(op, a)]


def _wide_product(op: ir.Operation, a: Tensor, b: Tensor, *, is_signed: bool) -> list[Tensor]:
    if (bits := bits_of(op.results[0].type)) > 32:
        raise Unreadable("PyTorch has no type for its product")
    x, y = (signed(v).long() if is_signed else unsigned(v, bits) for v in (a, b))
    return [wrapped(part, op.results[0].type) for part in (x * y, (x * y) >> bits)]


HANDLERS: dict[str, Handler] = {
    "arith.addi": _signed(torch.add),
    "arith.subi": _signed(torch.sub),
    "arith.muli": _signed(torch.mul),
    "arith.maxsi": _signed(torch.maximum),
    "arith.minsi": _signed(torch.minimum),
    "arith.maxui": _unsigned_choice(torch.gt),
    "arith.minui": _unsigned_choice(torch.lt),
    "arith.andi": _bitwise(torch.bitwise_and),
    "arith.ori": _bitwise(torch.bitwise_or),
    "arith.xori": _bitwise(torch.bitwise_xor),
    "arith.select": _bitwise(torch.where),
    "arith.cmpi": pointwise(_compare),
    "arith.divsi": _division(partial(torch.div, rounding_mode="trunc"), is_signed=True),
    "arith.floordivsi": _division(torch.floor_divide, is_signed=True),
    "arith.ceildivsi": _division(lambda a, b: a // b + (a % b != 0), is_signed=True),
    "arith.remsi": _division(torch.fmod, is_signed=True),
    "arith.divui": _division(_unsigned_quotient, is_signed=False),
    "arith.remui": _division(_unsigned_remainder, is_signed=False),
    "arith.ceildivui": _division(
        lambda a, b: _unsigned_quotient(a, b) + (_unsigned_remainder(a, b) != 0), is_signed=False
    ),
    "arith.shli": _shift(torch.bitwise_left_shift, is_signed=True),
    "arith.shrsi": _shift(torch.bitwise_right_shift, is_signed=True),
    "arith.shrui": _shift(_shifted_right, is_signed=False),
    "arith.addui_extended": pointwise(_with_carry),
    "arith.mulsi_extended": pointwise(partial(_wide_product, is_signed=True)),
    "arith.mului_extended": pointwise(partial(_wide_product, is_signed=False)),
    "math.absi": _signed(torch.abs),
    "math.ipowi": pointwise(_power),
    "math.ctpop": _bit_count(lambda bits: bits),
    "math.cttz": _bit_count(lambda bits: bits.cumsum(-1) == 0),
    "math.ctlz": _bit_count(lambda bits: bits.flip(-1).cumsum(-1) == 0),
}
