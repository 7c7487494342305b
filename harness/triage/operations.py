"""Finds the operation that pasted text is about."""

import re
from dataclasses import dataclass

from harness.iree.operations import VALUE, Operation, operations_in
from harness.triage.problems import Kind, Problem

# These do not tell what a dispatch is about: they are fused into it, or stand around it.
_LAYOUT_ONLY = re.compile(
    r"\.(to|_to_copy|view|reshape|transpose|permute|clone|size|t|cast|empty|fill|yield|index$)\b"
    r"|constant|literal|ListConstruct"
)
DIALECTS = "torch|onnx|linalg|iree_linalg_ext|tensor|arith|math|stablehlo|chlo|tosa"
_QUOTED_IN_A_LINE = re.compile(rf"(?<=[`:]) ?(?={VALUE}(?::\d++)? = \"?\w++\.)|`")
_DISPATCH = re.compile(r"dispatch_\d++_([a-z]\w{0,200})")
_MAX_LINES = 20_000


@dataclass(frozen=True)
class Shown:
    name: str
    shapes: tuple[str, ...]  # of its tensor operands, as 1x320x64x64xf16
    element: str | None = None  # the first one's


def one_to_a_line(text: str) -> str:
    """Starts a new line at each operation that a message or a sentence quotes."""
    return _QUOTED_IN_A_LINE.sub("\n", text)


def on_tensors(text: str) -> list[Operation]:
    """Returns the operations of a program's own dialects that are shown with their types."""
    return [
        operation
        for operation in operations_in(one_to_a_line(text).split("\n")[:_MAX_LINES])
        if re.match(rf"({DIALECTS})\.", operation.name) and _shapes(operation)
    ]


def blamed(problem: Problem | None, text: str) -> list[Operation]:
    """Returns the operations that a diagnostic quotes: its line of source, and its notes."""
    if not problem or problem.kind is not Kind.COMPILE_FAILURE or problem.in_words:
        return []
    own = text[problem.position :][:50_000].split("\n", 8)[:8]
    return on_tensors(re.split(r"note: called from|\n\n", "\n".join(own))[0])


def operation_of(problem: Problem | None, text: str) -> Operation | None:
    """Returns the operation that a diagnostic quotes, else the first that is not layout-only."""
    others = (each for each in on_tensors(text) if not _LAYOUT_ONLY.search(each.name))
    return next(iter(blamed(problem, text)), None) or next(others, None)


def shown(operation: Operation | None, text: str) -> Shown | None:
    """Describes the operation, or else what a dispatch's name says of it."""
    if operation:
        element = next(slot.element for slot in operation.operands if slot.is_tensor)
        return Shown(operation.name, _shapes(operation), element)
    if not (dispatch := _DISPATCH.search(text)):
        return None
    shape = re.search(r"(?:[\dD]+x)+[\dD]+", dispatch[1])
    name = dispatch[1][: shape.start()].rstrip("_") if shape else dispatch[1]
    typed = re.search(r"[_x](b?f\d+|i\d+)", dispatch[1])
    return Shown(f"a dispatch named {name}", (shape[0],) if shape else (), typed and typed[1])


def _shapes(operation: Operation) -> tuple[str, ...]:
    return tuple(str(slot) for slot in operation.operands if slot.is_tensor and slot.element)
