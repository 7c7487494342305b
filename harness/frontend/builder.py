"""Runs jobs in the PyTorch worker, a child process, so that this process never imports torch."""

import atexit
import collections
import contextlib
import importlib.metadata
import json
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.core.cell import Settings
from harness.core.errors import CellError, UsageError, timed_out
from harness.core.status import Status
from harness.frontend import sources
from harness.frontend.declared import Declared
from harness.frontend.sources import CaseEnvironment
from harness.system import host, processes, step_log
from harness.system.cache import Cache, key_of
from harness.system.faults import MachineFault
from harness.system.files import code_hashes, relative_to_cwd

FAILURE_FILE = "failure.json"
DECLARED_FILE = "declared.json"
# The minimum timeout for reading a file, which needs time to import its libraries.
READ_SECONDS = 60
_START_SECONDS = 600
_KEPT_LINES = 2000
_LOG_TAIL_CHARS = 1000


class Builder:
    """The local `BuildTools`: runs jobs in the PyTorch worker and caches their results."""

    def __init__(
        self, cache: Cache, settings: Settings, around: CaseEnvironment | None = None
    ) -> None:
        self._cache, self._settings, self._around = cache, settings, around
        self.scratch = cache.scratch

    def declared_in(self, path: Path) -> dict[str, Declared]:
        found = json.loads((self.listing(path) / DECLARED_FILE).read_text("utf-8"))
        return {name: Declared(**fields) for name, fields in found.items()}

    def listing(self, path: Path) -> Path:
        try:
            return self.run_job({"kind": "list", "file": str(path.resolve())}, READ_SECONDS)
        except MachineFault:
            raise
        except CellError as error:
            where = f" ({relative_to_cwd(error.source)})" if error.source else ""
            message = f"{relative_to_cwd(path)} does not import: {error.cause}{where}"
            raise UsageError(message) from None

    def cached(self, key: str, write: Callable[[Path], None]) -> Path:
        return self._cache.entry("bundles", key, write)

    def run_job(self, job: Mapping[str, Any], least_seconds: float = 0) -> Path:
        around = self._around or CaseEnvironment.here()
        job = {**job, "file": around.placed(job["file"])} if "file" in job else dict(job)

        def make(directory: Path) -> None:
            here = {"cwd": around.cwd, "env": dict(around.env), "path": around.path}
            request = {**job, **here, "directory": str(directory)}
            with _idle_server() as server:
                timeout = max(self._settings.timeout, least_seconds)
                server.do(request | {"threads": self._settings.threads}, timeout)

        step_log.note_command(f"PyTorch worker: {json.dumps(job, ensure_ascii=False)}")
        kind = "listings" if job["kind"] == "list" else "bundles"
        is_current = partial(sources.unchanged, around=around)
        return self._cache.entry(kind, key_of(job, _worker_identity()), make, is_current=is_current)


@cache
def _worker_identity() -> str:
    libraries = [installed_version(name) for name in ("torch", "iree-base-compiler", "numpy")]
    return key_of(code_hashes("frontend", "core"), libraries, sys.version, sys.prefix)


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


class _Server:
    """A PyTorch worker. It imports torch once, and forks for each job."""

    def __init__(self) -> None:
        command = processes.python_module("harness.frontend.worker.server")
        # Threads that a library has started do not survive a fork.
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.child = processes.Child(command, env=one_thread, pipe_stdin=True)
        self._prepared_for: set[str] = set()

    def do(self, job: dict[str, Any], timeout: float) -> None:
        # Loading torch does not count toward the case's timeout.
        needed = "list" if job["kind"] in ("list", "tensors") else "export"
        if needed not in self._prepared_for:
            status, log = self._ask({"kind": "prepare", "for": needed}, _START_SECONDS)
            if status != 0:
                self.child.raise_if_machine_fault(status, log, log)
                reason = log.strip().split("\n")[-1]
                raise UsageError(f"cannot load torch and IREE's importer: {reason}")
            self._prepared_for.add(needed)

        status, log = self._ask(job, timeout)
        failure_file = Path(job["directory"]) / FAILURE_FILE
        if self.child.timed_out:
            raise timed_out("the case was still in Python", timeout, log)
        if status == 0 and failure_file.exists():
            failure = json.loads(failure_file.read_text("utf-8"))
            self.child.raise_if_machine_fault(status, failure["exception"], log)
            raise CellError(
                Status(failure["status"]), failure["cause"], log=log, source=failure["source"]
            )
        if status != 0 or not sources.recorded(Path(job["directory"])):
            self.child.raise_if_machine_fault(status, log[-_LOG_TAIL_CHARS:], log)
            how = host.fatal_signal(status) or f"exit status {status}"
            raise CellError(Status.CRASH, f"the case ended its Python process ({how})", log=log)

    def _ask(self, job: dict[str, Any], timeout: float) -> tuple[int, str]:
        """Sends a job, and returns its exit status and the tail of its output."""
        marker = uuid.uuid4().hex
        lines: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        with self.child.limited_to(timeout):
            self.child.send(json.dumps(job | {"marker": marker}))
            while line := self.child.output.readline(4096).decode(errors="replace"):
                if line.startswith(marker):
                    return int(line.removeprefix(marker)), "".join(lines)
                lines.append(line)
            self.child.wait()
        return self.child.end(), "".join(lines)


_idle: list[_Server] = []


@contextlib.contextmanager
def _idle_server() -> Iterator[_Server]:
    server = None
    with contextlib.suppress(IndexError):
        while not (candidate := _idle.pop()).child.alive:
            candidate.child.end()
        server = candidate
    server = server or _Server()
    try:
        yield server
    finally:
        _idle.append(server)


@atexit.register
def _stop_servers() -> None:
    while _idle:
        _idle.pop().child.end()
