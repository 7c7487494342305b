"""Judges one tensor file against another, without the program that produced them."""

from dataclasses import dataclass

import numpy as np

from harness.core.bundle import Facts
from harness.core.errors import UsageError
from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, is_floating
from harness.core.status import Status
from harness.core.variant import Variant
from harness.frontend.builder import Builder
from harness.importers import stand_in
from harness.importers.tensor_files import Tensor, read_tensors
from harness.importers.tensor_spec import TensorSpec
from harness.verdict.cause import OtherResults, infer_cause
from harness.verdict.judge import Verdict, judge


@dataclass(frozen=True)
class Compared:
    verdict: Verdict
    cause: str | None
    rule: str  # the tolerance rule used in place of a yardstick


def compare_files(actual: TensorSpec, expected: TensorSpec, builder: Builder) -> Compared:
    got, wanted = (read_tensors(spec, builder) for spec in (actual, expected))
    if len(got) != len(wanted):
        raise UsageError(
            f"{actual} holds {len(got)} tensors, and {expected} {len(wanted)}. Name one of each, "
            "as in FILE::NAME."
        )
    if not any(tensor.array.size for tensor in wanted):
        raise UsageError(f"{expected} holds no numbers, so there is nothing to compare with.")
    pairs = [
        _in_one_type(a.array, w.array, f"tensor {w.name}" if len(got) > 1 else "tensor")
        for a, w in zip(_in_order_of(wanted, got), wanted, strict=True)
    ]
    verdict = judge(pairs)
    cause = next(iter(verdict.messages), None)
    if verdict.status is Status.MISMATCH:
        cause = infer_cause(verdict, Variant("", None), Facts(), OtherResults()).line
    return Compared(verdict, cause, stand_in.rule_for(e.yardstick.dtype for _, e in pairs))


def _in_order_of(wanted: list[Tensor], got: list[Tensor]) -> list[Tensor]:
    by_name = {tensor.name: tensor for tensor in got}
    has_same_names = by_name.keys() == {tensor.name for tensor in wanted}
    return [by_name[tensor.name] for tensor in wanted] if has_same_names else got


def _in_one_type(actual: Array, wanted: Array, name: str) -> tuple[Array, Expected]:
    """Pairs a tensor with its expectation. Floats are judged in the less precise of the dtypes."""
    dtype = wanted.dtype
    if is_floating(actual.dtype) and is_floating(dtype):
        dtype = max(actual.dtype, dtype, key=lambda t: BY_NAME[t.name].eps)
        with np.errstate(all="ignore"):
            actual = actual.astype(dtype)
    return actual, stand_in.expectation(name, wanted, dtype)
