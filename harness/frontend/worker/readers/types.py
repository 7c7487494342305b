"""MLIR's types in PyTorch's terms."""

import torch
from iree.compiler import ir

from harness.core.mlir_types import parse_type
from harness.core.number_types import BY_MLIR
from harness.frontend.worker.readers.errors import Unreadable

_DTYPES: dict[str, torch.dtype] = {
    **{name: getattr(torch, each.name) for name, each in BY_MLIR.items()},
    "index": torch.int64,
    "complex<f32>": torch.complex64,
    "complex<f64>": torch.complex128,
}


def dtype_of(mlir_type: ir.Type | str) -> torch.dtype:
    """Returns the dtype of a scalar type, or of the elements of a builtin or torch tensor."""
    slot = parse_type(str(mlir_type))
    if (dtype := _DTYPES.get(slot.element or slot.text)) is None:
        raise Unreadable(f"PyTorch has no type for {mlir_type}")
    return dtype


def dims_of(mlir_type: ir.Type | str) -> tuple[int | None, ...] | None:
    """Returns a tensor type's sizes, with None for a dynamic one. None if it states no rank."""
    slot = parse_type(str(mlir_type))
    return slot.dims if slot.is_tensor else None
