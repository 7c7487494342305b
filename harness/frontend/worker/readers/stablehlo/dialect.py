"""Reads StableHLO: chooses each operation's kernel, and refuses what StableHLO leaves open."""

import math
from typing import Any

import numpy as np
import torch
from iree.compiler import ir
from torch import Tensor

from harness.core import extras
from harness.frontend.worker.accumulation import in_sequence
from harness.frontend.worker.readers import foreign
from harness.frontend.worker.readers.errors import Undecided, Unreadable
from harness.frontend.worker.readers.foreign import Kin
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.stablehlo import attributes, direct, large
from harness.frontend.worker.readers.stablehlo.kins import INTERPRETED, kin_of, terms_of
from harness.frontend.worker.readers.types import dims_of, dtype_of
from harness.frontend.worker.user_code import current_place

# In values that go into the result. The interpreter takes microseconds for each, in every lane.
LARGE, _MOST_INTERPRETED = 4096, 2_000_000


def _operation(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    if missing := extras.why_missing("stablehlo"):
        raise Unreadable(missing)
    name = op.name.removeprefix("stablehlo.")
    if name not in (*INTERPRETED, "dot") or "algorithm" in op.attributes:
        raise Unreadable("StableHLO's interpreter lacks this operation")
    if any(tensor.is_complex() for tensor in operands):
        raise Unreadable("complex numbers are not read")
    terms = terms_of(op, operands)
    # A sum has its result's type, however narrow.
    is_sum = name.startswith(("dot", "conv")) or kin_of(op, operands).name == "sum"
    with in_sequence(terms * is_sum):
        return _by_size(op, name, operands, frame, terms)


def _by_size(
    op: ir.Operation, name: str, operands: list[Any], frame: Frame, terms: int
) -> list[Any]:
    sizes: Any = dims_of(op.results[0].type) or ()
    is_dynamic = None in sizes
    work = 0 if is_dynamic else math.prod(sizes) * terms
    if name == "scatter":
        work = operands[-1].numel()
    # The interpreter lacks `dot`, and ends its process at some layouts of a convolution.
    prefers_pytorch = is_dynamic or work > LARGE or name in ("dot", "convolution")
    if prefers_pytorch and (result := large.evaluate(op, operands)) is not None:
        return [result]
    if is_dynamic or work > _MOST_INTERPRETED:
        raise Unreadable(f"it is too {'dynamic' if is_dynamic else 'large'} for the interpreter")
    return _interpreted(op, name, operands, frame)


def _interpreted(op: ir.Operation, name: str, operands: list[Any], frame: Frame) -> list[Any]:
    from harness.frontend.worker.readers.stablehlo.kernels import Kernel

    is_integer = not operands[-1].is_floating_point()
    if name in ("divide", "remainder") and is_integer and not foreign.peek(operands[1]).all():
        raise Undecided(f"{current_place(op.name)} divides by zero, which has no defined result")
    overwrites = name == "scatter" and attributes.combiner(op) == "second"
    if overwrites:
        data, indices, updates = map(foreign.peek, operands)
        counted = [np.zeros(data.shape, np.int64), indices, np.ones(updates.shape, np.int64)]
        if (Kernel(op, frame, "add")(counted, [counted[0].dtype])[0] > 1).any():
            raise Unreadable("it writes a place twice, in an order that is not defined")
    kernel = Kernel(op, frame, "second" if overwrites else None)
    dtypes = [dtype_of(result.type) for result in op.results]
    if not (ranking := _ranking(op, name, operands)):
        kin = kin_of(op, operands)
        return foreign.apply(op.name, kin, kernel, [*operands, *kernel.captured], dtypes)
    index_type = foreign.peek(operands[1]).dtype
    values, ranks = foreign.apply(
        op.name,
        ranking,
        lambda arrays, types: kernel(arrays, [types[0], index_type]),
        [*operands, *kernel.captured],
        [dtypes[0], torch.int64],  # as the lockstep expects of indices
    )
    return [values, ranks.to(dtypes[1])]


def _ranking(op: ir.Operation, name: str, operands: list[Tensor]) -> Kin | None:
    """Recognises an argmax or an argsort: scores that are reduced or sorted with their indices."""
    if name == "sort":
        stable, dim = (op.attributes.get(key) for key in ("is_stable", "dimension"))
        dims, kin = [-1 if dim is None else dim.value], "sort"
        facts = {"stable": stable is not None and stable.value}
    elif name == "reduce":
        dims, kin, facts = attributes.integers(op, "dimensions"), "max", {}
    else:
        return None
    if len(op.results) == 2 and len(dims) == 1 and not operands[1].is_floating_point():
        indices = np.moveaxis(foreign.peek(operands[1]), dims[0], -1)
        if (indices == np.arange(indices.shape[-1])).all():
            return Kin(kin, "self *_", {"dim": dims[0], **facts})
    if name == "sort" and len(operands) > 1 and not facts["stable"]:
        keys = np.sort(foreign.peek(operands[0]), dims[0])
        if not np.diff(keys, axis=dims[0]).all():
            raise Undecided(f"{current_place(op.name)} is not stable, and has equal keys")
    return None


HANDLERS: dict[str, Handler] = {"stablehlo": _operation, **direct.HANDLERS}
