"""Assigns each task to a worker, and detects the loss of that worker.

Dask's own retries blame a worker's death on every task that was queued there, and Dask knows
nothing of devices. So each task is pinned to a worker that has a free thread.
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
from harness.system import processes, step_log, tracebacks
from harness.system.faults import MachineFault

MAX_DEATHS = 3
# How long a task waits for a suitable worker when none is left.
GRACE_SECONDS = 60.0
_POLL_SECONDS, _LOSS_NOTICE_SECONDS, _FETCH_SECONDS = 0.2, 3, 10


class WorkerLost(Exception):
    """The worker that ran a task, or held one of its inputs, has left the cluster."""


@dataclass(frozen=True)
class Requirement:
    description: str  # completes "no worker is left ..."
    is_met_by: Callable[[Worker], bool] = lambda _: True


@dataclass(frozen=True)
class RemoteResult:
    """A task's answer, with the worker and the future that hold its files."""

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
        self, step: Hashable, needs: Requirement, function: Callable[..., Any], *arguments: Any
    ) -> RemoteResult:
        """Runs `function` on a suitable worker. `step` identifies the task across retries."""
        if self._deaths[step] >= MAX_DEATHS:
            raise MachineFault(f"{MAX_DEATHS} workers in turn were lost while they had this cell")
        holders = [argument.worker for argument in arguments if isinstance(argument, RemoteResult)]
        # After a death the task runs alone, so that another death is not blamed on other tasks.
        with self._slot(needs, holders, alone=self._deaths[step] > 0) as worker:
            try:
                remote = self._run(worker, holders, function, arguments)
            except WorkerLost:
                self._deaths[step] += worker.is_lost
                raise
        if not isinstance(remote.answer, CellError):
            self._delivered.update((worker, a.key) for a in arguments if isinstance(a, FileSet))
        return remote

    def _run(
        self,
        worker: Worker,
        holders: list[Worker],
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
    ) -> RemoteResult:
        sent = [self._as_sent(argument, worker) for argument in arguments]
        with contextlib.ExitStack() as on_failure, self._translating_errors(worker, holders):
            output = self._submit(worker, tasks.run_cancellable, function, *sent)
            on_failure.callback(output.release)
            answer, arrived = self._submit(worker, tasks.answer_of, output), threading.Event()
            on_failure.callback(answer.release)
            answer.add_done_callback(lambda _: arrived.set())
            while True:
                arrived.wait(_POLL_SECONDS)
                self._check([worker, *holders])
                # Without a timeout, this hangs if the worker dies just after it answers.
                with contextlib.suppress(TimeoutError):
                    if answer.done():
                        value, lines = answer.result(timeout=_FETCH_SECONDS)
                        on_failure.pop_all()
                        for line in lines:
                            step_log.logger.info("worker %s: %s", worker.name, line)
                        return RemoteResult(value, worker, output)

    @contextlib.contextmanager
    def _translating_errors(self, worker: Worker, holders: list[Worker]) -> Iterator[None]:
        """Turns Dask's errors into ours. Dask may raise before polling notices a lost worker."""
        try:
            yield
        except (WorkerLost, ConnectionError):
            raise
        except UsageError as error:
            raise UsageError(f"on the worker {worker.name}, {error}") from None
        except Exception as error:
            deadline = time.monotonic() + _LOSS_NOTICE_SECONDS
            while time.monotonic() < deadline:
                self._check([worker, *holders])
                time.sleep(_POLL_SECONDS)
            said = str(error).strip().split("\n")[0]
            raise MachineFault(
                f"the worker {worker.name} failed ({type(error).__name__}: {said}); "
                f"{tracebacks.kept(error)}"
            ) from None

    def _check(self, involved: list[Worker]) -> None:
        processes.stop_if_cancelled()
        if self._membership.is_disconnected:
            raise ConnectionError("the scheduler has gone.")
        if any(worker.is_lost for worker in involved):
            raise WorkerLost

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
    def _slot(self, needs: Requirement, holders: list[Worker], *, alone: bool) -> Iterator[Worker]:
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

    def _free(self, needs: Requirement, holders: list[Worker]) -> list[Worker]:
        self._check(holders)
        suitable = list(filter(needs.is_met_by, self._membership.live))
        now = time.monotonic()
        if suitable or self._membership.joining:
            self._unmet_since.pop(needs.description, None)
        elif now - self._unmet_since.setdefault(needs.description, now) >= GRACE_SECONDS:
            raise MachineFault(f"no worker is left {needs.description}")
        return [w for w in suitable if self._busy[w] < w.threads and w not in self._reserved]
