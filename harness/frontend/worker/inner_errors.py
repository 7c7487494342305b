"""The errors that a correct kernel makes inside one operation, before it rounds the result.

They show where a result is small because its terms cancel. docs/verdict.md lists them.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.core import summation
from harness.frontend.worker import operations
from harness.frontend.worker.accumulation import terms_in_sequence
from harness.frontend.worker.dtypes import BY_DTYPE, NARROW
from harness.frontend.worker.lanes import REFERENCE, Lanes
from harness.frontend.worker.op_call import OpCall, is_floating
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.rounding import APPROXIMATION_ERROR, magnitudes, relative_rounding, rms
from harness.frontend.worker.survey import Survey

# The chance that is ruled out when a result is smaller than its terms suggest.
_UNLIKELY = 1e-4
_SAMPLED_SUMS, _SHORT_SUM = 4, 32
# A sum that is off by more has stalled, and is about as far off each time. The verdict's margin for
# chance is then not needed, and would only make the output too uncertain to judge.
_STALLED = 0.03
# How near a sum is to the most that terms of its size can give, if they are within about 1 %.
_EQUAL_TERMS = 1e-4
# A reduction this short errs about 3 times as much as PyTorch if it rounds each partial sum, which
# passes for sound. Among many results, though, one is always unlucky.
_NARROW_SUM, _MANY = 16, 32
_ROWS_FOR_A_COLUMN_MEAN = 8


def sum_errors(op: OpOverload, arguments: Arguments, result: Tensor) -> dict[str, float]:
    """Returns the relative error of a sum in sequence, for each operand that is summed.

    PyTorch's operations add in float32, beside which a narrow result's own rounding is large.
    """
    asked = terms_in_sequence() if result.is_floating_point() else 0
    if not (asked > 1 and result.dtype in BY_DTYPE) and result.dtype != torch.float32:
        return {}
    kind, errors = BY_DTYPE[result.dtype], {}
    if asked > 1 and operations.name_of(op) == "add":
        return {"self": summation.typical_error(asked, kind)}
    for name, terms in operations.sums(op, arguments, result).items():
        errors[name] = summation.typical_error(terms := asked or terms, kind)
        if terms >= _SHORT_SUM and arguments[name].numel():
            sample = _sample_of_sums(op, arguments, name, int(terms))
            measured = summation.measured_error(sample.numpy(), kind)
            errors[name] = max(errors[name], min(measured, max(_STALLED, measured / 3)))
    return errors


def narrow_sum(dtype: torch.dtype) -> str:
    return f"asks for a sum of {terms_in_sequence():,} terms in {BY_DTYPE[dtype].mlir}"


def _sample_of_sums(op: OpOverload, arguments: Arguments, name: str, terms: int) -> Tensor:
    """Returns rows of terms like those that the operation adds up."""

    def rows(tensor: Tensor, dims: Any = None) -> Tensor:
        dims = [dims] if isinstance(dims, int) else list(dims or [])
        flat = tensor.detach().movedim(dims, list(range(-len(dims), 0))).reshape(-1)
        flat = flat.repeat(-(-terms // len(flat))) if len(flat) < terms else flat
        whole = flat[: len(flat) // terms * terms].view(-1, terms)
        return whole[torch.linspace(0, len(whole) - 1, _SAMPLED_SUMS).long()].double()

    if operations.is_attention(op):
        return rows(arguments[name], -2) if name == "value" else rows(arguments[name]) ** 2
    if operations.name_of(op) == "convolution":
        return rows(arguments[name], 1) * rows(arguments["weight"])
    if operations.is_product(op):
        right = next(arguments[k] for k in ("mat2", "batch2", "vec", "tensor") if k in arguments)
        return rows(arguments[name]) * rows(right, max(right.dim() - 2, 0))
    sample = rows(arguments[name], arguments.get("dim"))
    return sample if operations.is_linear(op) else torch.cat([sample, sample**2])


def of(call: OpCall, lanes: Lanes, reference: Tensor, survey: Survey) -> Iterator[Tensor]:
    """Yields RMS errors for each element of a call's first result."""
    op, arguments, dtype = call.op, call.arguments, call.real[0].dtype
    if not operations.is_linear(op):
        if (size := _size_of_steps(op, arguments, reference)) is not None:
            yield size * _roundings(reference, dtype)
        if dtype == torch.float32 and operations.is_approximated(op):
            yield magnitudes(reference) * (APPROXIMATION_ERROR / 2)  # even where it is flat
        if (rounded := _rounded_constant(op, arguments, dtype)) is not None:
            other = call.repeat(call.on_lane(lanes, REFERENCE) | {"other": rounded})[0]
            yield magnitudes(other - reference)
    elif dtype in NARROW and not _has_whole_numbers(arguments, reference):
        terms = max(*operations.sums(op, arguments, reference).values(), 1)
        size = _size_of_terms(op, call.on_lane(lanes, 1), terms)
        # Terms cancel by chance in a few elements. Where they cancel in all, that is the program's
        # purpose, and only a sum in float32 serves it.
        luck, kept = 2 * _UNLIKELY ** (-1 / reference.numel()), rms(reference) / (rms(size) or 1)
        if luck * kept < 1:
            survey.note(cancelled_terms=max(survey.facts.cancelled_terms, rms(size)))
        error = _roundings(reference, dtype)
        if terms <= _NARROW_SUM and reference.numel() >= _MANY and not operations.is_product(op):
            error = max(error, relative_rounding(dtype) * math.sqrt(terms) / 2)
        error *= min(1.0, luck * kept)
        yield size * max(error, summation.typical_error(terms))
        if terms <= _SHORT_SUM:
            most = _size_of_terms(op, call.on_lane(lanes, REFERENCE), terms) * math.sqrt(terms)
            total = magnitudes(reference)
            are_equal = (total / most - 1).abs() < _EQUAL_TERMS
            # Equal terms all round the same way, so their error grows with their number.
            yield total * are_equal * (relative_rounding(dtype) * terms / 4)


