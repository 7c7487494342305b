"""Finds the failures in pasted text: those that a tool reported, and those told in words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from harness.core.errors import signature_of
from harness.iree import diagnostics
from harness.triage.text import LONGEST_LINE, prose_of

_MAX_PROBLEMS, _MAX_ERRORS, _MAX_WRAPPED_LINES = 3, 200, 40
_NARROWEST_WRAP = 55


class Kind(StrEnum):
    COMPILE_FAILURE = "compile failure"
    COMPILER_CRASH = "compiler crash"
    RUNTIME_ERROR = "runtime error"
    RUNTIME_CRASH = "runtime crash"
    DRIVER_FAULT = "driver fault"
    HANG = "hang"
    WRONG_NUMBERS = "wrong numbers"


@dataclass(frozen=True)
class Problem:
    position: int
    kind: Kind
    message: str
    in_words: bool = False  # as someone told it, not as a tool printed it


_DRIVER_FAULT = re.compile(
    r"Memory access fault by GPU|HW Exception by GPU|\bGPU [Hh]ang\b|\bHSA_STATUS_ERROR_\w"
    r"|\bhipError(Illegal|LaunchFailure|LaunchTimeOut|ECC)|illegal memory access"
    r"|\bCUDA_ERROR_(ILLEGAL|MISALIGNED|LAUNCH_(FAILED|TIMEOUT)|HARDWARE|ECC)|NVRM: Xid"
    r"|\bVK_ERROR_DEVICE_LOST|\bErrorDeviceLost|^emulator: fault"
    r"|amdgpu.{0,80}(page fault|ring \S+ timeout|GPU reset)",
    re.MULTILINE,
)
_RUNTIME_ERROR = re.compile(r"\b[A-Z][A-Z_]{3,40}; .+")
_COMPILER_CRASH = re.compile(
    r"LLVM ERROR: .*|Assertion .{1,300} failed|UNREACHABLE executed.*|Stack dump:"
    r"|Please report issues to .{1,200} crash backtrace"
)
_SIGNAL = re.compile(
    r"(Segmentation fault|Bus error|Illegal instruction|Floating point exception"
    r"|Aborted(?= +\(core)|\bSIG(SEGV|ABRT|BUS|ILL|FPE)\b).*"
)
_TOOL = re.compile(r"(iree-compile|the compiler)|iree-\w+-module|EXEC @|the runtime")
_COMPARISON = re.compile(
    r"\[FAILED\] result\[|pct correct"
    r"|\bmax(imum)? (abs\w* )?(error|diff\w*) ?[:=] *+(?![0.]++(?!\w))"
    r"|mismatched elements|not equal to tolerance|are not close|f\d\d=\[*+-?(nan|inf)\b",
    re.IGNORECASE,
)
_OUTPUT = r"(results?|outputs?|numbers|values?|numerics|answers?|logits|tokens?|elements?|images?)"
_IN_WORDS = {
    Kind.WRONG_NUMBERS: r"nans?|infs?|infinit(y|ies)|non-?finite|garbage|gibberish|miscompil\w+"
    r"|(black|blank|noisy|corrupt\w*) (image|picture|output|frame)s?|all[- ]zero(s|es)?"
    rf"|(wrong|incorrect|bad|inaccurate|different|garbled) (\w+ )?{_OUTPUT}"
    rf"|{_OUTPUT} ((?!not |never |no )\w+ ){{0,4}}"
    r"(wrong|incorrect|black|(is|are) off|differs?|diverges?|mismatch(es)?)"
    r"|numeric(al|s)? (issue|error|mismatch|regression|problem|difference)s?"
    r"|accuracy (drop|loss|regress|f[ae]ll|degrad)\w*"
    r"|((differs?|different|diverges?) from|disagrees? with|(do|does|did)(n't| not) match) (the )?"
    r"(pytorch|torch|cpu|reference|eager|expected|golden|onnxruntime)",
    Kind.COMPILE_FAILURE: r"((does|do|did|will|would)(n't| not)|won't|can't|cannot|no longer"
    r"|fail(s|ed)? to|stopped) (compil|build)(es?|s|ing)?|compil(e|ation) (error|fail(s|ed|ure))",
    Kind.HANG: r"hangs?|hung|never (ends|finishes|returns|completes)"
    r"|(does|did)(n't| not) (end|finish|terminate)|was still running after",
}
_TOLD = {kind: re.compile(rf"\b(?:{words})\b", re.I) for kind, words in _IN_WORDS.items()}
_DENIED = re.compile(r"(\b(no|not|never|without|nor|neither|none)|n't)( \w+){0,3} $", re.I)
# A finding in the harness's own report: its status, and its cause with the lines that continue it.
_FINDING = re.compile(
    r"^ *+\S.{0,200}?: (mismatch|compile-error|run-error|timeout) on .*+\n( ++)(.++(?:\n\2 .++)*+)",
    re.MULTILINE,
)
_OF_STATUS = {
    "mismatch": Kind.WRONG_NUMBERS,
    "compile-error": Kind.COMPILE_FAILURE,
    "run-error": Kind.RUNTIME_ERROR,
    "timeout": Kind.HANG,
}
_CONTINUES = re.compile(
    r"(?!\s*$|\s*\^|\s*%\S+ = |.*\b(error|note|warning|remark): "
    r"|\s*(\$ )?\S*iree-\w+ |failed to translate)"
)


def problems_in(text: str) -> list[Problem]:
    """Returns the first few distinct failures, in order. What a tool printed comes before words."""
    found = [*_first_errors(text), *_while_running(text)]
    if finding := _FINDING.search(text):
        found.append(Problem(finding.start(), _OF_STATUS[finding[1]], " ".join(finding[3].split())))
    kinds = {problem.kind for problem in found}
    if Kind.COMPILER_CRASH in kinds:
        kinds.add(Kind.COMPILE_FAILURE)
    found += [problem for problem in _told(prose_of(text), text) if problem.kind not in kinds]
    distinct: dict[str, Problem] = {}
    for problem in sorted(found, key=lambda problem: (problem.in_words, problem.position)):
        distinct.setdefault(signature_of(problem.message[:1000]), problem)
    return list(distinct.values())[:_MAX_PROBLEMS]


def errors_of(text: str) -> Iterator[Problem]:
    """Yields the compiler's errors, each with its whole message."""
    for error in diagnostics.errors_in(text)[:_MAX_ERRORS]:
        if not (_DRIVER_FAULT.search(error[0]) or _RUNTIME_ERROR.search(error[0])):
            yield Problem(error.start(), Kind.COMPILE_FAILURE, _unwrapped(error, text))


