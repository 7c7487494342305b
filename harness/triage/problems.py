"""Finds the failures in pasted text, and the operation involved."""

import re
from dataclasses import dataclass
from enum import StrEnum

from harness.core.errors import signature_of
from harness.iree import diagnostics

_MAX_PROBLEMS = 3


class Kind(StrEnum):
    COMPILE_FAILURE = "compile failure"
    COMPILER_CRASH = "compiler crash"
    RUNTIME_ERROR = "runtime error"
    WRONG_NUMBERS = "wrong numbers"


_PATTERNS = {
    Kind.COMPILER_CRASH: re.compile(
        r"LLVM ERROR: .*|Assertion .{1,300} failed|UNREACHABLE executed.*|Stack dump:"
        r"|Segmentation fault.*"
    ),
    Kind.RUNTIME_ERROR: re.compile(r"\b[A-Z][A-Z_]{3,40}; [^;\n]+"),
    Kind.WRONG_NUMBERS: re.compile(
        r"^.*(\[FAILED\] result\[|pct correct|\bmax(imum)? (abs\w* )?(error|diff\w*) ?[:=]"
        r"|mismatched elements|not equal to tolerance|are not close"
        r"|\b(gives?|returns?|produces?|outputs?) nans?\b).*",
        re.IGNORECASE | re.MULTILINE,
    ),
}
_TORCH_OPERATION = re.compile(r"= \"?(torch\.aten\.[\w.]+)(.*)")
_OTHER_OPERATION = re.compile(
    r"= (iree_linalg_ext\.(?!yield)\w+|linalg\.(?:\w*matmul\w*|conv\w+|softmax))\b(.*)"
)
_DISPATCH = re.compile(r"dispatch_\d+_([a-z]\w*)")
_LAYOUT_ONLY = re.compile(r"\.(to|view|reshape|transpose|permute|clone|size|t)\b")
_NEARBY = 1500


@dataclass(frozen=True)
class Problem:
    position: int
    kind: Kind
    message: str


@dataclass(frozen=True)
class Operation:
    name: str
    shapes: tuple[str, ...]


def problems_in(text: str) -> list[Problem]:
    """Returns the first few distinct failures, in order of appearance."""
    found = [
        Problem(sign.start(), kind, sign[0].strip()[:240])
        for kind, pattern in _PATTERNS.items()
        if (sign := pattern.search(text))
    ]
    # Take the first real error of each log. An empty line ends a log.
    for log in re.finditer(r"(?:^[ \t]*+\S.*+\n?)++", text, re.MULTILINE):
        if diagnostic := diagnostics.first_diagnostic(log[0]):
            found.append(Problem(log.start(), Kind.COMPILE_FAILURE, diagnostic.message))
    distinct: dict[str, Problem] = {}
    for problem in sorted(found, key=lambda problem: problem.position):
        distinct.setdefault(signature_of(problem.message), problem)
    return list(distinct.values())[:_MAX_PROBLEMS]


def operation_of(problem: Problem | None, text: str) -> Operation | None:
    """Returns the operation that a diagnostic quotes, else the first that is not layout-only."""
    is_diagnostic = problem is not None and problem.kind is Kind.COMPILE_FAILURE
    quoted = text[problem.position :][:_NEARBY] if problem and is_diagnostic else ""
    matches = [*_TORCH_OPERATION.finditer(quoted), *_OTHER_OPERATION.finditer(quoted)]
    everywhere = [*_TORCH_OPERATION.finditer(text), *_OTHER_OPERATION.finditer(text)]
    matches += [match for match in everywhere if not _LAYOUT_ONLY.search(match[1])]
    if matches:
        return Operation(matches[0][1], _shapes(matches[0][2]))
    if dispatch := _DISPATCH.search(text):
        shape = re.search(r"(?:[\dD]+x)+[\dD]+", dispatch[1])
        name = dispatch[1][: shape.start()].rstrip("_") if shape else dispatch[1]
        return Operation(f"a dispatch named {name}", (shape[0],) if shape else ())
    return None


def _shapes(types: str) -> tuple[str, ...]:
    """Of the operands, as 1x320x64x64xf16."""
    operands = types.partition("->")[0]
    torch = re.findall(r"tensor<\[([\d?,]*)\],(\w+)>", operands)
    builtin = re.findall(r"tensor<((?:[\d?]+x)+\w+)>", operands)
    return (*("x".join([*filter(None, dims.split(",")), kind]) for dims, kind in torch), *builtin)
