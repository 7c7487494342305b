"""Gives the lockstep an operation whose kernel is not PyTorch's, as one custom operation.

The lockstep knows operations by ATen's names, and their operands by the names in ATen's schemas. So
the custom operation takes the names of its kin: the ATen operation that errs in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from harness.core.expected import Array
from harness.frontend.worker import operations
from harness.frontend.worker.dtypes import widened

# Takes the operands, with None for an omitted one, and the types that the results should have.
Kernel = Callable[[list[Any], list["np.dtype[Any]"]], Sequence[Array]]

MAX_ITERATIONS = 10_000  # of one loop
FIXED = "_"  # an operand that is the same in every lane, such as a shape

_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", tuple: "int[]", type(None): "int?"}
sources_used: set[str] = set()  # whose kernels this job has called, for the name of its reference
_running: list[Callable[..., Any]] = []


@dataclass(frozen=True)
class Kin:
    """The default is an operation of several steps, of which nothing else is known."""

    name: str = "other"
    operands: str = "self"  # their names, in order. A last one with a * takes all that are left.
    facts: Mapping[str, Any] = field(default_factory=dict)  # other arguments, such as `dim`
    is_pointwise: bool = False


def apply(
    label: str,
    kin: Kin,
    kernel: Kernel,
    operands: Sequence[Tensor | None],
    dtypes: Sequence[torch.dtype],
) -> list[Tensor]:
    """Returns the results, which have `dtypes`. The kernel's first call is for the yardstick."""
    *names, rest = (kin.operands if "*" in kin.operands else f"{kin.operands} *rest").split()
    rest, padded = rest.removeprefix("*"), [*operands, *[None] * len(names)]
    tensors: dict[str, Any] = dict(zip(names, padded, strict=False))
    tensors[rest] = list(operands[len(names) :])
    tensors.pop(FIXED, None)
    schema = [f"Tensor?{'[]' * (name == rest)} {name}" for name in tensors]
    schema += [f"{_SCHEMA_TYPES[type(value)]} {name}" for name, value in kin.facts.items()]
    returned = "Tensor" if len(dtypes) == 1 else "Tensor[]"
    text = f"({', '.join([*schema, 'ScalarType lane'])}) -> {returned}"
    op = _define(kin.name, label, text, kin.is_pointwise)

    def run(*values: Any) -> Any:
        given = dict(zip(tensors, values, strict=False))
        own = [given.get(name, fixed) for name, fixed in zip(names, padded, strict=False)]
        own = [*own, *given.get(rest, operands[len(names) :])][: len(operands)]
        types = [_in_lane(dtype, values[-1]) for dtype in dtypes]
        if operations.only_moves_data(op, {}):  # the lockstep also has it move tags
            data = [value for name, value in given.items() if name not in operations.SELECTORS]
            moved = next(filter(torch.is_tensor, tree_leaves(data)), None)
            types = types if moved is None else [moved.dtype] * len(types)
        results = _call(kernel, own, types, is_double=values[-1] == torch.float64)
        return results[0] if len(results) == 1 else results

    _running.append(run)
    try:
        # Each lane converts this type as it does the program's, which tells the lane.
        return tree_leaves(op(*tensors.values(), *kin.facts.values(), torch.float16))
    finally:
        _running.pop()


@cache
def _define(name: str, label: str, schema: str, is_pointwise: bool) -> OpOverload:
    # PyTorch confuses two overloads that have the same schema, so each gets its own namespace.
    namespace = f"{operations.FOREIGN}{_define.cache_info().currsize}"
    overload = label.replace(".", "__")
    full = f"{namespace}::{name}.{overload}"
    torch.library.define(full, schema, tags=(torch.Tag.pointwise,) * is_pointwise)
    torch.library.impl(full, "default", _run)
    op: OpOverload = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    return op


def _run(*values: Any) -> Any:
    return _running[-1](*values)


def _in_lane(dtype: torch.dtype, lane: torch.dtype) -> torch.dtype:
    if not dtype.is_floating_point or lane == torch.float16:
        return dtype
    return torch.promote_types(dtype, lane)


def _call(
    kernel: Kernel, operands: list[Tensor | None], dtypes: list[torch.dtype], *, is_double: bool
) -> list[Tensor]:
    """Computes in float32 or float64, and rounds each result once, as the yardstick does."""
    involved = [*dtypes, *(tensor.dtype for tensor in operands if tensor is not None)]
    is_double = is_double or torch.float64 in involved
    wide = partial(_widened, real=torch.float64 if is_double else torch.float32)
    arrays = [t if t is None else t.to(wide(t.dtype)).numpy() for t in operands]
    types = [np.dtype(str(wide(dtype)).removeprefix("torch.")) for dtype in dtypes]
    with np.errstate(all="ignore"):
        results = kernel(arrays, types)
    # A copy, since a result may be a view of an operand.
    copies = (np.array(a, own, order="C").view(own) for a, own in zip(results, types, strict=True))
    return [torch.from_numpy(copy).to(dtype) for copy, dtype in zip(copies, dtypes, strict=True)]


def _widened(dtype: torch.dtype, real: torch.dtype) -> torch.dtype:
    return real if dtype.is_floating_point else dtype


def peek(tensor: Tensor) -> Array:
    """Returns the yardstick's values, without the lockstep taking that for an operation."""
    with _disable_current_modes():
        wide: Tensor = widened(tensor)
        return wide.numpy()