def _first_errors(text: str) -> Iterator[Problem]:
    """Yields the first real error of each log. An empty line ends a log."""
    logs: list[list[Problem]] = []
    for error in errors_of(text):
        if not logs or re.search(r"\n[ \t]*+\n", text[logs[-1][-1].position : error.position]):
            logs.append([])
        logs[-1].append(error)
    for log in logs:
        yield next((error for error in log if not diagnostics.is_follow_on(error.message)), log[0])


def _unwrapped(error: re.Match[str], text: str) -> str:
    """Joins a message that was wrapped between words. MLIR itself prints it on one line."""
    message, last = error[1].strip(), error[0]
    following = text[error.end() + 1 : error.end() + LONGEST_LINE].split("\n")[:_MAX_WRAPPED_LINES]
    for line, after in zip(following, [*following[1:], ""], strict=True):
        if len(last) > 200 or after.strip() == "^" or not _CONTINUES.match(line):
            break
        is_open = sum(map(message.count, "<([")) > len(re.findall(r"(?<!-)>|[)\]]", message))
        is_full = len(last) >= _NARROWEST_WRAP and not message.endswith(".")
        reads_on = re.match(r"\s*[a-z\d'\"(#!]", line) and not re.search(r"[=:]\S*$| --", line)
        if not (is_open or (is_full and reads_on)):
            break
        message, last = f"{message} {line.strip()}", line
    return message


def _while_running(text: str) -> Iterator[Problem]:
    driver, crash = _DRIVER_FAULT.search(text), _COMPILER_CRASH.search(text)
    if driver:
        reason = text[driver.end() :][:LONGEST_LINE].split("\n")[1:2] * ("emulator" in driver[0])
        message = " ".join([_line_at(driver.start(), text), *reason])
        yield Problem(driver.start(), Kind.DRIVER_FAULT, message)
    error = _RUNTIME_ERROR.search(text)
    if error and not _DRIVER_FAULT.search(_line_at(error.start(), text)):
        yield Problem(error.start(), Kind.RUNTIME_ERROR, error[0].strip())
    if crash and (crash[0].startswith("Assertion") and _was_executing(crash.start(), text)):
        yield Problem(crash.start(), Kind.RUNTIME_CRASH, crash[0].strip())
    elif crash:
        yield Problem(crash.start(), Kind.COMPILER_CRASH, _last_words(crash, text))
    elif not driver and (signal := _SIGNAL.search(text)):  # else it only follows from those
        kind = Kind.RUNTIME_CRASH if _was_executing(signal.start(), text) else Kind.COMPILER_CRASH
        yield Problem(signal.start(), kind, signal[0].strip())
    if comparison := _COMPARISON.search(text):
        yield Problem(comparison.start(), Kind.WRONG_NUMBERS, _line_at(comparison.start(), text))


def _last_words(crash: re.Match[str], text: str) -> str:
    """A stack dump that gives no reason still shows where the compiler was."""
    reason = diagnostics.crash_reason_in(text[crash.start() :][: 20 * LONGEST_LINE])
    if not (reason and crash[0].startswith(("Stack", "Please"))):
        return crash[0].strip()
    return f"in {reason}" if reason.startswith("mlir::") else reason


def _was_executing(position: int, text: str) -> bool:
    """Goes by the tool that the line names, else the last one before it, else the last of all."""
    before = [*_TOOL.finditer(text, 0, text.find("\n", position) % (len(text) + 1))]
    tools = before or [*_TOOL.finditer(text)]
    return bool(tools) and not tools[-1][1]


def _told(prose: str, text: str) -> Iterator[Problem]:
    for kind, words in _TOLD.items():
        for found in words.finditer(prose):
            if not _DENIED.search(prose[max(0, found.start() - 50) : found.start()]):
                yield Problem(found.start(), kind, _line_at(found.start(), text), in_words=True)
                break


def _line_at(position: int, text: str) -> str:
    start = text.rfind("\n", 0, position) + 1
    return text[start : text.find("\n", position) % (len(text) + 1)].strip()
