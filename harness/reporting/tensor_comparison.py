"""Judges one tensor file against another, without the program that produced them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.core.bundle import Facts
from harness.core.errors import UsageError
from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, is_floating
from harness.core.status import Status
from harness.core.variant import Variant
from harness.frontend.builder import Builder
from harness.importers import stand_in, tensor_pairs
from harness.importers.mapped_files import loaded
from harness.importers.tensor_files import open_tensors
from harness.importers.tensor_spec import TensorSpec
from harness.verdict import slabs
from harness.verdict.cause import OtherResults, infer_cause
from harness.verdict.figures import worst_of
from harness.verdict.judge import Verdict, badness, judge_one
from harness.verdict.slab_judge import judge_in_slabs


@dataclass(frozen=True)
class Compared:
    verdict: Verdict
    cause: str | None
    rule: str  # the tolerance rule used in place of a yardstick
    pairing: str | None  # how the tensors of files with several were paired


def compare_files(actual: TensorSpec, expected: TensorSpec, builder: Builder) -> Compared:
    got, wanted = (open_tensors(spec, builder) for spec in (actual, expected))
    pairs = tensor_pairs.paired(got, wanted, (str(actual), str(expected)))
    if not any(tensor.array.size for tensor in wanted):
        raise UsageError(f"{expected} holds no numbers, so there is nothing to compare with.")
    names = [f"tensor {tensor.name}" if len(wanted) > 1 else "tensor" for tensor in wanted]
    arrays = [(pair.actual.array, pair.expected.array) for pair in pairs]
    verdict = _worst(judge_tensor(name, *both) for name, both in zip(names, arrays, strict=True))
    cause = next(iter(verdict.messages), None)
    if verdict.status is Status.MISMATCH:
        cause = infer_cause(verdict, Variant("", None), Facts(), OtherResults()).line
    rule = stand_in.rule_for(_types(*both)[1] for both in arrays)
    return Compared(verdict, cause, rule, tensor_pairs.described(pairs))


def judge_tensor(name: str, actual: Array, wanted: Array) -> Verdict:
    """Judges views of files. Only a slab of each is in memory at a time."""
    own_type, dtype = _types(actual, wanted)

    def read(index: slabs.Index) -> tuple[Array, Expected]:
        where: Any = (*index, ...)
        got, reference = loaded(actual[where]), loaded(wanted[where])
        return got.astype(dtype, copy=False), stand_in.expectation(name, reference, dtype)

    with np.errstate(all="ignore"):
        if (actual.shape, own_type) != (wanted.shape, dtype):  # no element needs to be read
            got = np.broadcast_to(np.zeros((), own_type), actual.shape)
            other = np.broadcast_to(np.zeros((), dtype), wanted.shape)
            return judge_one(got, Expected(name, other, other), None)
        if wanted.size <= slabs.SLAB_ELEMENTS:
            return judge_one(*read(()), None)
        return judge_in_slabs(wanted.shape, read, is_floating=is_floating(dtype))


def _types(actual: Array, wanted: Array) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """Returns the type that each is judged in. For two floats, that is the less precise one."""
    both = BY_NAME[actual.dtype.name], BY_NAME[wanted.dtype.name]
    if all(each.eps for each in both):
        coarser = max(both, key=lambda each: each.eps).dtype
        return coarser, coarser
    return both[0].dtype, both[1].dtype


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the worst verdict, with the worst of each figure. Only its evidence is kept."""
    remaining = iter(verdicts)
    worst = next(remaining)
    figures = worst.figures
    for verdict in remaining:
        worst, figures = max(worst, verdict, key=badness), worst_of([figures, verdict.figures])
    # There is no PyTorch error to divide by.
    return replace(worst, figures=replace(worst_of([figures]), error_ratio=None, ratio_noise=None))
