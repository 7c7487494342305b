"""Evaluates one cell, and adds its cause, its baseline comparison and its repro command."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.baselines.changes import against
from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.result import Result, strict_json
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
        self._diagnostician = Diagnostician(evaluator, peers)
        self._baseline = baseline

    def report(self, cell: Cell) -> Reported:
        outcome = self._diagnostician.evaluate(cell)
        outcome.update(idle_flags=idle_specs(cell, outcome, self._evaluator))
        command = record.command_for(cell, self._evaluator)
        files = {f"{step}.log": text for step, text in outcome.logs.items() if text.strip()}
        if outcome.verdict and outcome.verdict.evidence:
            files[store.EVIDENCE] = json.dumps(strict_json(outcome.verdict.evidence))
        for name, picture in outcome.verdict.pictures.items() if outcome.verdict else ():
            files[name] = base64.b64encode(picture).decode()
        return Reported(against(self._baseline, replace(outcome.result, reproduce=command)), files)
