"""A run, from its request to its directory."""

import base64
import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Protocol

from harness.pipeline.evaluator import Evaluator
from harness.runs import planning, record, store
from harness.runs.baseline import Baseline, baseline_in_force
from harness.runs.changes import against, is_new_failure, unmet_requirement
from harness.runs.diagnosis import Diagnostician
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel
from harness.runs.store import Run, RunWriter, cell_key, result_key
from harness.system import host
from harness.values.cell import Cell
from harness.values.errors import CellError, UsageError
from harness.values.result import Result, strict_json
from harness.values.status import Status


class Progress(Protocol):
    def __call__(
        self, total: int
    ) -> contextlib.AbstractContextManager[Callable[[Result], None]]: ...


@dataclass(frozen=True)
class Reported:
    """A result as it is stored, with its logs and evidence by file name; pictures in base64."""

    result: Result
    files: dict[str, str]


class Reporter:
    """Evaluates a cell and adds what a reader needs: the cause, the standing, the command."""

    def __init__(self, evaluator: Evaluator, peers: Sequence[Cell], baseline: Baseline) -> None:
        self._evaluator = evaluator
        self._diagnostician = Diagnostician(evaluator, peers)
        self._baseline = baseline

    def report(self, cell: Cell) -> Reported:
        outcome = self._diagnostician.evaluate(cell)
        command = record.command_for(cell, self._evaluator)
        files = {f"{step}.log": text for step, text in outcome.logs.items() if text.strip()}
        if outcome.verdict and outcome.verdict.evidence:
            files[store.EVIDENCE] = json.dumps(strict_json(outcome.verdict.evidence))
        for name, picture in outcome.verdict.pictures.items() if outcome.verdict else ():
            files[name] = base64.b64encode(picture).decode()
        return Reported(against(self._baseline, replace(outcome.result, reproduce=command)), files)


def run(
    request: Request, command: Sequence[str], progress: Progress, baseline: Baseline | None = None
) -> Run:
    if request.resume and not (request.out or request.standing_out):
        raise UsageError("--resume needs --out, with the directory of the run to finish.")
    if request.out and not request.resume:
        store.refuse_if_used(Path(request.out))
    if baseline is None:
        baseline = baseline_in_force(request.baseline, request.root)
    with planning.open_evaluator(request) as evaluator:
        cells, jobs = planning.plan(request, evaluator), planning.job_count(request)
        about = {
            "command": host.quote([word for word in command if word != "--resume"]),
            "request": record.request_key(cells, evaluator),
            "cells": len(cells),
            "require": request.require,
            **record.describe_machine(cells, evaluator),
        }
        writer = RunWriter(out_directory(request), about, resume=request.resume)
        done = _still_current(writer.results, cells, evaluator, jobs, baseline)
        writer.keep_only(list(done.values()))
        remaining = [cell for cell in cells if cell_key(cell) not in done]
        reporter = Reporter(evaluator, cells, baseline)
        finishing = in_parallel(remaining, reporter.report, evaluator, jobs)
        try:
            with progress(len(remaining)) as advance, contextlib.closing(finishing):
                for cell, reported in finishing:
                    done[cell_key(cell)] = writer.add(reported.result, reported.files)
                    advance(reported.result)
        except KeyboardInterrupt:
            writer.finish(writer.results, complete=False)
            raise KeyboardInterrupt(
                f"{len(done)} of {len(cells)} results are kept. To finish, run the same command "
                f"with {host.quote(['--out', str(writer.directory), '--resume'])}"
            ) from None
        return writer.finish([done[cell_key(cell)] for cell in cells])


def _still_current(
    results: list[Result], cells: list[Cell], evaluator: Evaluator, jobs: int, baseline: Baseline
) -> dict[tuple[object, ...], Result]:
    """A helper or a data file of a case may have changed since the run was interrupted."""
    earlier = {result_key(result): result for result in results}

    def is_current(cell: Cell) -> bool:
        try:
            return earlier[cell_key(cell)].bundle_hash == evaluator.bundle(cell).content_hash
        except CellError:
            return False

    checked = in_parallel([c for c in cells if cell_key(c) in earlier], is_current, evaluator, jobs)
    keys = [cell_key(cell) for cell, current in checked if current]
    return {key: against(baseline, earlier[key]) for key in keys}


def out_directory(request: Request) -> Path:
    if request.out or (request.standing_out and request.resume):
        return Path(request.out or str(request.standing_out))
    if request.standing_out:
        return store.unused_directory(Path(request.standing_out))
    return store.unused_directory(Path(store.REPORTS) / datetime.now().strftime("%Y%m%d-%H%M%S"))


def succeeded(run: Run) -> bool:
    results, require = run.results, run.record.get("require")
    return (
        run.complete
        and not any(is_new_failure(r) or unmet_requirement(r, require) for r in results)
        and not all(result.status is Status.UNSUPPORTED for result in results)
    )
