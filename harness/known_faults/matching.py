"""Recognises known faults in a result, by its fields and by its program."""

import math
from collections.abc import Sequence
from pathlib import Path

from harness.backends.gpu_names import amd_chip
from harness.backends.registry import parse_backend
from harness.core.bundle import Bundle
from harness.core.number_types import mlir_name
from harness.core.result import KnownFault, Result
from harness.iree.releases import version_key
from harness.known_faults.listing import Fault, Values, known_faults
from harness.known_faults.programs import in_program, is_named

# These causes have been shown, not inferred, so they rule out a fault that does not list them.
_PROVEN_CAUSES = {"export", "bound", "expected-values", "in-place"}


def matching(result: Result, program: Bundle | Path | str) -> tuple[KnownFault, ...]:
    """Returns the known faults that a failure fits. `program` is its bundle, MLIR file or MLIR.

    What is not known does not count against a fault: the inputs without a bundle, and the cause of
    a mismatch that did not pass through the Reporter. So the match is narrowest with both.
    """
    faults = [fault for fault in known_faults() if _fits_result(fault, result)]
    if isinstance(program, Bundle):
        faults = [f for f in faults if not f.some_input or _has_input(program, f.some_input)]
        program = program.program
    if faults and isinstance(program, str):
        faults = in_program(faults, program.split("\n"), result.source)
    elif faults:
        with Path(program).open(encoding="utf-8", errors="replace") as lines:
            faults = in_program(faults, lines, result.source)
    return hints_for(faults)


def hints_for(faults: Sequence[Fault]) -> tuple[KnownFault, ...]:
    return tuple(fault.hint for fault in [fault for fault in faults if not fault.weak] or faults)


def _has_input(bundle: Bundle, values: Values) -> bool:
    own = (n for n, t in enumerate(bundle.inputs) if is_named(mlir_name(t.dtype), values.element))
    return any(
        ((values.at_least <= array) & (array <= values.at_most)).any()
        for array in map(bundle.input, own)
    )


def _fits_result(fault: Fault, result: Result) -> bool:
    return (
        result.status in fault.status
        and fits_signature(fault, result.signature or "")
        and (not fault.cause_kind or result.cause_kind in (None, *fault.cause_kind))
        and result.cause_kind not in _PROVEN_CAUSES - {*fault.cause_kind}
        and (fault.blames is None or is_named(result.operation or "", fault.blames))
        and (result.max_abs_error or 0) < fault.error_below
        and (result.error_ratio or 0) < fault.ratio_below
        and (result.time_limit or math.inf) >= (fault.timeout or 0)  # a short one stops any work
        and fits_backend(fault, result.family or result.backend)
        and fits_release(fault, result.iree)
        and fits_flags(fault, result.flags)
    )


def fits_signature(fault: Fault, signature: str) -> bool:
    return not fault.signature or any(part in signature for part in fault.signature)


def fits_backend(fault: Fault, name: str) -> bool:
    """A name without a target, on either side, stands for all the backend's targets."""
    kind, _, target = name.partition(":")
    return any(
        backend.name == kind and (not own or not target or amd_chip(own) == amd_chip(target))
        for backend, own in map(parse_backend, fault.backends)
    )


def fits_release(fault: Fault, version: str) -> bool:
    """Only a measured end excludes. The nightly builds next to it may be on either side."""
    release = version_key(version)[:4]
    is_nightly = "rc" in version
    if len(release) < 4:  # a build from source
        return not fault.last or fault.last.startswith(">=")
    if fault.first and not fault.first.startswith("<=") and release < version_key(fault.first)[:4]:
        return False
    if not fault.last or fault.last.startswith(">="):
        return True
    last = version_key(fault.last)[:4]
    return release <= last or (is_nightly and release[:3] == (*last[:2], last[2] + 1))


def fits_flags(fault: Fault, flags: Sequence[str]) -> bool:
    def plain(flags: Sequence[str]) -> set[str]:
        return {flag.lstrip("-").removesuffix("=true") for flag in flags}

    return not fault.needs_flags or plain(fault.flags) <= plain(flags)
