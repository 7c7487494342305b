"""Extracts a one-line diagnostic from the output of IREE's compiler and runtime."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from harness.core.errors import CellError, timed_out
from harness.core.status import FailureKind, Status
from harness.system.processes import Finished

_MAX_LINE = 240
# Errors that only say that an earlier step failed.
_FOLLOW_ON_ERRORS = re.compile(
    r"failed to (run translation|translate executables|serialize executable|run configuration)"
    r"|Failures have been detected|outer module does not contain"
)
_CRASH_REASON = re.compile(
    r"(LLVM ERROR: .*|Assertion .* failed|UNREACHABLE executed.*|terminate called.*|free\(\): .*)"
)
_CRASH_FRAME = re.compile(r"^ *#\d+ 0x\w+ (?:\S+ )??(mlir::[\w:]+)", re.MULTILINE)
_RUNTIME_STATUS = re.compile(r"\b([A-Z][A-Z_]{3,}); ([^;\n]*)")
_PYTHON_LINE = re.compile(r"^(.+\.py):(\d+):\d+: (?:error|note)", re.MULTILINE)
_OPERATION = re.compile(r"'(\w+\.[\w.]+)' op|operation '(\w+\.[\w.]+)'|operation: \W*(\w+\.[\w.]+)")
# Compiler errors caused by the flags or target, regardless of the program.
_USAGE = re.compile(
    r"Unknown command line argument.*|for the -+[\w-]+ option: .*|Unknown \w+ target '.*"
    r"|'.*' does not refer to a registered pass.*|Unknown CPU for target.*"
    r"|MLIR Textual PassPipeline Parser.*|Can't add pass .*|failed to add `.*"
    r"|ERROR: (mismatched parenthesis|expected preprocessing pass pipeline).*"
    r"|Failed to load .* from .*|.*could not open .*|missing GPU target"
)
_COMPLAINT = re.compile(r"\b(error|invalid|unknown|malformed|failed|cannot|not|no such)\b", re.I)
_PLACE = re.compile(r"^.*?:\d+(?::\d+)?: (error|warning|note|remark): ")
_UNKNOWN_OPERATION = re.compile(
    r"custom op '.*' is unknown|unregistered operation|legalize operation 'torch\.operator'"
)
# The linker's shell reports SIGKILL as 9 or 35072, and a failure to start as 32256 or 32512.
_LINKER_STOPPED = re.compile(r"Linking failed; .* exit code (9|35072|32256|32512):")
_NO_LINKER = re.compile(r"linker tool .*not found|unable to find iree-lld")
_NO_TEMPORARY_FILE = re.compile(
    r"failed to (generate|create) temporary file|temporary file .*error"
)
# Signatures that are stored end there, even inside a type.
_ANY_HAL_ATTRIBUTE = r"#hal\."
_MISSING_BACKEND = re.compile(r"target backend '[\w-]+' not registered")


@dataclass(frozen=True)
class Diagnostic:
    message: str
    operation: str | None = None
    source: str | None = None
    kind: FailureKind | None = None
    signature_text: str | None = None  # if it is not the message


def errors_in(log: str) -> list[re.Match[str]]:
    """Returns the lines of errors, each with its whole message as group 1."""
    return list(re.finditer(r"^(?:[^\n]{0,1000}?: )?error: (.+)$", log, re.MULTILINE))


def is_follow_on(message: str) -> bool:
    return _FOLLOW_ON_ERRORS.search(message) is not None


def first_diagnostic(log: str) -> Diagnostic | None:
    if not (errors := errors_in(log)):
        return None
    first = next((error for error in errors if not is_follow_on(error[1])), errors[0])
    end = next((error.start() for error in errors if error.start() > first.start()), len(log))
    operation = _OPERATION.search(log, first.start(), end)
    # An error with no location of its own is followed by one that has.
    line = _PYTHON_LINE.search(log, first.start())
    source = f"{line[1]}:{line[2]}" if line else None
    if unknown := re.search(r'"torch\.operator".*name = "([\w.]+)"', first[1]):
        # Every ONNX op is imported as torch.operator, and stays so if an attribute is unsupported.
        is_onnx = unknown[1].startswith("onnx.")
        lack = "cannot lower this use of" if is_onnx else "does not know the operation"
        kind = None if is_onnx else FailureKind.UNKNOWN_OPERATION
        return Diagnostic(f"IREE {lack} {unknown[1]}", unknown[1], source, kind)
    message = _without_ir(first[1])
    kind = FailureKind.UNKNOWN_OPERATION if _UNKNOWN_OPERATION.search(message) else None
    name = operation and operation[operation.lastindex or 0]
    return Diagnostic(message, name, source, kind, _without_ir(first[1], _ANY_HAL_ATTRIBUTE))


def _without_ir(message: str, attribute: str = r"#hal\.(?:executable|device)\.target") -> str:
    message = re.split(rf""":? (?:%\w+(?::\d+)? = |"\w+\.[\w.]+"\(|{attribute})""", message)[0]
    message = message.strip().removesuffix(":").removesuffix(".").removesuffix(";")
    return message if len(message) <= _MAX_LINE else message[: _MAX_LINE - 1] + "…"


def usage_error_in(log: str) -> str | None:
    """Returns the compiler's error about a bad flag or target. Its exit status may be 0 or 1."""
    found = _USAGE.search(log)
    return _without_ir(found[0]) if found else None


def refused_value_in(log: str, flags: Iterable[str]) -> str | None:
    """Returns a complaint that cites the value of a flag.

    Failing is no sign by itself: a sound flag, such as --iree-input-type=onnx, can rule out the
    program that it is tried on. A message about a line of that program must quote the value.
    """
    values = {part for flag in flags for part in flag.partition("=")[2].split(",") if part}
    words = {value for value in values if not re.fullmatch(r"\d+|true|false", value, re.I)}
    for line in log.split("\n"):
        place = _PLACE.match(line)
        text = _without_ir(line[place.end() :] if place else line)
        is_aside = (place and place[1] != "error") or re.search("warning|deprecated", line, re.I)
        if is_aside or _FOLLOW_ON_ERRORS.search(text) or _MISSING_BACKEND.search(text):
            continue
        is_cited = any(f"{mark}{value}{mark}" in text for value in values for mark in "'`\"")
        if not place or line.startswith("<unknown>"):
            is_cited |= any(re.search(rf"(?<![\w.-]){re.escape(w)}(?![\w.])", text) for w in words)
        if is_cited and (place or _COMPLAINT.search(text)):
            return text
    return None


def machine_fault_in(log: str) -> str | None:
    """Returns a reason if the compiler failed because of its linker or temporary directory."""
    if _NO_LINKER.search(log):
        return "the compiler finds no linker; build or reinstall iree-lld beside iree-compile"
    if _LINKER_STOPPED.search(log):
        return "the compiler's linker was killed, or does not start"
    if _NO_TEMPORARY_FILE.search(log):
        return "the compiler cannot make a temporary file; set TMPDIR to a writable directory"
    return None


def compile_failure(finished: Finished, timeout: float) -> CellError:
    error = _compile_failure(finished, timeout)
    line = re.search(r"program\.mlir:([1-9]\d*):\d+: error", finished.output)
    error.program_line = int(line[1]) if line else None
    return error


def _compile_failure(finished: Finished, timeout: float) -> CellError:
    log = finished.output
    if finished.timed_out:
        return timed_out("the compiler was still running", timeout, log)
    diagnostic = first_diagnostic(log)
    if finished.signal:
        detail = crash_reason_in(log) or (
            diagnostic and (diagnostic.signature_text or diagnostic.message)
        )
        cause = f"the compiler crashed ({finished.signal})"
        return CellError(
            Status.CRASH, f"{cause}: {detail}"[:_MAX_LINE] if detail else cause, log=log
        )
    if missing := _MISSING_BACKEND.search(log):
        return CellError(Status.UNSUPPORTED, f"this build of IREE: {missing[0]}", log=log)
    diagnostic = diagnostic or Diagnostic(_last_line(finished, "the compiler"))
    return CellError(
        Status.COMPILE_ERROR,
        diagnostic.message,
        kind=diagnostic.kind,
        log=log,
        operation=diagnostic.operation,
        source=diagnostic.source,
        signature_text=diagnostic.signature_text,
    )


def crash_reason_in(log: str) -> str | None:
    """Returns the compiler's last words, or else the innermost function of MLIR's on its stack."""
    reason = _CRASH_REASON.search(log) or _CRASH_FRAME.search(log)
    return reason and reason[1]


def runtime_failure(finished: Finished, timeout: float) -> CellError:
    log = finished.output
    if finished.timed_out:
        return timed_out("the runtime was still running", timeout, log)
    if finished.signal:
        return CellError(Status.CRASH, f"the runtime crashed ({finished.signal})", log=log)
    return CellError(Status.RUN_ERROR, runtime_error_message(finished), log=log)


def runtime_error_message(finished: Finished) -> str:
    if status := _RUNTIME_STATUS.search(finished.output):
        return _without_ir(f"{status[1]}: {status[2]}", _ANY_HAL_ATTRIBUTE)
    return _last_line(finished, "the runtime")


def _last_line(finished: Finished, tool: str) -> str:
    last = finished.output.strip().split("\n")[-1]
    silent = f"{tool} exited with status {finished.returncode} and no message"
    return _without_ir(last, _ANY_HAL_ATTRIBUTE) or silent
