"""Maps PyTorch's dtypes to the harness's number types."""

from typing import Any

import torch
from torch import Tensor

from harness.core.expected import Array
from harness.core.number_types import NUMBER_TYPES, NumberType

BY_DTYPE: dict[torch.dtype, NumberType] = {
    getattr(torch, each.torch): each for each in NUMBER_TYPES if each.torch
}
QUANTISED = tuple(dtype for dtype, each in BY_DTYPE.items() if each.is_quantised)
NARROW = tuple(d for d, each in BY_DTYPE.items() if each.is_narrow and d not in QUANTISED)


def is_cast_by_variants(tensor: Tensor) -> bool:
    """A float of 8 bits or fewer holds quantised values, which are part of the program."""
    return tensor.is_floating_point() and tensor.element_size() > 1


def widened(value: Any) -> Any:
    """Converts a tensor or dtype narrower than float32 to float32, and leaves the rest alone."""
    if isinstance(value, Tensor):
        return value.float() if value.dtype in NARROW else value
    return torch.float32 if isinstance(value, torch.dtype) and value in NARROW else value


def dequantised(tensor: Tensor) -> Tensor:
    """PyTorch has hardly any arithmetic on 8-bit floats, not even comparisons."""
    return tensor.float() if tensor.dtype in QUANTISED else tensor


def to_numpy(tensor: Tensor) -> Array:
    if (each := BY_DTYPE.get(tensor.dtype)) and not each.in_numpy:
        bits = tensor.view(getattr(torch, f"int{8 * each.bytes}"))
        return to_numpy(bits).view(each.dtype)
    return tensor.detach().contiguous().numpy()
