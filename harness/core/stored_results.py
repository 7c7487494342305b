"""Reads stored results, and fills in the failure fields that older results lack.

This is the only code that parses fields out of message text. Its patterns must match what is
already stored, so never change them.
"""

import contextlib
import re
from dataclasses import replace
from typing import Any

import msgspec

from harness.core.result import RESULT_FORMAT, Result
from harness.core.status import FailureKind, Stage, Status, Symptom
from harness.core.stored_json import parsed

_UNKNOWN_OPERATION = re.compile(
    r"IREE does not know the operation|custom op '.*' is unknown|"
    r"unregistered operation|legalize operation 'torch\.operator'"
)
_decode = msgspec.json.Decoder(Result).decode


def result_from_json(data: Any) -> Result:
    """Parses a result. Raises ValueError, naming the field, if `data` is invalid."""
    return _upgraded(_consistent(msgspec.convert(data, Result)))


def result_from_line(line: str) -> Result:
    """Parses a result. Raises what `parsed` and `result_from_json` do."""
    with contextlib.suppress(ValueError, RecursionError):  # the slower way below says why
        if (result := _decode(line)).format <= RESULT_FORMAT:
            return _upgraded(_consistent(result))
    return result_from_json(parsed(line, RESULT_FORMAT))


def _consistent(result: Result) -> Result:
    """Checks what one field's type cannot say."""
    if result.overridden and (unknown := set(result.overridden) - result.params.keys()):
        raise ValueError(f"`overridden` names {min(unknown)!r}, which `params` lacks")
    if (result.nan_count is None) != (result.inf_count is None):
        raise ValueError("only one of `nan_count` and `inf_count` is a number")
    return result


def _upgraded(result: Result) -> Result:
    status, cause = result.status, result.cause or ""
    if result.failed_stage or status in (Status.PASS, Status.COMPILED):
        return result
    kind = None
    if status is Status.UNSUPPORTED and cause.startswith("the machine is at fault: "):
        kind = FailureKind.MACHINE
    elif status is Status.COMPILE_ERROR and _UNKNOWN_OPERATION.search(cause):
        kind = FailureKind.UNKNOWN_OPERATION
    limit = re.search(r" after ([\d.e+]+) s;", cause) if status is Status.TIMEOUT else None
    words = {part.partition(" in ")[0] for part in (result.signature or "").split("; ")}
    reached = (result.bundle_hash, result.executed_on, result.output_hash)
    return replace(
        result,
        failed_stage=list(Stage)[sum(mark is not None for mark in reached)],
        failure_kind=kind,
        symptoms=tuple(symptom for symptom in Symptom if symptom in words),
        time_limit=float(limit[1]) if limit else None,
    )
