"""Maps PyTorch's dtypes to the harness's number types."""

from typing import Any

import torch
from torch import Tensor

from harness.core.expected import Array
from harness.core.number_types import NUMBER_TYPES, NumberType

BY_DTYPE: dict[torch.dtype, NumberType] = {
    getattr(torch, each.torch): each for each in NUMBER_TYPES if each.torch
}
NARROW = tuple(dtype for dtype, each in BY_DTYPE.items() if each.is_narrow)


def widened(value: Any) -> Any:
    """Converts a tensor or dtype narrower than float32 to float32, and leaves the rest alone."""
    if isinstance(value, Tensor):
        return value.float() if value.dtype in NARROW else value
    return torch.float32 if isinstance(value, torch.dtype) and value in NARROW else value


def to_numpy(tensor: Tensor) -> Array:
    if (each := BY_DTYPE.get(tensor.dtype)) and not each.in_numpy:
        bits = tensor.view(getattr(torch, f"int{8 * each.bytes}"))
        return to_numpy(bits).view(each.dtype)
    return tensor.detach().contiguous().numpy()
