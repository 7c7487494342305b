"""Evaluates one cell, and adds its cause, known faults, baseline comparison and command."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.baselines.changes import against
from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.result import Result, strict_json
from harness.core.status import Stage
from harness.known_faults.matching import matching
from harness.known_faults.suite import fault_of
from harness.pipeline.evaluator import Evaluator
from harness.runs import record, store
from harness.runs.diagnosis import Diagnostician
from harness.runs.idle_flags import idle_specs


@dataclass(frozen=True)
class Reported:
    """A result as it is stored, with its logs and evidence by file name; pictures in base64."""

    result: Result
    files: dict[str, str]


class Reporter:
    def __init__(self, evaluator: Evaluator, peers: Sequence[Cell], baseline: Baseline) -> None:
        self._evaluator = evaluator
        # Each known fault has backends and flags of its own, so its cells are compared only with
        # each other.
        groups: dict[str | None, list[Cell]] = {None: []}
        for peer in peers:
            groups.setdefault(_group_of(peer), []).append(peer)
        self._diagnosticians = {key: Diagnostician(evaluator, own) for key, own in groups.items()}
        self._baseline = baseline

    def report(self, cell: Cell) -> Reported:
        own = self._diagnosticians.get(_group_of(cell), self._diagnosticians[None])
        outcome = own.evaluate(cell)
        outcome.update(idle_flags=idle_specs(cell, outcome, self._evaluator))
        if outcome.bundle:
            outcome.update(known_faults=matching(outcome.result, outcome.bundle))
        command = record.command_for(cell, self._evaluator)
        files = {f"{step}.log": text for step, text in outcome.logs.items() if text.strip()}
        if outcome.result.failed_stage is Stage.COMPILE and "compile.log" in files:
            files["compile.log"] = _whole_log(outcome.result, files["compile.log"])
        if outcome.verdict and outcome.verdict.evidence:
            files[store.EVIDENCE] = json.dumps(strict_json(outcome.verdict.evidence))
        for name, picture in outcome.verdict.pictures.items() if outcome.verdict else ():
            files[name] = base64.b64encode(picture).decode()
        return Reported(against(self._baseline, replace(outcome.result, reproduce=command)), files)


def _group_of(cell: Cell) -> str | None:
    return cell.case.id if fault_of(cell.case) else None


def _whole_log(result: Result, log: str) -> str:
    """Adds what the compiler leaves unsaid, so that the log can be sent or triaged by itself."""
    is_unsaid = result.operation and result.operation not in log
    note = [f"note: the operation that was not lowered is {result.operation}"] * bool(is_unsaid)
    return "\n".join([*(f"$ {command}" for command in result.commands), log.rstrip(), *note, ""])
