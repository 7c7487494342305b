"""Turns what the emulator's checks found into an execution's hazards."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.backends.base import Execute
from harness.core.expected import Array
from harness.core.hazard import MISSING_WAIT, RACE, Hazard
from harness.core.status import Status
from harness.emulator.reports import Finding, Kind, findings_in, report_in, without_findings
from harness.emulator.trials import Trial, race_in
from harness.iree.runtime import Execution


class _Unfinished(Exception):
    """A trial was stopped by something other than its poison."""


def examined(executed: Execution, execute: Execute) -> Execution:
    if not findings_in(executed.finished.output):
        return executed
    first = _as_trial(executed)
    stops: list[str] = []
    outputs = executed.outputs
    changed = [np.zeros(output.size, bool) for output in outputs]

    def tried(env: Mapping[str, str]) -> Trial:
        again = execute(env)
        # Poison in an index or a loop's bound ends in a report of the emulator's: an outcome.
        report = report_in(again.finished.output)
        if again.failure and (not report or report.kind == "unsupported"):
            is_slow = again.failure.status is Status.TIMEOUT
            raise _Unfinished(
                "ran out of time"
                if is_slow
                else f"failed: {report.text if report else again.failure.cause}"
            )
        if report:
            stops.append(report.text)
        for mask, output, other in zip(changed, outputs, again.outputs, strict=False):
            mask |= _bits(output) != _bits(other) if output.shape == other.shape else True
        return _as_trial(again)

    found = [finding for finding in first.findings if finding.kind is Kind.MISSING_WAIT][:1]
    doubt = None
    try:
        if not executed.failure and (race := race_in(first, tried)):
            found.append(race)
            # Racing workgroups give the same numbers each time only if they run one by one.
            executed = execute({"NUMERICS_EMULATOR_THREADS": "1"})
        elif stops:  # the poison did not cause it, so the rest of the program was never tried
            raise _Unfinished(f"failed: {stops[0]}")
    except _Unfinished as why:
        doubt = f"accesses of several waves overlap, and the check for a race {why}"
    finished = replace(executed.finished, output=without_findings(executed.finished.output))
    hazards = tuple(_hazard(finding, None if stops else changed) for finding in found)
    return replace(executed, finished=finished, hazards=hazards, doubt=doubt)


def _bits(output: Array) -> Array:
    return output.reshape(-1).view(f"u{output.itemsize}")


def _as_trial(executed: Execution) -> Trial:
    outputs = tuple(hashlib.sha256(output.tobytes()).digest() for output in executed.outputs)
    log = executed.finished.output
    return Trial((outputs, report_in(log)), findings_in(log))


def _hazard(finding: Finding, changed: Sequence[Array] | None) -> Hazard:
    return Hazard(
        MISSING_WAIT if finding.kind is Kind.MISSING_WAIT else RACE,
        finding.kernel,
        finding.place,
        f"`{finding.first}` at {finding.first_address}",
        f"`{finding.second}` at {finding.second_address}",
        is_between_stores=finding.kind is Kind.RACING_WRITE,
        changed=changed,
    )
