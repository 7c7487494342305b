"""Checks tensors against a function's signature, or generates seeded random inputs for it."""

import math
from collections.abc import Sequence

import numpy as np

from harness.core.bundle import TensorType
from harness.core.errors import UsageError
from harness.core.expected import Array
from harness.core.mlir_types import DYNAMIC_SIZE, Slot
from harness.core.number_types import BY_NAME, is_floating
from harness.importers.numpy_files import Unreadable
from harness.importers.signature import Signature
from harness.importers.tensor_files import MAX_BYTES, Tensor, check_shape

# Valid both as divisors and as indices into most axes.
_LEAST_INTEGER, _GREATEST_INTEGER = 1, 3
_DOMAIN = 0.1, 0.9


def fitted_inputs(tensors: Sequence[Tensor], signature: Signature) -> list[Array]:
    return _fitted(tensors, signature.arguments, signature.name, "argument", "input")


def fitted_results(tensors: Sequence[Tensor], signature: Signature) -> list[Array]:
    return _fitted(tensors, signature.results, signature.name, "result", "expected value")


def _fitted(
    tensors: Sequence[Tensor], slots: Sequence[Slot], function: str, role: str, noun: str
) -> list[Array]:
    if len(tensors) != len(slots):
        types = ", ".join(map(str, slots[:8])) + ", ..." * (len(slots) > 8)
        raise UsageError(
            f"@{function} has {len(slots)} {role}{'s' * (len(slots) != 1)} ({types}), but got "
            f"{len(tensors)} {noun}{'s' * (len(tensors) != 1)}. Give one for each, in order."
        )
    arrays = []
    for index, (tensor, slot) in enumerate(zip(tensors, slots, strict=True)):
        array = tensor.array
        if tensor.signless and slot.dtype == f"u{array.dtype.name}":
            array = array.view(slot.dtype)
        if slot.scalar and tensor.is_untyped:
            array = _as_scalar(array, slot)
        if not fits(own := TensorType.of(array), slot):
            raise UsageError(
                f"{tensor.origin} is {own}, but {role} "
                f"{index} of @{function} is {slot}. Check the order, or save it as that."
            )
        arrays.append(array)
    return arrays


def _as_scalar(number: Array, slot: Slot) -> Array:
    """Gives a number that was written with no type the slot's, unless that would change it."""
    with np.errstate(all="ignore"):
        typed = number.astype(BY_NAME[slot.dtype or ""].dtype)
    is_kept = np.isinf(typed) == np.isinf(number) if is_floating(typed.dtype) else typed == number
    return typed if is_kept else number


def fits(tensor: TensorType, slot: Slot) -> bool:
    name = tensor.dtype
    if slot.element and slot.element.startswith("i"):  # MLIR's builtin integers are signless
        name = name.removeprefix("u")
    dims = tensor.shape if slot.dims is None else slot.dims
    if slot.dtype not in (None, name) or len(dims) != len(tensor.shape):
        return False
    return all(n in (None, own) for n, own in zip(dims, tensor.shape, strict=True))


def why_not_generated(signature: Signature) -> str | None:
    total = 0
    for index, slot in enumerate(signature.arguments):
        if slot.dims is None or slot.dtype is None:
            return f"argument {index} is {slot}, which states no shape or type; give --input"
        try:
            check_shape(shape_of(slot), slot.dtype)
        except Unreadable:
            return f"argument {index} is {slot}, which is too large to generate"
        total += math.prod(shape_of(slot)) * BY_NAME[slot.dtype].bytes
    if total > MAX_BYTES:
        return f"its inputs are over the limit of {MAX_BYTES // 2**30} GiB to generate"
    return None


def shape_of(slot: Slot) -> tuple[int, ...]:
    return tuple(DYNAMIC_SIZE if n is None else n for n in slot.dims or ())


def type_of(slot: Slot, array: Array | None = None) -> TensorType:
    """Without an array, unknown parts get defaults, which a .npy output overrides."""
    if array is None:
        return TensorType(shape_of(slot), slot.dtype or "float32", slot.scalar)
    return TensorType(array.shape, array.dtype.name, slot.scalar)


def generated(slots: Sequence[Slot], seed: int, *, in_domain: bool = False) -> list[Array]:
    """With `in_domain`, floats lie where roots, logarithms and the like are defined."""
    random, arrays = np.random.default_rng(seed), []
    for slot in slots:
        shape, dtype = shape_of(slot), BY_NAME[slot.dtype or ""].dtype
        values: Array
        if is_floating(dtype) and in_domain:
            values = random.uniform(*_DOMAIN, shape)
        elif is_floating(dtype):
            values = random.standard_normal(shape, np.float32)
        elif dtype.kind == "b":
            values = random.integers(0, 2, shape, np.uint8)
        else:
            values = random.integers(_LEAST_INTEGER, _GREATEST_INTEGER + 1, shape, np.uint8)
        arrays.append(np.asarray(values, dtype))
    return arrays
