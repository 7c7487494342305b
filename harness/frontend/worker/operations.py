"""Classifies ATen operations: data movement, reductions, discontinuous functions and so on."""

import math
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload

from harness.frontend.worker.dtypes import QUANTISED

Arguments = Mapping[str, Any]

FOREIGN = "foreign"  # starts the namespace of an operation from readers/foreign.py

_MOVES = frozenset(
    """_to_copy _unsafe_index _unsafe_index_put cat clone constant_pad_nd copy diag_embed
    diagonal_scatter embedding fill flip full full_like gather im2col index index_copy index_fill
    index_put _index_put_impl index_select masked_fill masked_scatter masked_select new_full
    new_ones new_zeros ones ones_like pixel_shuffle pixel_unshuffle put reflection_pad1d
    reflection_pad2d reflection_pad3d repeat replication_pad1d replication_pad2d replication_pad3d
    roll scalar_tensor scatter select_scatter slice_scatter stack take tril triu where zero zeros
    zeros_like upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    channel_shuffle lift_fresh_copy""".split()  # noqa: SIM905
)
# Arguments of those operations that select data, rather than hold it.
SELECTORS = frozenset({"index", "indices", "condition", "mask"})
FILL_VALUES = frozenset({"value", "fill_value", "s"})
UNINITIALISED = frozenset({"empty", "empty_like", "empty_strided", "new_empty"})
RANKINGS = frozenset({"argmax", "argmin", "topk", "sort", "max", "min", "kthvalue", "median"})
_ROUNDINGS = frozenset(
    {"round", "floor", "ceil", "trunc", "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams"}
    | {f"fake_quantize_per_{part}_affine_cachemask" for part in ("tensor", "channel")}
)
_STEPS = frozenset(
    {"eq", "floor_divide", "fmod", "frac", "ge", "gt", "le", "lt", "ne", "remainder", "sign"}
    | {"sgn", "signbit", "threshold", "bucketize", *_ROUNDINGS}
)
# Matrix products, and the name of their left operand.
_PRODUCTS = {"mm": "self", "bmm": "self", "mv": "self", "dot": "self", "addmm": "mat1"}
_PRODUCTS |= {"baddbmm": "batch1", "addbmm": "batch1", "addmv": "mat"}
_REDUCTIONS = frozenset(
    {"sum", "nansum", "mean", "var", "std", "var_mean", "std_mean", "linalg_vector_norm", "prod"}
    | {"avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "nll_loss_forward", "mse_loss"}
)
_APPROXIMATED = re.compile(
    r"a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p|it)?|erf(c|inv)?|pow|sigmoid|[gs]?elu|silu"
    r"|mish|softplus|log_sigmoid_forward"
)
_SINGLE_STEPS = frozenset(
    {"abs", "add", "amax", "amin", "clamp", "div", "maximum", "minimum", "mul", "neg", "relu"}
    | {"rsub", "sqrt", "sub", "convolution", *_PRODUCTS}
)
_AVERAGES = frozenset({"mean", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d"})
_LINEAR = frozenset(
    {"sum", "nansum", "cumsum", "index_add", "scatter_add", "convolution", *_PRODUCTS, *_AVERAGES}
)
# These select, multiply, or add up positive terms, so their error is relative to each result.
_NEVER_CANCEL = re.compile(
    r"exp2?|pow|rsqrt|reciprocal|(cum)?prod|var|std|linalg_vector_norm|mse_loss|hardtanh"
    r"|clamp_m(in|ax)|(cum|f)?m(ax|in)|aminmax|topk|sort|kthvalue|median|.*max_pool.*"
)
# Flat on one side of a threshold, where the operand's error does not show.
KINKED = frozenset({"relu", "clamp", "clamp_min", "clamp_max", "hardtanh", "maximum", "minimum"})
# Pointwise, and exact wherever the result is an operand or its negative.
SELECTING = KINKED | {"abs", "neg", "leaky_relu"}
# Interpolation by another library's kernel, whose own weights may be exact.
FOREIGN_SAMPLER = "upsample"
_LOOKUPS = frozenset({"embedding", "gather", "index", "index_select", "take", "_unsafe_index"})
_ALONG_A_DIMENSION = frozenset({"_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod"})


def name_of(op: OpOverload) -> str:
    """Returns the base name, which is the same for an operation and its in-place form."""
    return str(op.overloadpacket.__name__).removesuffix("_")


def operation_of(node: fx.Node) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", ""))


def with_true_schema(op: OpOverload, args: Any) -> OpOverload:
    """A batch norm in training updates its statistics, which only its twin's schema declares."""
    updates = op is torch.ops.aten.native_batch_norm.default and args[5] and args[3] is not None
    return torch.ops.aten._native_batch_norm_legit.default if updates else op


def named_arguments(op: OpOverload, args: Any, kwargs: Arguments) -> dict[str, Any]:
    names = (argument.name for argument in op._schema.arguments)
    return {**dict(zip(names, args, strict=False)), **kwargs}


def call(op: OpOverload, arguments: Arguments) -> Any:
    keyword_only = {argument.name for argument in op._schema.arguments if argument.kwarg_only}
    positional = (value for name, value in arguments.items() if name not in keyword_only)
    return op(*positional, **{k: v for k, v in arguments.items() if k in keyword_only})


def written_arguments(op: OpOverload) -> list[str]:
    return [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]


def only_moves_data(op: OpOverload, arguments: Arguments) -> bool:
    adds = arguments.get("accumulate") or arguments.get("reduce")
    return name_of(op) in _MOVES and not adds and not is_step(op, arguments)


def is_step(op: OpOverload, arguments: Arguments) -> bool:
    """Returns whether it is a step function: a tiny change to a float operand can make it jump."""
    name = name_of(op)
    if name == "_to_copy" and (dtype := arguments.get("dtype")):
        return _has_steps(arguments["self"].dtype, dtype)
    if name == "copy" and isinstance(source := arguments["src"], Tensor):
        return _has_steps(source.dtype, arguments["self"].dtype)
    return name in _STEPS or bool(arguments.get("rounding_mode"))


def quantises(op: OpOverload, arguments: Arguments, result: Tensor) -> bool:
    """Returns whether it is a step that gives codes: a rounding, or a cast to a coarse type."""
    is_one = name_of(op) in (*_ROUNDINGS, "_to_copy", "copy") and is_step(op, arguments)
    return is_one and result.dtype != torch.bool


def marks_as_quantised(op: OpOverload, result: Tensor) -> bool:
    """Of the steps that give codes, a floor or a cast to a wide integer also computes indices."""
    return result.element_size() == 1 or re.search("round|quantize", name_of(op)) is not None


def _has_steps(source: torch.dtype, target: torch.dtype) -> bool:
    """Whether a cast quantises: to an integer, or to a float of 8 bits."""
    is_coarse = not target.is_floating_point or target in QUANTISED
    return source.is_floating_point and source != target and is_coarse


def is_approximated(op: OpOverload) -> bool:
    """Returns whether compilers use a polynomial for it, where PyTorch is nearly exact."""
    return _APPROXIMATED.fullmatch(name_of(op)) is not None


def is_fused(op: OpOverload, arguments: Arguments) -> bool:
    """Returns whether a correct kernel may compute it in several steps, rounding after each."""
    is_plain = only_moves_data(op, arguments) or is_step(op, arguments)
    return not is_plain and name_of(op) not in _SINGLE_STEPS


def is_linear(op: OpOverload) -> bool:
    """Returns whether each element of the result is a plain sum of products of the operands."""
    return name_of(op) in _LINEAR


def is_average(op: OpOverload) -> bool:
    return name_of(op) in _AVERAGES


def never_cancels(op: OpOverload) -> bool:
    return _NEVER_CANCEL.fullmatch(name_of(op)) is not None


def is_pointwise(op: OpOverload) -> bool:
    others = "_to_copy", "floor_divide", "masked_fill", "rsub", "where", "__and_", "__or_"
    return torch.Tag.pointwise in op.tags or name_of(op) in others


def is_lookup(op: OpOverload) -> bool:
    return name_of(op) in _LOOKUPS


def is_attention(op: OpOverload) -> bool:
    return name_of(op).startswith("_scaled_dot_product")


def is_product(op: OpOverload) -> bool:
    return name_of(op) in _PRODUCTS or name_of(op) == "convolution" or is_attention(op)


def sums(op: OpOverload, arguments: Arguments, result: Tensor) -> dict[str, float]:
    """Returns the number of terms in one sum, for each operand that the operation reduces."""
    name = name_of(op)
    if op.namespace.startswith(FOREIGN) and "terms" in arguments:
        return {next(iter(arguments)): arguments["terms"]}
    if name in _PRODUCTS:
        return {_PRODUCTS[name]: arguments[_PRODUCTS[name]].shape[-1]}
    if name == "convolution":
        weight = arguments["weight"]
        channels = arguments["input"].shape[1] // arguments["groups"]
        return {"input": channels * math.prod(weight.shape[2:])}
    if name == "convolution_backward":  # over the outputs for an input, and the places for a weight
        gradient, weight = arguments["grad_output"], arguments["weight"]
        for_input = gradient.shape[1] // arguments["groups"] * math.prod(weight.shape[2:])
        return {"grad_output": max(for_input, gradient.numel() / max(gradient.shape[1], 1))}
    if name.endswith("norm_backward"):  # over what was normalised, and over the rest for a weight
        gradient = arguments["grad_out"]
        groups = arguments.get("mean", arguments.get("save_mean"))
        return {"grad_out": max(n := max(groups.numel(), 1), gradient.numel() / n)}
    if name.endswith("softmax_backward_data") and result.dim():
        return {"grad_output": result.shape[arguments["dim"]]}
    if is_attention(op):
        return {"query": arguments["query"].shape[-1], "value": arguments["value"].shape[-2]}
    if name == "native_layer_norm":
        return {"input": math.prod(arguments["normalized_shape"])}
    if name == "native_group_norm":
        return {"input": arguments["C"] * arguments["HxW"] // arguments["group"]}
    if name in ("native_batch_norm", "_native_batch_norm_legit") and arguments["training"]:
        return {"input": result.numel() / max(result.shape[1], 1)}
    if name in _ALONG_A_DIMENSION and result.dim():
        return {"self": result.shape[arguments["dim"]]}
    if name in ("avg_pool2d", "avg_pool3d"):  # windows may overlap
        window = arguments["kernel_size"]
        return {"self": math.prod(window) ** (int(name[-2]) if len(window) == 1 else 1)}
    if name in _REDUCTIONS:
        return {"self": arguments["self"].numel() / max(result.numel(), 1)}
    if name in ("index_add", "scatter_add", "scatter_reduce") or arguments.get("accumulate"):
        added = next(key for key in ("source", "src", "values") if key in arguments)
        # At worst, every value is added to the same element.
        return {added: max(arguments[added].shape, default=1)}
    return {}


def flops(op: OpOverload, arguments: Arguments, result: Tensor) -> float:
    lengths = sums(op, arguments, result)
    if is_attention(op):
        return 4.0 * result.numel() * lengths["value"]
    if name_of(op) == "convolution_backward":
        products = arguments["grad_output"].numel() * math.prod(arguments["weight"].shape[1:])
        return float(2 * products * sum(arguments["output_mask"][:2]))
    if is_product(op):
        return 2.0 * result.numel() * max(lengths.values())
    return float(result.numel())


def is_view(op: OpOverload) -> bool:
    return op.is_view or torch.Tag.inplace_view in op.tags or name_of(op) == "_unsafe_view"


def gives_ranks(op: OpOverload, arguments: Arguments, last_result: Tensor) -> bool:
    """Returns whether `last_result` holds indices that ties, or near ties, could change."""
    if name_of(op) not in RANKINGS or last_result.dtype != torch.int64:
        return False
    return arguments["self"].is_floating_point() or not orders_its_ties(op, arguments)


def orders_its_ties(op: OpOverload, arguments: Arguments) -> bool:
    """Returns whether PyTorch guarantees that the first of equal scores wins."""
    return name_of(op) not in ("topk", "sort", "kthvalue") or bool(arguments.get("stable"))


def ranked_dimension(op: OpOverload, arguments: Arguments) -> int | None:
    last_by_default = name_of(op) in ("topk", "sort", "kthvalue")
    dim: int | None = arguments.get("dim", -1 if last_by_default else None)
    return None if dim is None else dim % max(arguments["self"].dim(), 1)
