"""Starts PyTorch workers and talks to them, so that this process never imports torch.

A job has two parts. The worker first calls the case, and answers with its `Identity`. It does the
rest, such as the reference, only if it is then given a directory to write to.
"""

import atexit
import collections
import contextlib
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.errors import CellError, UsageError, timed_out
from harness.core.status import Status
from harness.system import host, processes, tracebacks

# A message is sent in lines that are short enough for a pipe to keep each one whole.
LINE_BYTES = 4096
_START_SECONDS = 600
_KEPT_LINES = 2000
_LOG_TAIL_CHARS = 1000


@dataclass(frozen=True)
class Identity:
    """Hashes of what a case produces, and what it was seen to read if the job asked for that."""

    program: str  # its tensors, operations and declarations
    result: str  # its eager outputs, whose last bits depend on the processor
    files: Sequence[str] = ()
    variables: Sequence[str] = ()


class Worker:
    """A child process that imports torch once, and forks for each job."""

    def __init__(self) -> None:
        command = processes.python_module("harness.frontend.worker.server")
        # Threads that a library has started do not survive a fork.
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.child = processes.Child(command, env=one_thread, pipe_stdin=True)
        self._prepared_for: set[str] = set()
        self._marker, self._is_waiting = uuid.uuid4().hex, False
        self._lines: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        self._timeout = self._seconds_left = 0.0

    def identify(self, job: dict[str, Any], timeout: float) -> Identity:
        """Does the first part of a job. `timeout` is for both parts together."""
        # Loading torch does not count toward the case's timeout.
        self._prepare("list" if job["kind"] in ("list", "tensors") else "export")
        self._lines.clear()
        self._timeout = self._seconds_left = timeout
        return Identity(**self._expect("identity", job))

    def write(self, directory: Path) -> None:
        self._expect("written", {"directory": str(directory)})

    def end_job(self) -> None:
        if self._is_waiting:
            self._ask({"directory": None}, _START_SECONDS)

    def _prepare(self, needed: str) -> None:
        if needed not in self._prepared_for:
            if status := self._ask({"kind": "prepare", "for": needed}, _START_SECONDS)["status"]:
                log = "".join(self._lines)
                self.child.raise_if_machine_fault(status, log, log)
                reason = log.strip().split("\n")[-1]
                raise UsageError(
                    f"cannot load torch and IREE's importer: {reason}; {tracebacks.kept(log)}"
                )
            self._prepared_for.add(needed)

    def _expect(self, name: str, request: dict[str, Any]) -> Any:
        started = time.monotonic()
        answer = self._ask(request, max(self._seconds_left, 0.0))
        self._seconds_left -= time.monotonic() - started
        status, log = answer.get("status", 0), "".join(self._lines)
        if self.child.timed_out:
            raise timed_out("the case was still in Python", self._timeout, log)
        if status == 0 and (failure := answer.get("failure")):
            self.child.raise_if_machine_fault(status, failure["exception"], log)
            where = f"; {tracebacks.kept(log)}" if failure["is_internal"] else ""
            raise CellError(
                Status(failure["status"]),
                failure["cause"] + where,
                log=log,
                source=failure["source"],
                signature_text=failure["signature"],
            )
        if status != 0 or name not in answer:
            self.child.raise_if_machine_fault(status, log[-_LOG_TAIL_CHARS:], log)
            how = host.fatal_signal(status) or f"exit status {status}"
            raise CellError(Status.CRASH, f"the case ended its Python process ({how})", log=log)
        return answer[name]

    def _ask(self, request: dict[str, Any], timeout: float) -> dict[str, Any]:
        """Sends a request. Returns all that the worker says until it waits, or the job ends."""
        self._is_waiting, message = False, ""
        answer: dict[str, Any] = {}
        with self.child.limited_to(timeout):
            self.child.send(json.dumps(request | {"marker": self._marker}))
            while line := self.child.output.readline(LINE_BYTES).decode(errors="replace"):
                if not line.startswith(self._marker):
                    self._lines.append(line)
                elif part := line.removeprefix(self._marker).rstrip("\n"):
                    message += part
                else:
                    answer.update(json.loads(message))
                    message = ""
                    if "identity" in answer or "status" in answer:
                        self._is_waiting = "status" not in answer
                        return answer
            self.child.wait()
        return answer | {"status": self.child.end()}


_idle: list[Worker] = []


def start_workers(count: int) -> None:
    """Has that many load torch at once. The first to be lent is the one that started first."""
    for _ in range(count - len(_idle)):
        _idle.insert(0, Worker())


@contextlib.contextmanager
def idle_worker() -> Iterator[Worker]:
    """Lends a worker for one job."""
    worker = None
    with contextlib.suppress(IndexError):
        while not (candidate := _idle.pop()).child.alive:
            candidate.child.end()
        worker = candidate
    worker = worker or Worker()
    try:
        yield worker
    finally:
        worker.end_job()
        _idle.append(worker)


@atexit.register
def _stop_workers() -> None:
    while _idle:
        _idle.pop().child.end()
