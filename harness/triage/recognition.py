"""Recognises known faults in pasted text, which shows less than a result does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import signature_of
from harness.core.result import KnownFault
from harness.core.status import Status
from harness.iree import diagnostics
from harness.iree.parser import MAX_PROGRAM_BYTES
from harness.known_faults import matching
from harness.known_faults.listing import Fault, known_faults
from harness.known_faults.programs import in_program, is_named
from harness.triage.operations import one_to_a_line
from harness.triage.problems import Kind, Problem, errors_of

_SOURCE = re.compile(r"^(.{1,1000}?\.(?:py|mlir):\d++):\d++: (?:error|note)", re.MULTILINE)
_MAX_LINES = 20_000


@dataclass(frozen=True)
class Setting:
    """What the log says of the compilation. None is unknown, and counts against no fault."""

    backend: str | None
    version: str | None
    flags: Sequence[str]
    program: Path | None  # if it is on this machine. It is only read.


def recognised(text: str, problems: list[Problem], setting: Setting) -> tuple[KnownFault, ...]:
    """A message alone names no fault: the operations must fit too, or the fault's `in_log`."""
    possible = [f for f in known_faults() if not f.some_input and _fits(f, setting, text)]
    quoted = one_to_a_line(text).split("\n")[:_MAX_LINES]
    # The harness's own report has matched them already, on more than a log shows.
    found = {f.name: f for f in known_faults() if f"the known fault {f.name}:" in text}
    seen = set()
    for problem in _failures(text, problems):
        status, signature = _as_a_result(problem)
        own = [f for f in possible if status in f.status and matching.fits_signature(f, signature)]
        if not own or (status, signature) in seen:
            continue
        seen.add((status, signature))
        fitting = [fault for fault in own if fault.in_log and re.search(fault.in_log, text)]
        if status is Status.MISMATCH:
            # Only a run can tell the faults apart that depend on the values, or on the cause.
            own = [f for f in own if not (f.weak or f.cause_kind) or _is_nan(f)]
        elif setting.program and setting.program.stat().st_size < MAX_PROGRAM_BYTES:
            source = _SOURCE.search(text, problem.position)
            with setting.program.open(encoding="utf-8", errors="replace") as lines:
                fitting += in_program(own, lines, source and source[1])
        found |= {fault.name: fault for fault in [*fitting, *in_program(own, quoted, None)]}
    return matching.hints_for(list(found.values()))


def _is_nan(fault: Fault) -> bool:
    return fault.signature == ("not finite",)


def _fits(fault: Fault, setting: Setting, text: str) -> bool:
    version, on_every_backend = setting.version, len({b.split(":")[0] for b in fault.backends}) > 2
    # A message that is the fault's own tells its backend too.
    anywhere = on_every_backend or fault.in_log is not None
    names = set(re.findall(r"\b[a-z_]++\.[\w.]++", text[:200_000])) if fault.blames else ()
    return (
        (matching.fits_backend(fault, setting.backend) if setting.backend else anywhere)
        and (not version or "." not in version or matching.fits_release(fault, version))
        and matching.fits_flags(fault, setting.flags)
        and (not fault.blames or any(is_named(name, fault.blames) for name in names))
    )


def _failures(text: str, problems: list[Problem]) -> Iterator[Problem]:
    """Yields every error of the compiler's, since one log can show several faults."""
    yield from (error for error in errors_of(text) if not diagnostics.is_follow_on(error.message))
    yield from (problem for problem in problems if problem.kind is not Kind.COMPILE_FAILURE)


def _as_a_result(problem: Problem) -> tuple[Status, str]:
    """Returns the status and the signature that the harness would give such a failure."""
    signature = signature_of(problem.message[:1000])
    if problem.kind is Kind.WRONG_NUMBERS:
        is_nan = re.search(r"\b(nans?|inf\w*|non-?finite)\b", problem.message, re.IGNORECASE)
        return Status.MISMATCH, "not finite" if is_nan else "error too large; not exact"
    return {
        Kind.COMPILE_FAILURE: (Status.COMPILE_ERROR, signature),
        Kind.COMPILER_CRASH: (Status.CRASH, f"the compiler crashed: {signature}"),
        Kind.RUNTIME_CRASH: (Status.CRASH, "the runtime crashed"),
        Kind.HANG: (Status.TIMEOUT, signature),
    }.get(problem.kind, (Status.RUN_ERROR, signature))
