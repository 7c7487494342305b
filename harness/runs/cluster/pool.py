"""Gives each task a worker, and notices when that worker is lost.

Dask can retry tasks itself, but it blames a death on every task that was queued on the worker, and
knows nothing of devices. So each task is pinned to a worker that has a free thread.
"""

import collections
import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from harness.core.errors import CellError, UsageError
from harness.runs.cluster import tasks
from harness.runs.cluster.membership import Membership, Worker
from harness.runs.cluster.transfer import FileSet
from harness.system import processes, step_log
from harness.system.faults import MachineFault

MOST_DEATHS = 3
# How long a task waits for a worker that fits it to come back.
GRACE_SECONDS = 60.0
_POLL_SECONDS, _NEWS_SECONDS, _FETCH_SECONDS = 0.2, 3, 10


class Lost(Exception):
    """A worker went, with the task or with one of its inputs."""


@dataclass(frozen=True)
class Needs:
    words: str
    is_met_by: Callable[[Worker], bool] = lambda _: True


@dataclass(frozen=True)
class RemoteResult:
    """What a task answered, and the worker that holds what it made."""

    answer: Any
    worker: Worker
    future: Any


class Pool:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._busy: collections.Counter[Worker] = collections.Counter()
        self._reserved: set[Worker] = set()
        self._deaths: collections.Counter[Hashable] = collections.Counter()
        self._delivered: set[tuple[Worker, str]] = set()
        self._unmet_since: dict[str, float] = {}

    def call(
        self,
        step: Hashable,
        needs: Needs,
        function: Callable[..., Any],
        *arguments: Any,
    ) -> RemoteResult:
        """`step` is the same when a task is tried again."""
        if self._deaths[step] >= MOST_DEATHS:
            raise MachineFault(f"{MOST_DEATHS} workers in turn were lost while they had this cell")
        holders = [argument.worker for argument in arguments if isinstance(argument, RemoteResult)]
        # A suspect gets a worker to itself, so that the next death is not laid at another's door.
        with self._turn(needs, holders, alone=self._deaths[step] > 0) as worker:
            try:
                held = self._run(worker, holders, function, arguments)
            except Lost:
                self._deaths[step] += worker.is_lost
                raise
        if not isinstance(held.answer, CellError):
            self._delivered.update((worker, a.key) for a in arguments if isinstance(a, FileSet))
        return held

    def _run(
        self,
        worker: Worker,
        holders: list[Worker],
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
    ) -> RemoteResult:
        sent = [self._as_sent(argument, worker) for argument in arguments]
        with contextlib.ExitStack() as unless_done, self._explained(worker, holders):
            made = self._submit(worker, tasks.while_wanted, function, *sent)
            unless_done.callback(made.release)
            answer, arrived = self._submit(worker, tasks.answer_of, made), threading.Event()
            unless_done.callback(answer.release)
            answer.add_done_callback(lambda _: arrived.set())
            while True:
                arrived.wait(_POLL_SECONDS)
                self._check([worker, *holders])
                # Without a limit, this waits for ever if the worker dies just after it answers.
                with contextlib.suppress(TimeoutError):
                    if answer.done():
                        value, lines = answer.result(timeout=_FETCH_SECONDS)
                        unless_done.pop_all()
                        for line in lines:
                            step_log.logger.info("worker %s: %s", worker.name, line)
                        return RemoteResult(value, worker, made)

    @contextlib.contextmanager
    def _explained(self, worker: Worker, holders: list[Worker]) -> Iterator[None]:
        """Dask has many errors for a loss, and reports some before the membership knows of it."""
        try:
            yield
        except (Lost, ConnectionError):
            raise
        except UsageError as error:
            raise UsageError(f"on the worker {worker.name}, {error}") from None
        except Exception as error:
            deadline = time.monotonic() + _NEWS_SECONDS
            while time.monotonic() < deadline:
                self._check([worker, *holders])
                time.sleep(_POLL_SECONDS)
            said = str(error).strip().split("\n")[0]
            raise MachineFault(
                f"the worker {worker.name} failed ({type(error).__name__}: {said})"
            ) from None

    def _check(self, involved: list[Worker]) -> None:
        processes.stop_if_cancelled()
        if self._membership.is_cut_off:
            raise ConnectionError("the scheduler has gone.")
        if any(worker.is_lost for worker in involved):
            raise Lost

    def _as_sent(self, argument: Any, worker: Worker) -> Any:
        if isinstance(argument, FileSet) and (worker, argument.key) in self._delivered:
            return FileSet(argument.key)
        return argument.future if isinstance(argument, RemoteResult) else argument

    def _submit(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"numerics-{uuid.uuid4().hex}"
        return self._membership.client.submit(
            function, *arguments, key=key, workers=[worker.address]
        )

    @contextlib.contextmanager
    def _turn(self, needs: Needs, holders: list[Worker], *, alone: bool) -> Iterator[Worker]:
        changed = self._membership.changed
        with changed:
            while not (free := self._free(needs, holders)):
                changed.wait(_POLL_SECONDS)
            worker = min(free, key=lambda w: (-holders.count(w), self._busy[w] / w.threads))
            self._busy[worker] += 1
            if alone:
                self._reserved.add(worker)
        try:
            with changed:
                while alone and self._busy[worker] > 1:
                    self._check([worker, *holders])
                    changed.wait(_POLL_SECONDS)
            yield worker
        finally:
            with changed:
                self._busy[worker] -= 1
                if alone:
                    self._reserved.remove(worker)
                changed.notify_all()

    def _free(self, needs: Needs, holders: list[Worker]) -> list[Worker]:
        self._check(holders)
        fitting = list(filter(needs.is_met_by, self._membership.present))
        now = time.monotonic()
        if fitting or self._membership.arriving:
            self._unmet_since.pop(needs.words, None)
        elif now - self._unmet_since.setdefault(needs.words, now) >= GRACE_SECONDS:
            raise MachineFault(f"no worker is left {needs.words}")
        return [w for w in fitting if self._busy[w] < w.threads and w not in self._reserved]
