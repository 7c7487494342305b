"""Quantised operations in plain steps, which work in float64 too, as PyTorch's kernels do not."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker.dtypes import widened


def _scaled_mm(
    left: Tensor,
    right: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    is_by_rows = scale_a.shape == (len(left), 1) and scale_b.shape == (1, right.shape[1])
    if scale_result is not None or not (is_by_rows or scale_a.numel() == scale_b.numel() == 1):
        cause = "_scaled_mm has a reference only with a scale for each tensor or each row"
        raise CellError(Status.UNSUPPORTED, f"{cause}, and without scale_result")
    product = (left.float() @ right.float()) * scale_a.float() * scale_b.float()
    return (product if bias is None else product + bias.float()).to(out_dtype or left.dtype)


def with_wide_scales(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Returns the arguments of `_scaled_mm`, which refuses the 16-bit scales of a variant."""
    named = {key: widened(kwargs[key]) for key in ("scale_a", "scale_b") if key in kwargs}
    return (*args[:2], *map(widened, args[2:4]), *args[4:]), kwargs | named


IN_STEPS: dict[Any, Callable[..., Tensor]] = {torch.ops.aten._scaled_mm.default: _scaled_mm}
