"""Floating-point operations of `arith` and `math`."""

from collections.abc import Callable

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.interpreter import Handler
from harness.frontend.worker.readers.linalg.values import number, pointwise

_Function = Callable[..., Tensor]

# Those of `math` that PyTorch has under the same name.
_SAME_NAME = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp exp2
    expm1 floor isfinite isinf isnan log log10 log1p log2 rsqrt sin sinh sqrt tan tanh trunc"""

# By the number of arith.cmpf's predicate. Each of the next eight is the negation of one of these.
_ORDERED: tuple[_Function, ...] = (
    lambda a, b: torch.zeros_like(a == b),
    torch.eq,
    torch.gt,
    torch.ge,
    torch.lt,
    torch.le,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
)
_NEGATION_OF = (6, 5, 4, 3, 2, 1, 7, 0)  # ueq, ugt, uge, ult, ule, une, uno, true


def _compare(op: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
    predicate = number(op, "predicate")
    if a is b and predicate in (1, 7, 13, 14):  # a test for NaN, which no rounding can tip
        return a.isnan() if predicate > 7 else ~a.isnan()
    if predicate < len(_ORDERED):
        return _ORDERED[predicate](a, b)
    return ~_ORDERED[_NEGATION_OF[predicate - len(_ORDERED)]](a, b)


def _round_half_away(a: Tensor) -> Tensor:
    return torch.where(a.frac().abs() == 0.5, a.trunc() + a.sign(), a.round())


def _cube_root(a: Tensor) -> Tensor:
    return a.abs().pow(1 / 3).copysign(a)


def _integer_power(a: Tensor, exponent: Tensor) -> Tensor:
    return torch.pow(a, exponent.double()).to(a.dtype)


_FUNCTIONS: dict[str, _Function] = {
    **{f"math.{name}": getattr(torch, name) for name in _SAME_NAME.split()},
    "arith.addf": torch.add,
    "arith.subf": torch.sub,
    "arith.mulf": torch.mul,
    "arith.divf": torch.div,
    "arith.remf": torch.fmod,
    "arith.negf": torch.neg,
    "arith.maximumf": torch.maximum,
    "arith.minimumf": torch.minimum,
    "arith.maxnumf": torch.fmax,
    "arith.minnumf": torch.fmin,
    "arith.maximumnumf": torch.fmax,
    "arith.minimumnumf": torch.fmin,
    "math.absf": torch.abs,
    "math.cbrt": _cube_root,
    "math.clampf": torch.clamp,
    "math.fma": lambda a, b, c: a * b + c,
    "math.fpowi": _integer_power,
    "math.powf": torch.pow,
    "math.round": _round_half_away,
    "math.roundeven": torch.round,
}


def _handler(function: _Function) -> Handler:
    return pointwise(lambda _op, *values: function(*values))


HANDLERS: dict[str, Handler] = {
    **{name: _handler(function) for name, function in _FUNCTIONS.items()},
    "arith.cmpf": pointwise(_compare),
    "math.sincos": pointwise(lambda _op, a: (a.sin(), a.cos())),
}
