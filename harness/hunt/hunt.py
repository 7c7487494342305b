"""The loop of a hunt: evaluates a batch where `run` would, then follows up each failure."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.hunt.investigation import Dating, Investigator, Observer
from harness.hunt.ledger import Ledger, Record, check_directory, open_ledger
from harness.hunt.sources import BLOCK, Sources
from harness.known_faults.listing import known_faults
from harness.pipeline.evaluator import Evaluator
from harness.runs import planning, runner
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel
from harness.runs.shards import Shard
from harness.runs.store import cell_key
from harness.system import host
from harness.system.cache import key_of

_PROGRAMS = "programs"
_PROGRAMS_PER_JOB = 4
# When time is up, the failures at hand are still reduced in full for this long.
GRACE_SECONDS = 60
_Evaluated = dict[int, list[tuple[Cell, Result]]]  # by the program's number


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
        search = _Hunt(request, plan, ledger, sources, observer)
        while not search.is_done and (numbers := search.next_programs(shard, width)):
            search.follow_up(search.evaluate(numbers, templates))
        with ledger.changing() as record:
            return record


class _Hunt:
    def __init__(
        self, request: Request, plan: Plan, ledger: Ledger, sources: Sources, observer: Observer
    ) -> None:
        self._request, self._plan, self._ledger = request, plan, ledger
        self._sources, self._observer = sources, observer

    @property
    def _seconds_left(self) -> float:
        return self._plan.minutes * 60 - self._ledger.seconds

    @property
    def _has_enough(self) -> bool:
        return len(self._ledger.record.new_findings) >= (self._plan.findings or float("inf"))

    @property
    def is_done(self) -> bool:
        return self._seconds_left <= 0 or self._has_enough

    def next_programs(self, shard: Shard, width: int) -> list[int]:
        with self._ledger.changing() as record:
            end = self._plan.programs
            later = itertools.count(record.next) if end is None else range(record.next, end)
            own = (n for n in later if n % shard.count == shard.index - 1 and n not in record.done)
            numbers = list(itertools.islice(own, max(BLOCK, _PROGRAMS_PER_JOB * width)))
            record.next = numbers[0] if numbers else record.next
            record.done = [number for number in record.done if number >= record.next]
        return numbers

    def evaluate(self, numbers: Sequence[int], templates: Sequence[Cell]) -> _Evaluated:
        """Returns the programs whose cells all finished in time, and of which any failed."""
        with runner.open_machines(self._request) as machines:
            planned = dict(self._planned(numbers, templates, machines.evaluator))
            number_of = {cell_key(cell): n for n, cells in planned.items() for cell in cells}
            # A program's own cells are the peers that its mismatch is compared with.
            reporters = {n: machines.reporter(cells, Baseline()) for n, cells in planned.items()}
            results: _Evaluated = {number: [] for number in planned}
            failing: _Evaluated = {}
            finishing = machines.each(
                [cell for cells in planned.values() for cell in cells],
                lambda cell: reporters[number_of[cell_key(cell)]](cell).result,
            )
            with contextlib.closing(finishing):
                for cell, result in finishing:
                    own = results[number := number_of[cell_key(cell)]]
                    own.append((cell, result))
                    if len(own) == len(planned[number]):
                        if any(_has_failed(result) for _, result in own):
                            failing[number] = sorted(own, key=lambda p: planned[number].index(p[0]))
                        else:
                            self._close(number, own, keeps_file=False)
                    self._observer.advance(self._ledger)
                    if self._seconds_left <= 0:
                        break
        return dict(sorted(failing.items()))

    def _planned(
        self, numbers: Sequence[int], templates: Sequence[Cell], evaluator: Evaluator
    ) -> Iterator[tuple[int, list[Cell]]]:
        seen = set()
        for number in numbers:
            own = [self._sources.with_flags(t, number // BLOCK, evaluator) for t in templates]
            cells = planning.cells_of(self._sources.cases(number, evaluator.builder), own)
            if cell_key(cells[0]) in seen:  # a case with little to change was drawn twice
                self._close(number, [], keeps_file=False)
            else:
                seen.add(cell_key(cells[0]))
                yield number, cells

    def follow_up(self, failing: _Evaluated) -> None:
        """Investigates on this machine, since each probe depends on the one before."""

        def is_over() -> bool:
            return self._seconds_left < -GRACE_SECONDS

        def investigate(first: Cell) -> None:
            if not self._has_enough:
                own = failing[number := number_of[cell_key(first)]]
                reasons = [investigator.investigate(*pair) for pair in _distinct_failures(own)]
                self._close(number, own, keeps_file=any(reasons))

        number_of = {cell_key(own[0][0]): number for number, own in failing.items()}
        request, firsts = (
            replace(self._request, scheduler=None),
            [o[0][0] for o in failing.values()],
        )
        with planning.open_evaluator(request) as evaluator:
            dating, observer = self._plan.dating, self._observer
            investigator = Investigator(self._ledger, evaluator, dating, is_over, observer)
            finishing = in_parallel(firsts, investigate, evaluator, planning.job_count(request))
            with contextlib.closing(finishing):
                for _ in finishing:
                    self._observer.advance(self._ledger)

    def _close(self, number: int, own: list[tuple[Cell, Result]], *, keeps_file: bool) -> None:
        with self._ledger.changing() as record:
            record.done.append(number)
            record.programs += bool(own)
            for _, result in own:
                record.cells[result.status] = record.cells.get(result.status, 0) + 1
        if not keeps_file:
            self._sources.forget(number)


def _has_failed(result: Result) -> bool:
    return result.status.failed or result.is_machine_fault


def _distinct_failures(own: list[tuple[Cell, Result]]) -> list[tuple[Cell, Result]]:
    """Returns the first of a program's cells to fail in each way on each backend."""
    first: dict[object, tuple[Cell, Result]] = {}
    for cell, result in own:
        if _has_failed(result):
            first.setdefault((cell.backend, result.signature, result.cause_kind), (cell, result))
    return list(first.values())


def checked_anything(record: Record) -> bool:
    unchecked = (Status.UNSUPPORTED, Status.CASE_ERROR, Status.EXPORT_ERROR)
    return any(status not in unchecked for status in record.cells)
