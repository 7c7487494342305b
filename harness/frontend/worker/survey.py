"""Collects a program's `Facts` as it runs: FLOPs, tensor sizes, sum lengths and overflows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.core.bundle import Facts
from harness.frontend.worker import operations
from harness.frontend.worker.dtypes import NARROW, QUANTISED, dequantised
from harness.frontend.worker.lanes import REFERENCE, Lanes
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.user_code import current_line, current_module


class Survey:
    def __init__(self, lanes: Lanes, module_paths: Mapping[int, str]) -> None:
        self.facts = Facts(trials=lanes.count - 1)
        self.module_paths = module_paths
        self.is_quantised = False
        self._lanes = lanes
        self._allowed = 1.0  # how far the noted allowance reaches, in multiples of PyTorch's error

    def note(self, **changes: Any) -> None:
        self.facts = replace(self.facts, **changes)

    def note_operands(self, leaves: list[Any]) -> None:
        for value in leaves:
            inf = nan = False
            if isinstance(value, float):
                inf, nan = math.isinf(value), math.isnan(value)
            elif isinstance(value, Tensor):
                self._note_size(value)
                given = value.is_floating_point() and self._lanes.is_pristine(value)
                if given and not math.isfinite(_largest(value := dequantised(value))):
                    inf, nan = bool(value.isinf().any()), bool(value.isnan().any())
            if inf or nan:
                self.note(
                    given_inf=self.facts.given_inf or inf, given_nan=self.facts.given_nan or nan
                )

    def note_result(
        self, op: OpOverload, arguments: Arguments, real: Tensor, reference: Tensor
    ) -> None:
        self._note_size(real)
        self.note(flops=self.facts.flops + operations.flops(op, arguments, real))
        if not real.is_floating_point():
            return
        if real.dtype in QUANTISED and _overflows_in_a_cast(op, arguments, reference, self._lanes):
            self.note(given_inf=True, given_nan=True)
        if real.dtype in NARROW and operations.is_fused(op, arguments):
            self.note(fused=True)
        if terms := _terms(op, arguments, real):
            self.note(longest_sum=max(self.facts.longest_sum, terms))
        if (reach := largest_sum(op, arguments, reference)) and reach > self.facts.largest_sum:
            self.note(largest_sum=reach, largest_sum_in=self.place(op))
        if not self.facts.overflow and dequantised(real).isinf().any():
            largest = largest_result(reference, real.dtype)
            if largest > torch.finfo(real.dtype).max:
                self.note(overflow=f"{self.place(op)} reaches {largest:.6g}")

    def note_allowance(self, op: OpOverload, allowance: str, reach: float) -> None:
        # Later operations inherit this one's error, and must add to it to take its place.
        if reach > 2 * self._allowed:
            self._allowed = reach
            self.note(allowance=f"{self.place(op)} {allowance}")

    def place(self, op: OpOverload) -> str:
        return place(op, current_module(self.module_paths))

    def _note_size(self, tensor: Tensor) -> None:
        self.note(largest_tensor_bytes=max(self.facts.largest_tensor_bytes, tensor.nbytes))


def _overflows_in_a_cast(
    op: OpOverload, arguments: Arguments, result: Tensor, lanes: Lanes
) -> bool:
    """Each form of fp8 defines what that gives, so its infinity or NaN is the right answer."""
    source = arguments.get("src", arguments.get("self"))
    if operations.name_of(op) not in ("_to_copy", "copy") or not isinstance(source, Tensor):
        return False
    return bool((~result.isfinite() & lanes.get(source, REFERENCE).isfinite()).any())


def operation_name(op: OpOverload) -> str:
    if op.namespace.startswith(operations.FOREIGN):
        return op._overloadname.replace("__", ".")
    name = operations.name_of(op).removeprefix("native_").lstrip("_")
    return "attention" if operations.is_attention(op) else name


def place(op: OpOverload, module: str = "") -> str:
    name, line = operation_name(op) + f" in {module}" * bool(module), current_line()
    return f"{name} at {line}" if line else name


def largest_result(reference: Tensor, dtype: torch.dtype) -> float:
    """Returns the largest finite magnitude, ignoring finfo.min masks, which overflow harmlessly."""
    is_mask = (reference / torch.finfo(dtype).min - 1).abs() < 0.01
    return _largest(reference.nan_to_num(0.0, 0.0, 0.0).masked_fill_(is_mask, 0.0))


def largest_sum(op: OpOverload, arguments: Arguments, reference: Tensor) -> float | None:
    terms = _terms(op, arguments, reference)
    reach = _largest_sum(op, arguments, reference, terms) if terms else math.inf
    return reach if math.isfinite(reach) else None


def _terms(op: OpOverload, arguments: Arguments, result: Tensor) -> float:
    return max(operations.sums(op, arguments, result).values(), default=0)


def _largest_sum(op: OpOverload, arguments: Arguments, result: Tensor, terms: float) -> float:
    """Estimates the operation's largest internal sum, before any division by its length."""
    name = operations.name_of(op)
    if name in ("native_layer_norm", "native_group_norm") and result.numel():
        groups = arguments["input"].double().reshape(-1, int(terms))
        return terms * max(1.0, _largest(groups.mean(1)), _largest(groups.var(1, correction=0)))
    if name in ("std", "std_mean", "linalg_vector_norm"):
        return (1 if name.endswith("norm") else terms) * _largest(result) ** 2
    if name in ("mean", "var", "var_mean", "mse_loss") or "avg_pool" in name:
        return terms * max(1.0, _largest(result))
    return _largest(result)


def _largest(values: Tensor) -> float:
    # Without a copy: this reads every weight of a model.
    return float(torch.maximum(values.amax(), -values.amin()).abs()) if values.numel() else 0.0
