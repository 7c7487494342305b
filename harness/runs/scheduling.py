"""Works through cells in parallel."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from harness.pipeline.evaluator import Evaluator, bundle_key
from harness.system import processes
from harness.values.cell import Cell
from harness.values.errors import CellError

_Answer = TypeVar("_Answer")


def in_parallel(
    cells: Sequence[Cell], work: Callable[[Cell], _Answer], evaluator: Evaluator, jobs: int
) -> Generator[tuple[Cell, _Answer], None, None]:
    """Yields each cell as it finishes. Closing the iterator ends all work at once.

    A bundle is built before its cells start, so that they do not sit waiting for it.
    """
    groups: dict[object, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(bundle_key(cell), []).append(cell)
    unbuilt, ready = deque(groups.values()), deque[Cell]()
    running: dict[Future[Any], Cell | list[Cell]] = {}

    def build(cell: Cell) -> None:
        with suppress(CellError):  # each of its cells will report it
            evaluator.bundle(cell)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            while unbuilt or ready or running:
                while len(running) < jobs and (ready or unbuilt):
                    # Building ahead keeps every core busy when the last bundle's turn comes.
                    if unbuilt and len(ready) < jobs:
                        group = unbuilt.popleft()
                        running[pool.submit(build, group[0])] = group
                    else:
                        cell = ready.popleft()
                        running[pool.submit(work, cell)] = cell
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task, answer = running.pop(future), future.result()
                    if isinstance(task, list):
                        ready += task
                    else:
                        yield task, answer
        finally:
            if running:
                with processes.cancelling():
                    pool.shutdown(cancel_futures=True)
