"""Decides which failures are no findings, and which of the rest are one fault."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.bisect.fault import unlowered_operation
from harness.core.graph import only_moves
from harness.core.result import Result
from harness.core.status import FailureKind, Stage, Status, Symptom
from harness.hunt.ledger import Aside

# The other causes describe the pattern of the wrong elements, which varies with the shapes.
_LASTING_CAUSES = ("accumulation", "overflow", "structure")
_ATEN = re.compile(r"torch\.aten\.(\w+)")
_TYPES = re.compile(r"!?[\w.]+<[^' ]*>|\b(?:[N?]x)*(?:b?f|[su]?i)\d+\b|\[[N?, -]*\]")


def why_set_aside(result: Result) -> Aside | None:
    is_lacking = result.failure_kind is FailureKind.UNKNOWN_OPERATION
    is_unlowered = unlowered_operation(result) is not None and not result.known_faults
    reasons = {
        Aside.MACHINE: result.is_machine_fault,
        Aside.INVALID: result.failed_stage is Stage.BUILD,
        Aside.UNIMPLEMENTED: is_lacking or is_unlowered,
        Aside.INCONCLUSIVE: result.status is Status.INCONCLUSIVE,
        Aside.EXPORT: result.cause_kind in ("export", "bound"),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def group_by_message(result: Result) -> str | None:
    """Returns the group of a failure whose message tells the fault, whatever the program."""
    if result.status is Status.TIMEOUT:  # each probe takes the whole limit, so one has to do
        return f"{result.signature} on {result.backend}"
    has_detail = result.status is not Status.CRASH or ": " in (result.signature or "")
    if result.failed_stage is Stage.COMPILE and has_detail:
        return _TYPES.sub("T", result.signature or "")
    return None


def group_by_operations(result: Result, operations: Sequence[str]) -> str:
    """Returns the group of any other failure, given the fewest operations that have it."""
    if result.cause_kind == "in-place":
        return "wrong when updated in place"
    names = sorted({short_name(op) for op in operations if not only_moves(op)})
    names = names or sorted(set(map(short_name, operations)))
    return f"{', '.join(names)}: {_kind_of(result)}"


def could_be_in(group: str, needed: Sequence[str], result: Result, program: Path) -> bool:
    """Whether the failure is of the group's kind, and its program has the operations `needed`."""
    has = {name.strip("_") for name in _ATEN.findall(program.read_text("utf-8"))}
    as_if = group_by_operations(result, [f"aten.{name}" for name in needed])
    return as_if == group and has.issuperset(needed)


def _kind_of(result: Result) -> str | None:
    if result.status is not Status.MISMATCH:
        return result.signature
    if result.cause_kind in _LASTING_CAUSES:
        return result.cause_kind
    return "not finite" if Symptom.NOT_FINITE in result.symptoms else "wrong"


def short_name(operation: str) -> str:
    return operation.split(".")[1].strip("_")
