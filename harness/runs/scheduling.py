"""Runs cells in parallel: longest first, and no more at once than fit in memory."""

import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.core.cell import Cell, canonical
from harness.core.errors import CellError, UsageError
from harness.pipeline.evaluator import Evaluator
from harness.runs import costs
from harness.runs.costs import Cost
from harness.system import processes

_Answer = TypeVar("_Answer")
# A cell's cost is known only once its bundle is built. Building this many ahead for each job
# leaves short cells to fill the cores while the last long one runs.
_READY_PER_JOB = 16
# Limits building ahead: whole models take minutes to build, which would delay all results.
_AHEAD_SECONDS_PER_JOB = 30


@dataclass(frozen=True)
class Task:
    cells: list[Cell]
    cost: Cost
    builds: bool  # True: builds the bundle of `cells`; False: evaluates the one cell


class TaskQueue:
    """The queue of build and evaluation tasks. A bundle is built before its cells start."""

    def __init__(self, cells: Sequence[Cell], jobs: int, memory: float) -> None:
        cases: dict[object, list[list[Cell]]] = {}
        for group in by_bundle(cells):
            cases.setdefault(_case_key(group[0]), []).append(group)
        # A case's other bundles wait for its first, which shows how much memory they take.
        self._unbuilt = deque(
            Task(first, costs.UNKNOWN_BUILD, True) for first, *_ in cases.values()
        )
        self._siblings = {key: others for key, (_, *others) in cases.items()}
        self._ready: list[tuple[float, int, Task]] = []
        self._order = itertools.count()
        self._running: list[Task] = []
        self._jobs, self._memory = jobs, memory
        self._ahead_seconds = 0.0  # spent on building while cells have waited

    def start(self) -> Task | None:
        """Returns the next task, or None if none may start. One too large for memory runs alone."""
        is_overdue = self._ready and self._ahead_seconds > _AHEAD_SECONDS_PER_JOB * self._jobs
        builds = self._unbuilt and len(self._ready) < _READY_PER_JOB * self._jobs and not is_overdue
        if len(self._running) >= self._jobs or not (builds or self._ready):
            return None
        task = self._unbuilt[0] if builds else self._ready[0][2]
        if self._running and sum(t.cost.bytes for t in [*self._running, task]) > self._memory:
            return None
        _ = self._unbuilt.popleft() if builds else heapq.heappop(self._ready)
        if not builds and not (is_overdue and self._ready):
            self._ahead_seconds = 0.0
        self._running.append(task)
        return task

    def finish(self, task: Task) -> None:
        self._running = [other for other in self._running if other is not task]

    def built(self, task: Task, again: Cost, each: Sequence[Cost], seconds: float) -> None:
        """Queues a built bundle's cells at the costs `each`, and its case's others at `again`."""
        self._ahead_seconds += seconds
        for cell, cost in zip(task.cells, each, strict=True):
            entry = (-cost.seconds, next(self._order), Task([cell], cost, False))
            heapq.heappush(self._ready, entry)
        siblings = self._siblings.pop(_case_key(task.cells[0]), [])
        self._unbuilt.extendleft(Task(group, again, True) for group in reversed(siblings))


def by_bundle(cells: Sequence[Cell]) -> list[list[Cell]]:
    groups: dict[object, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.bundle_key, []).append(cell)
    return list(groups.values())


def _case_key(cell: Cell) -> object:
    return cell.case, canonical(cell.case.params)


def prepare_all(cells: Sequence[Cell], evaluator: Evaluator, jobs: int) -> None:
    """Prepares cells in parallel, since each runs the compiler. Raises the first cell's error."""
    is_over = threading.Event()

    def prepare(cell: Cell) -> None:
        with processes.cancelled_when(is_over.is_set):
            evaluator.prepare(cell)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(prepare, cells))
        finally:
            is_over.set()


def in_parallel(
    cells: Sequence[Cell], work: Callable[[Cell], _Answer], evaluator: Evaluator, jobs: int
) -> Generator[tuple[Cell, _Answer], None, None]:
    """Yields each cell as it finishes. Closing the iterator ends all work at once."""
    queue = TaskQueue(cells, jobs, costs.free_memory())
    running: dict[Future[Any], Task] = {}

    def do(task: Task) -> Any:
        if not task.builds:
            return work(task.cells[0])
        started = time.monotonic()
        try:
            bundle = evaluator.bundle(task.cells[0])
            each = [costs.cost_of_cell(cell, bundle, evaluator) for cell in task.cells]
        except (CellError, UsageError):  # raised again when each cell is evaluated
            return costs.UNKNOWN_BUILD, [Cost()] * len(task.cells), 0.0
        return costs.cost_of_building(bundle), each, time.monotonic() - started

    with ThreadPoolExecutor(jobs) as pool:
        try:
            while True:
                running |= {pool.submit(do, task): task for task in iter(queue.start, None)}
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task, answer = running.pop(future), future.result()
                    queue.finish(task)
                    if task.builds:
                        queue.built(task, *answer)
                    else:
                        yield task.cells[0], answer
        finally:
            if running:
                with processes.cancelling():
                    pool.shutdown(cancel_futures=True)
