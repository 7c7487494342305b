"""Fault: the failure or drift that a search tracks, and the test for it in other results."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from harness.baselines.file import Entry
from harness.baselines.growth import drift, drifted_outputs
from harness.baselines.outputs import outputs_of
from harness.core.result import Result
from harness.core.status import FailureKind, Status, Symptom
from harness.reporting.text import brief

# Two mismatches count as the same fault if their errors are within this factor.
SAME_FAULT_FACTOR = 10.0
_UNJUDGED = (Status.UNSUPPORTED, Status.CASE_ERROR, Status.EXPORT_ERROR)


class Seen(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    OTHER = "other"  # it fails, in another way
    UNKNOWN = "unknown"  # it cannot be judged


@dataclass(frozen=True)
class Fault:
    example: Result
    drifted_from: Result | None = None  # the earlier result, if the error grew but still passes
    milder_by: float | None = None  # how many times smaller the error may be in another program
    in_any_words: bool = False  # releases word the failure to lower one operation differently

    @classmethod
    def between(cls, good: Result, bad: Result) -> "Fault | None":
        """Returns the failure or drift that `bad` has and `good` does not, if any."""
        if bad.status.failed and can_be_judged(bad):
            return cls(bad) if cls(bad).seen_in(good) in (Seen.ABSENT, Seen.OTHER) else None
        both_pass = good.status is bad.status is Status.PASS
        return cls(bad, good) if both_pass and drift(Entry.of(good), Entry.of(bad)) else None

    @property
    def needs_execution(self) -> bool:
        return self.example.executed_on is not None

    def in_another_program(self, milder_by: float = SAME_FAULT_FACTOR) -> "Fault":
        """Loosens the match for a modified program: the error need only not be much smaller."""
        return replace(self, milder_by=milder_by)

    def seen_in(self, result: Result) -> Seen:
        if not can_be_judged(result):
            return Seen.UNKNOWN
        if result.status is Status.COMPILED:
            return Seen.UNKNOWN if self.needs_execution else Seen.ABSENT
        if self.drifted_from and result.status is Status.PASS:
            return Seen.PRESENT if self._has_drifted(result) else Seen.ABSENT
        if result.status is Status.PASS:
            return Seen.ABSENT
        same_kind = result.signature == self.example.signature
        if self.milder_by and result.status is Status.MISMATCH:  # output names differ there
            same_kind |= not set(result.symptoms).isdisjoint(self.example.symptoms)
        if unlowered := unlowered_operation(self.example):  # many have the same message
            is_same_operation = unlowered_operation(result) == unlowered
            same_kind &= is_same_operation or not self.milder_by
            same_kind |= is_same_operation and self.in_any_words
        same_kind &= result.status is self.example.status
        return Seen.PRESENT if same_kind and self._has_similar_error(result) else Seen.OTHER

    def _has_drifted(self, result: Result) -> bool:
        assert self.drifted_from
        ends = self.drifted_from, self.example
        name = next((new.name for _, new in drifted_outputs(*map(Entry.of, ends))), None)
        old, new, own = (_sizes(each).get(name, _size(each)) for each in (*ends, result))
        return own > math.sqrt(old * new)

    def _has_similar_error(self, result: Result) -> bool:
        if result.symptoms != (Symptom.TOO_LARGE,):
            return True
        if self.milder_by:
            ratios = result.error_ratio, self.example.error_ratio
            return ratios[0] is None or ratios[1] is None or self.milder_by * ratios[0] >= ratios[1]
        own = _sizes(result)
        failing = [o for o in outputs_of([self.example]) if o.status.failed and o.name in own]
        pairs = [(own[output.name], output.rms or 0) for output in failing]
        pairs = pairs or [(_size(result), _size(self.example))]
        return all(max(pair) <= SAME_FAULT_FACTOR * min(pair) for pair in pairs)

    def __str__(self) -> str:
        if self.drifted_from:
            return f"drift from {brief(self.drifted_from)} to {brief(self.example)}"
        return describe(self.example)


def can_be_judged(result: Result) -> bool:
    too_old = result.failure_kind is FailureKind.UNKNOWN_OPERATION
    has_no_reference = result.status is Status.INCONCLUSIVE and result.reference is None
    return result.status not in _UNJUDGED and not too_old and not has_no_reference


def unlowered_operation(result: Result) -> str | None:
    """Returns the operation, if the failure is that IREE's front end does not cover this use."""
    is_left = "legalize" in (result.signature or "") and result.status is Status.COMPILE_ERROR
    return result.operation if is_left and (result.operation or "").startswith("torch") else None


def describe(result: Result) -> str:
    has_figures = result.status in (Status.PASS, Status.MISMATCH) and result.nan_count is not None
    return brief(result) if has_figures else f"{result.status}: {result.cause}"


def _size(result: Result) -> float:
    return result.rms_error or 0.0


def _sizes(result: Result) -> dict[str | None, float]:
    """Returns each output's error, since the cell's is only that of its largest."""
    return {output.name: output.rms or 0.0 for output in outputs_of([result])}
