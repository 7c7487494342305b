"""The loop of a hunt: evaluates programs where `run` would, and follows up each failure."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.hunt import limits
from harness.hunt.investigation import Dating, Investigator, Observer
from harness.hunt.ledger import Aside, Ledger, Record, check_directory, open_ledger
from harness.hunt.sources import Sources
from harness.known_faults.listing import known_faults
from harness.pipeline.evaluator import Evaluator
from harness.runs import planning, runner
from harness.runs.request import Request
from harness.runs.shards import Shard
from harness.runs.store import cell_key
from harness.system import host
from harness.system.cache import key_of

_PROGRAMS = "programs"
_LEAST_BATCH, _PROGRAMS_PER_JOB = 48, 4  # cores idle at the end of each batch


@dataclass(frozen=True)
class Plan:
    sources: Sequence[str]
    minutes: float
    programs: int | None
    findings: int | None
    dating: Dating


def hunt(request: Request, plan: Plan, command: Sequence[str], observer: Observer) -> Record:
    shard, directory = Shard.parse(request.shard or "1/1"), Path(str(request.out))
    seed, *others = planning.seeds_of(request)
    if others:
        raise UsageError("a hunt takes one --seed. To spread it over machines, use --shard.")
    known_faults()  # a damaged list is refused now, and not at the first failure
    check_directory(directory, resume=request.resume)
    with runner.open_machines(request) as machines:
        evaluator = machines.evaluator
        templates = planning.cell_templates(request, evaluator)
        sources = Sources(plan.sources, seed, request, directory / _PROGRAMS, evaluator.builder)
        identity = key_of(
            [asdict(template) for template in templates],
            [plan.sources, request.selectors, request.suites, request.sets, request.export_choices],
            [shard.index, shard.count, evaluator.prepare(templates[0]).toolchain.version],
        )
        workers = machines.describe().get("workers", ())
    width = sum(worker["threads"] for worker in workers) or planning.job_count(request)
    fresh = Record(identity, host.quote([word for word in command if word != "--resume"]))
    with open_ledger(directory, fresh) as ledger:
        search = _Hunt(request, plan, ledger, sources, templates, observer)
        while not search.is_done and (numbers := search.next_programs(shard, width)):
            search.work_through(numbers)
        with ledger.changing() as record:
            return record


class _Hunt:
    def __init__(
        self,
        request: Request,
        plan: Plan,
        ledger: Ledger,
        sources: Sources,
        templates: Sequence[Cell],
        observer: Observer,
    ) -> None:
        self._request, self._plan, self._ledger = request, plan, ledger
        self._sources, self._templates, self._observer = sources, templates, observer
        # Failures are followed up on this machine, since each probe depends on the one before.
        self._turns = threading.Semaphore(planning.job_count(request))
        self._followed: set[int] = set()

    @property
    def _seconds_left(self) -> float:
        return self._plan.minutes * 60 - self._ledger.seconds

    @property
    def _has_enough(self) -> bool:
        return len(self._ledger.record.new_findings) >= (self._plan.findings or float("inf"))

    @property
    def is_done(self) -> bool:
        return self._seconds_left <= 0 or self._has_enough

    def _is_over(self) -> bool:
        return self._seconds_left < -limits.GRACE_SECONDS

    def next_programs(self, shard: Shard, width: int) -> list[int]:
        with self._ledger.changing() as record:
            end = self._plan.programs
            later = itertools.count(record.next) if end is None else range(record.next, end)
            own = (n for n in later if n % shard.count == shard.index - 1 and n not in record.done)
            numbers = list(itertools.islice(own, max(_LEAST_BATCH, _PROGRAMS_PER_JOB * width)))
            record.next = numbers[0] if numbers else record.next
            record.done = [number for number in record.done if number >= record.next]
        return numbers

    def work_through(self, numbers: Sequence[int]) -> None:
        with runner.open_machines(self._request) as machines, self._here(machines) as here:
            planned = dict(self._planned(numbers, machines.evaluator))
            number_of = {cell_key(cell): number for number, cell in planned.items()}
            backends, dating = planning.backends_of(self._request), self._plan.dating
            investigator = Investigator(
                self._ledger, here, backends, dating, self._is_over, self._observer
            )

            def work(cell: Cell) -> None:
                if not self.is_done:
                    self._examine(number_of[cell_key(cell)], cell, machines, investigator)

            with contextlib.closing(machines.each([*planned.values()], work)) as finishing:
                for _ in finishing:
                    self._observer.advance(self._ledger)
                    if self.is_done and not self._followed:
                        break

    def _here(self, machines: runner.Machines) -> contextlib.AbstractContextManager[Evaluator]:
        if self._request.scheduler is None:
            return contextlib.nullcontext(machines.evaluator)
        return planning.open_evaluator(replace(self._request, scheduler=None))

    def _planned(self, numbers: Sequence[int], evaluator: Evaluator) -> Iterator[tuple[int, Cell]]:
        seen = set()
        for number in numbers:
            cell = self._sources.cell(number, self._templates, evaluator)
            if cell_key(cell) in seen:  # a case with little to change was drawn twice
                self._close(number, None, keeps_file=False)
            else:
                seen.add(cell_key(cell))
                yield number, limits.hurried(cell)

    def _examine(
        self, number: int, cell: Cell, machines: runner.Machines, investigator: Investigator
    ) -> None:
        """Closes the program, unless the hunt ends before its failure has had a turn."""
        report, cell = machines.reporter([cell], Baseline()), limits.unhurried(cell)
        result = report(limits.hurried(cell)).result
        if limits.was_hurried(result, machines.evaluator.settings):
            if investigator.has_a_hang_like(result):
                investigator.set_aside(Aside.SLOW, result)
                self._close(number, result, keeps_file=True)
                return
            result = report(cell).result
        if not (result.status.failed or result.is_machine_fault):
            self._close(number, result, keeps_file=False)
            return
        with self._turns:
            self._followed.add(number)  # first, or the batch could end between these two lines
            if not self.is_done:
                reason = investigator.investigate(cell, result)
                self._close(number, result, keeps_file=reason is not None)
            self._followed.remove(number)

    def _close(self, number: int, result: Result | None, *, keeps_file: bool) -> None:
        with self._ledger.changing() as record:
            record.done.append(number)
            if result:
                record.count(result)
        if not keeps_file:
            self._sources.forget(number)


def why_unchecked(record: Record, *, compile_only: bool) -> str | None:
    """Returns why the hunt as a whole says nothing on what it was asked, if so."""
    unbuilt = (Status.UNSUPPORTED, Status.CASE_ERROR, Status.EXPORT_ERROR)
    if all(status in unbuilt for status in record.cells):
        return "No program reached the compiler."
    was_judged = Status.PASS in record.cells or Status.MISMATCH in record.cells
    if Status.COMPILED in record.cells and not was_judged and not compile_only:
        return "No number was checked. To hunt in the compiler alone, add --compile-only."
    return None
