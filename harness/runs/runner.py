"""Executes a run: plans its cells, evaluates them and writes the results."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness.baselines.changes import against, is_new_failure, unmet_requirement
from harness.baselines.file import Baseline, effective_baseline
from harness.core.cell import Cell
from harness.core.errors import CellError, UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.pipeline.evaluator import Evaluator
from harness.runs import planning, record, store
from harness.runs.reporter import Reported, Reporter
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel
from harness.runs.shards import Shard
from harness.runs.store import Run, RunWriter, cell_key, result_key
from harness.system import host
from harness.system.faults import MachineFault

_Answer = TypeVar("_Answer")
# Takes the number of cells, and gives a function to call with each result.
Progress = Callable[[int], contextlib.AbstractContextManager[Callable[[Result], None]]]


class Machines(Protocol):
    """This machine or a cluster. Closing the generator from `each` cancels its work at once."""

    evaluator: Evaluator  # for planning: it resolves each backend as those machines do

    def describe(self) -> dict[str, Any]:
        """Returns extra entries for run.json."""

    def bundle_hash(self, cell: Cell) -> str: ...

    def each(
        self, cells: Sequence[Cell], work: Callable[[Cell], _Answer]
    ) -> Generator[tuple[Cell, _Answer], None, None]:
        """Calls `work` for as many cells at once as the machines can take."""

    def reporter(self, peers: Sequence[Cell], baseline: Baseline) -> Callable[[Cell], Reported]: ...


@dataclass
class _ThisMachine:
    evaluator: Evaluator
    jobs: int

    def describe(self) -> dict[str, Any]:
        return {}

    def bundle_hash(self, cell: Cell) -> str:
        return self.evaluator.bundle(cell).content_hash

    def each(
        self, cells: Sequence[Cell], work: Callable[[Cell], _Answer]
    ) -> Generator[tuple[Cell, _Answer], None, None]:
        return in_parallel(cells, work, self.evaluator, self.jobs)

    def reporter(self, peers: Sequence[Cell], baseline: Baseline) -> Callable[[Cell], Reported]:
        return Reporter(self.evaluator, peers, baseline).report


@contextlib.contextmanager
def open_machines(request: Request) -> Iterator[Machines]:
    with planning.open_evaluator(request) as evaluator:
        if request.scheduler is None:
            yield _ThisMachine(evaluator, planning.job_count(request))
            return
        from harness.runs.cluster.client import open_cluster  # slow to import

        with open_cluster(request, evaluator) as cluster:
            yield cluster


def run(
    request: Request, command: Sequence[str], progress: Progress, baseline: Baseline | None = None
) -> Run:
    shard = None if request.shard is None else Shard.parse(request.shard)
    if request.resume and not (request.out or request.default_out):
        raise UsageError("--resume needs --out, with the directory of the run to finish.")
    if request.out and not request.resume:
        store.require_empty_directory(Path(request.out))
    if baseline is None:
        baseline = effective_baseline(request.baseline, request.root)
    with open_machines(request) as machines:
        evaluator = machines.evaluator
        every = cells = planning.plan(request, evaluator)
        about: dict[str, Any] = {
            "command": host.quote([word for word in command if word != "--resume"]),
            "request": record.request_key(every, evaluator),
            "cells": len(every),
            "require": request.require,
            **record.describe_machine(every, evaluator),
            **machines.describe(),
        }
        if shard:
            about["request"] += f"-{shard.index}/{shard.count}"
            about["shard"] = shard.describe(every, evaluator)
            cells = [every[position] for position in shard.positions(every)]
        with (
            RunWriter(out_directory(request), about, resume=request.resume) as writer,
            _with_resume_hint(writer, len(cells)),
        ):
            done = _still_current(writer.results, cells, machines, baseline)
            writer.keep_only(list(done.values()))
            remaining = [cell for cell in cells if cell_key(cell) not in done]
            finishing = machines.each(remaining, machines.reporter(every, baseline))
            with progress(len(remaining)) as advance, contextlib.closing(finishing):
                for cell, reported in finishing:
                    done[cell_key(cell)] = writer.add(reported.result, reported.files)
                    advance(reported.result)
            writer.note(machines.describe())
            return writer.finish([done[cell_key(cell)] for cell in cells])


@contextlib.contextmanager
def _with_resume_hint(writer: RunWriter, total: int) -> Iterator[None]:
    """Adds how to resume to an error or interrupt. Writes nothing, since the disk may be full."""

    def hint() -> str:
        return (
            f"{len(writer.results)} of {total} results are kept. To finish, run the same command "
            f"with {host.quote(['--out', str(writer.directory), '--resume'])}"
        )

    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(hint()) from None
    except (UsageError, ConnectionError) as error:
        raise type(error)(f"{error} {hint()}") from None
    except MachineFault as error:
        raise MachineFault(f"{error.reason}. {hint()}") from None


def _still_current(
    results: list[Result], cells: list[Cell], machines: Machines, baseline: Baseline
) -> dict[tuple[object, ...], Result]:
    """Returns the results that --resume can keep: those whose bundle and --timeout still apply."""

    def bundle_hash(cell: Cell) -> str | None:
        try:
            return machines.bundle_hash(cell)
        except MachineFault:
            raise
        except CellError:
            return None

    limits = (None, machines.evaluator.settings.timeout)
    earlier = {
        result_key(r): r for r in results if not r.is_machine_fault and r.time_limit in limits
    }
    checked = machines.each([cell for cell in cells if cell_key(cell) in earlier], bundle_hash)
    with contextlib.closing(checked):
        hashes = {cell_key(cell): now for cell, now in checked if now}
    return {
        key: against(baseline, earlier[key])
        for key, now in hashes.items()
        if earlier[key].bundle_hash == now
    }


def out_directory(request: Request) -> Path:
    if request.out or (request.default_out and request.resume):
        return Path(request.out or str(request.default_out))
    if request.default_out:
        return store.unused_directory(Path(request.default_out))
    return store.unused_directory(Path(store.REPORTS) / datetime.now().strftime("%Y%m%d-%H%M%S"))


def succeeded(run: Run) -> bool:
    results, require = run.results, run.record.get("require")
    # Whether anything at all was checked is a question for the whole run, not for a shard.
    checked_nothing = run.complete and all(
        result.status is Status.UNSUPPORTED for result in results
    )
    return (
        run.has_all_results
        and not checked_nothing
        and not any(is_new_failure(r) or unmet_requirement(r, require) for r in results)
        and not any(result.is_machine_fault for result in results)
    )
