"""Scalars and tensors as the handlers take them, and the operands of an operation by group."""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode

from harness.frontend.worker.lanes import COMPUTED
from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.types import dims_of, dtype_of

_DYNAMIC = -(2**63)


def untracked() -> AbstractContextManager[Any]:
    """Leaves the lockstep. What is made here has one value, and no reference or trials."""
    context: AbstractContextManager[Any] = _disable_current_modes()
    return context


def is_given(value: Any) -> bool:
    """Returns whether the value is known to be the same in every lane of the lockstep."""
    mode = _get_current_dispatch_mode()
    if not isinstance(value, Tensor):
        return True
    return isinstance(mode, Lockstep) and mode.lanes.is_pristine(value)


def is_rounded(tensor: Tensor) -> bool:
    """Returns whether the lockstep has seen a rounding go into it."""
    mode = _get_current_dispatch_mode()
    with untracked():
        return isinstance(mode, Lockstep) and bool((mode.lanes.tags(tensor) & COMPUTED).any())


def has_any(mask: Callable[[], Tensor]) -> bool:
    """Looks at the yardstick's values. An export has none, and the answer is then no."""
    if torch.compiler.is_exporting():
        return False
    with untracked():
        return bool(mask().any())


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value)


def element_of(mlir_type: ir.Type) -> ir.Type:
    return mlir_type.element_type if isinstance(mlir_type, ir.ShapedType) else mlir_type


def bits_of(mlir_type: ir.Type) -> int:
    found = re.fullmatch(r"[su]?i(\d+)", str(element_of(mlir_type)))
    return int(found[1]) if found else 8 * dtype_of(mlir_type).itemsize


def container_of(mlir_type: ir.Type) -> torch.dtype:
    """Returns the dtype. An integer of a width that PyTorch lacks is kept sign-extended."""
    bits = bits_of(mlir_type)
    if bits in (1, 8, 16, 32) or bits >= 64:
        return dtype_of(mlir_type)
    return torch.int8 if bits < 8 else torch.int64


def signed(value: Tensor) -> Tensor:
    return -value.to(torch.int8) if value.dtype == torch.bool else value


def unsigned(value: Tensor, bits: int) -> Tensor:
    """Returns the value in int64. One of 64 bits stays negative if its top bit is set."""
    return value.long() if bits in (1, 64) else value.long() & (2**bits - 1)


def wrapped(value: Tensor, mlir_type: ir.Type) -> Tensor:
    """Keeps as many of an integer's low bits as the type has."""
    dtype, bits = container_of(mlir_type), bits_of(mlir_type)
    if dtype == torch.bool:
        return value if value.dtype == dtype else (value & 1).bool()
    value, spare = value.to(dtype), 8 * dtype.itemsize - bits
    return (value << spare) >> spare if spare else value


def pointwise(function: Callable[..., Tensor | Sequence[Tensor]]) -> Handler:
    """Makes a handler of a function that takes the operation, and then its operands as tensors."""

    def handler(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
        def evaluate() -> list[Tensor]:
            result = function(op, *map(as_tensor, operands))
            return [result] if isinstance(result, Tensor) else list(result)

        types = [element_of(value.type) for value in (*op.operands, *op.results)]
        is_exact = all(isinstance(each, ir.IntegerType | ir.IndexType) for each in types)
        if not is_exact or not all(map(is_given, operands)):
            return evaluate()
        with untracked():  # every lane would repeat the same arithmetic on indices
            is_index = isinstance(op.results[0].type, ir.IndexType)
            return [int(each) if is_index and not each.dim() else each for each in evaluate()]

    return handler


def groups_of(op: ir.Operation, operands: list[Any]) -> list[list[Any]]:
    """Splits the operands into the groups that the operation's definition has."""
    rest = iter(operands)
    return [list(itertools.islice(rest, size)) for size in numbers(op, "operandSegmentSizes")]


def number(op: ir.Operation, name: str) -> int:
    return int(op.attributes[name].value)


def numbers(op: ir.Operation, name: str) -> list[int]:
    """Returns an array attribute. One that is left out is empty."""
    items = op.attributes[name] if name in op.attributes else ()  # noqa: SIM401
    return [int(getattr(item, "value", item)) for item in items]


def mixed(op: ir.Operation, name: str, dynamic: Sequence[Any]) -> list[Any]:
    """Returns an array attribute, with an operand in the place of each dynamic entry."""
    rest = iter(dynamic)
    return [next(rest) if n == _DYNAMIC else n for n in numbers(op, name)]


def shape_of(mlir_type: ir.Type, dynamic: Any) -> list[int]:
    """Returns a tensor type's sizes, and takes those that are dynamic from `dynamic`."""
    rest = iter(dynamic)
    return [int(next(rest)) if size is None else size for size in dims_of(mlir_type) or ()]
