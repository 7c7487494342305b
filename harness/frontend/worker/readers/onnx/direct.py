"""The ONNX operations that need no kernel: constants, casts, scatters and control flow."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.foreign import MAX_ITERATIONS
from harness.frontend.worker.readers.onnx.protos import dtype_of

Body = Callable[[Sequence[Any]], list[Any]]


def evaluate(name: str, attributes: Mapping[str, Any], operands: list[Any]) -> list[Any] | None:
    """Returns the results, or None if the operation is not one of these."""
    first = operands[0] if operands else torch.empty(0)
    match name:
        case "Constant":
            return [_constant(attributes)]
        case "Shape":
            sizes = first.shape[attributes.get("start") : attributes.get("end")]
            return [torch.tensor(sizes, dtype=torch.int64)]
        case "Size":
            return [torch.tensor(first.numel())]
        case "Cast":
            return [first.to(dtype_of(attributes["to"]))]
        case "CastLike":
            return [first.to(operands[1].dtype)]
        case "Erf":  # onnx.reference computes it only in float32
            return [first.erf().to(first.dtype)]
        case "Dropout":
            return [first, torch.ones(first.shape, dtype=torch.bool)]
        case "Scatter" | "ScatterElements" | "ScatterND":
            return [_scatter(name, attributes, *operands)]
        case "If":
            return list(attributes["then_branch" if first else "else_branch"]([]))
        case "Loop":
            return _loop(attributes["body"], *operands)
        case "Scan":
            return _scan(attributes, operands)
    return None


def _constant(attributes: Mapping[str, Any]) -> Tensor:
    ((kind, value),) = attributes.items()
    if isinstance(value, Tensor):
        return value
    if not kind.startswith(("value_float", "value_int")):
        raise Unreadable(f"a constant's {kind} is not supported")
    return torch.tensor(value, dtype=torch.float32 if "float" in kind else torch.int64)


def _scatter(
    name: str, attributes: Mapping[str, Any], data: Tensor, indices: Tensor, updates: Tensor
) -> Tensor:
    """Uses PyTorch's own scatter, in which the lockstep follows indices that repeat."""
    places = torch.arange(data.numel()).reshape(data.shape)
    if name == "ScatterND":
        places = places[indices.unbind(-1)]
    else:
        axis = attributes["axis"]
        places = places.gather(axis, (indices + (indices < 0) * data.shape[axis]).long())
    arguments = 0, places.reshape(-1), updates.reshape(-1)
    how = {b"add": "sum", b"mul": "prod", b"max": "amax", b"min": "amin"}
    if reduce := how.get(attributes.get("reduction", b"none")):
        return data.reshape(-1).scatter_reduce(*arguments, reduce).reshape(data.shape)
    return data.reshape(-1).scatter(*arguments).reshape(data.shape)


def _loop(body: Body, count: Any, condition: Any, *initial: Any) -> list[Any]:
    state, rows = list(initial), []
    going = torch.tensor(True) if condition is None else condition
    for step in itertools.count() if count is None else range(int(count)):
        if condition is not None and not going:
            break
        if step >= MAX_ITERATIONS:
            raise Unreadable(f"it loops over {MAX_ITERATIONS:,} times, the limit")
        going, *results = body([torch.tensor(step), going, *state])
        state = results[: len(state)]
        rows.append(results[len(state) :])
        if condition is None and not going:
            raise Unreadable("its body stops a loop without a condition, which runtimes differ on")
    return [*state, *(torch.stack(column) for column in zip(*rows, strict=True))]


def _scan(attributes: Mapping[str, Any], operands: list[Any]) -> list[Any]:
    if operands[0] is None or "directions" in attributes:
        raise Unreadable("the Scan of opset 8 is not supported")

    def each(name: str) -> Any:
        return attributes.get(f"scan_{name}") or itertools.repeat(0)

    carried = len(operands) - attributes["num_scan_inputs"]
    state, rows = operands[:carried], []
    inputs = zip(operands[carried:], each("input_axes"), each("input_directions"), strict=False)
    sequences = [t.unbind(axis)[:: -1 if back else 1] for t, axis, back in inputs]
    for slices in zip(*sequences, strict=True):
        results = attributes["body"]([*state, *slices])
        state = results[:carried]
        rows.append(results[carried:])
    columns = zip(*rows, strict=True)
    outputs = zip(columns, each("output_axes"), each("output_directions"), strict=False)
    return [*state, *(torch.stack(c[:: -1 if back else 1], axis) for c, axis, back in outputs)]
