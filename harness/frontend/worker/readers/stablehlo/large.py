"""StableHLO's common operations in PyTorch, for tensors that the interpreter is too slow for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.stablehlo import attributes
from harness.frontend.worker.readers.stablehlo.attributes import integers
from harness.frontend.worker.readers.stablehlo.kins import SAME_ON_FLOATS
from harness.frontend.worker.readers.types import dtype_of

_COMBINERS: dict[str | None, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "add": (torch.sum, torch.add),
    "maximum": (torch.amax, torch.maximum),
    "minimum": (torch.amin, torch.minimum),
}


def evaluate(op: ir.Operation, operands: list[Tensor]) -> Tensor | None:
    """Returns the result, or None if this form of the operation is not covered."""
    name = op.name.removeprefix("stablehlo.")
    match name:
        case "select":
            return torch.where(operands[0], operands[1], operands[2])
        case "concatenate":
            return torch.cat(operands, op.attributes["dimension"].value)
        case "slice":
            bounds = (integers(op, key) for key in ("start_indices", "limit_indices", "strides"))
            return operands[0][tuple(map(slice, *bounds))]
        case "pad":
            low, high = integers(op, "edge_padding_low"), integers(op, "edge_padding_high")
            steps = [n + 1 for n in integers(op, "interior_padding")]
            return _padded(operands[0], operands[1], low, high, steps)
        case "dot" | "dot_general":
            return _product(op, operands, _dot)
    if not operands or not all(tensor.is_floating_point() for tensor in operands):
        return None
    function: Any = getattr(torch, SAME_ON_FLOATS.get(name, ""), None)
    match name:
        case "compare" if "TOTALORDER" not in str(op):
            function = getattr(torch, str(op.attributes["comparison_direction"])[-3:-1].lower())
        case "clamp":
            return operands[1].maximum(operands[0]).minimum(operands[2])
        case "convolution" if _is_plain_convolution(op, operands[0]):
            return _product(op, operands, _convolution)
        case "reduce" | "reduce_window" if attributes.combiner(op) in _COMBINERS:
            return _reduction(op, *operands)
    return function(*operands) if function else None


def _product(op: ir.Operation, operands: list[Tensor], how: Callable[..., Tensor]) -> Tensor:
    dtype = dtype_of(op.result.type)
    wide = torch.promote_types(dtype, torch.result_type(*operands))
    return how(op, *(tensor.to(wide) for tensor in operands)).to(dtype)


def _dot(op: ir.Operation, left: Tensor, right: Tensor) -> Tensor:
    if op.name == "stablehlo.dot":
        return left @ right
    matrices, sizes = [], []
    for side, tensor in (("lhs", left), ("rhs", right)):
        batch, summed = (
            attributes.dot_dimensions(op, side, k) for k in ("batching", "contracting")
        )
        free = [dim for dim in range(tensor.dim()) if dim not in (*batch, *summed)]
        shapes = [[tensor.shape[dim] for dim in dims] for dims in (batch, free, summed)]
        matrices.append(tensor.permute([*batch, *free, *summed]).reshape([*map(math.prod, shapes)]))
        sizes += shapes[1] if side == "rhs" else shapes[0] + shapes[1]
    return torch.bmm(matrices[0], matrices[1].mT).reshape(sizes)


def _is_plain_convolution(op: ir.Operation, data: Tensor) -> bool:
    return 3 <= data.dim() <= 5 and op.attributes["batch_group_count"].value == 1


def _convolution(op: ir.Operation, data: Tensor, kernel: Tensor) -> Tensor:
    of_data, of_kernel, of_result = attributes.convolution_layouts(op)
    ones = [1] * (data.dim() - 2)
    edges = [0] * 4 + (integers(op, "padding") or [0] * 2 * len(ones))
    steps = [1, 1, *(integers(op, "lhs_dilation") or ones)]
    data = _padded(data.permute(of_data), data.new_zeros(()), edges[::2], edges[1::2], steps)
    kernel = kernel.permute(of_kernel)
    if flipped := [dim for dim, flag in enumerate(integers(op, "window_reversal"), 2) if flag]:
        kernel = kernel.flip(flipped)
    strides, dilations = (integers(op, key) or ones for key in ("window_strides", "rhs_dilation"))
    groups, convolve = op.attributes["feature_group_count"].value, f"conv{len(ones)}d"
    result: Tensor = getattr(torch, convolve)(data, kernel, None, strides, 0, dilations, groups)
    return result.movedim(list(range(data.dim())), of_result)


def _reduction(op: ir.Operation, data: Tensor, initial: Tensor) -> Tensor | None:
    dims = integers(op, "dimensions")
    if window := integers(op, "window_dimensions"):
        ones, edges = [1] * len(window), integers(op, "padding") or [0] * 2 * len(window)
        keys = "base_dilations", "window_strides", "window_dilations"
        steps, strides, dilations = (integers(op, key) or ones for key in keys)
        data = _padded(data, initial, edges[::2], edges[1::2], steps)
        for dim, (size, stride, step) in enumerate(zip(window, strides, dilations, strict=True)):
            data = data.unfold(dim, (size - 1) * step + 1, stride)[..., ::step]
        dims = list(range(len(window), data.dim()))
    if not dims or dtype_of(op.result.type) != data.dtype:
        return None
    reduce, combine = _COMBINERS[attributes.combiner(op)]
    result = reduce(data, dims)
    return result if combine is torch.add and not initial else combine(result, initial)


def _padded(
    data: Tensor, value: Tensor, low: Sequence[int], high: Sequence[int], steps: Sequence[int]
) -> Tensor:
    """Spreads the elements `steps` apart, and pads the edges. A negative width cuts."""
    if not any([*low, *high]) and all(step == 1 for step in steps):
        return data
    sizes, filled, kept = [], [], []
    for size, before, after, step in zip(data.shape, low, high, steps, strict=True):
        end = max(before, 0) + max((size - 1) * step + 1, 0)
        sizes.append(end + max(after, 0))
        filled.append(slice(max(before, 0), end, step))
        kept.append(slice(max(-before, 0), end + after))
    padded = value.expand(sizes).clone()
    padded[tuple(filled)] = data
    return padded[tuple(kept)]