def _has_whole_numbers(arguments: Arguments, reference: Tensor) -> bool:
    floats = filter(is_floating, (reference, *arguments.values()))
    return all((values == values.round()).all() for values in floats)


def _size_of_terms(op: OpOverload, operands: Arguments, terms: float) -> Tensor:
    """For a linear operation, returns the size of each element if its terms had random signs."""
    squares = {
        name: value**2 if is_floating(value) or name in ("alpha", "beta") else value
        for name, value in operands.items()
    }
    total = magnitudes(operations.call(op, squares))
    return (total / terms if operations.is_average(op) else total).sqrt_()


def _size_of_steps(op: OpOverload, arguments: Arguments, reference: Tensor) -> Tensor | None:
    """Returns the size of the values that a function of several steps rounds on its way."""
    name = operations.name_of(op)
    if name in ("add", "sub", "rsub") and arguments.get("alpha", 1) != 1:
        scaled = arguments["self" if name == "rsub" else "other"] * arguments["alpha"]
        return magnitudes(torch.as_tensor(scaled))
    if not operations.is_fused(op, arguments) or operations.never_cancels(op):
        return None
    size = magnitudes(reference)
    if name in ("_softmax", "_safe_softmax"):  # the largest score is subtracted before exp
        return size * magnitudes((reference / reference.amax(arguments["dim"], True)).log())
    if name == "native_layer_norm":
        weight, bias = arguments["weight"], arguments["bias"]
        # Centring a row rounds its mean. Where that is far above its spread, only f32 will do.
        axes = list(range(-len(arguments["normalized_shape"]), 0))
        variance, mean = torch.var_mean(
            arguments["input"].float(), axes, correction=0, keepdim=True
        )
        size = (1 + (mean**2 / variance).nan_to_num_(0.0)).sqrt_().clamp_(max=2)
        size = size if weight is None else size * magnitudes(weight)
        return size if bias is None else torch.hypot(size, magnitudes(bias))
    if name in ("sigmoid", "silu"):  # their steps add positive terms, multiply and divide
        return size
    if name == "_log_softmax":
        along = arguments["dim"], -1
        return _typical(size.transpose(*along)).clamp(max=1).transpose(*along)
    if operations.is_pointwise(op):  # it works with its own element and with constants
        own = map(magnitudes, filter(is_floating, arguments.values()))
        return torch.minimum(_typical(size), reduce(torch.maximum, own, torch.ones(())))
    return _typical(size)


def _rounded_constant(op: OpOverload, arguments: Arguments, dtype: torch.dtype) -> Any:
    """Returns a constant such as 0.1 as a kernel rounds it. PyTorch keeps it in float32."""
    if dtype not in NARROW or operations.name_of(op) not in ("add", "sub", "rsub", "mul", "div"):
        return None
    constant = arguments["other"]
    if isinstance(constant, Tensor) and constant.dim():
        return None
    exact = float(constant)
    rounded = torch.tensor(exact, dtype=torch.float64).to(dtype).double()
    # One that overflows or underflows the type is not merely rounded.
    if not 0 < abs(rounded - exact) <= torch.finfo(dtype).eps * abs(exact):
        return None
    return rounded if isinstance(constant, Tensor) else float(rounded)


def _roundings(reference: Tensor, dtype: torch.dtype) -> float:
    """Half a rounding, and more in a small result, where an element has few peers."""
    return relative_rounding(dtype) * (0.5 + 0.5 / math.sqrt(reference.numel()))


def _typical(size: Tensor) -> Tensor:
    """Returns the mean of each element's row, or of its column where that is smaller."""
    if not size.dim():
        return size
    in_row, rows = size.mean(-1, keepdim=True), size.reshape(-1, size.shape[-1])
    return in_row if len(rows) < _ROWS_FOR_A_COLUMN_MEAN else torch.minimum(in_row, rows.mean(0))
