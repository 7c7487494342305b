"""Reads stored results, and fills in the failure fields that older results lack.

This is the only code that parses fields out of message text. Its patterns must match what is
already stored, so never change them.
"""

import json
import re
from dataclasses import replace
from typing import Any

import msgspec

from harness.core.result import Result
from harness.core.status import FailureKind, Stage, Status, Symptom

_UNKNOWN_OPERATION = re.compile(
    r"IREE does not know the operation|custom op '.*' is unknown|"
    r"unregistered operation|legalize operation 'torch\.operator'"
)
_decode = msgspec.json.Decoder(Result).decode


def result_from_json(data: Any) -> Result:
    """Parses a result. Raises ValueError, naming the field, if `data` is invalid."""
    return _upgraded(msgspec.convert(data, Result))


def result_from_line(line: str) -> Result:
    try:
        return _upgraded(_decode(line))
    except ValueError:
        # Python writes a non-Unicode file name as lone surrogates, which strict JSON forbids.
        text = json.dumps(json.loads(line), ensure_ascii=False)
        return _upgraded(_decode(text.encode(errors="replace")))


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
