"""Runs child processes with time and memory limits. None outlives the harness."""

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harness.system import host, memory, reaper
from harness.system.faults import MachineFault, resource_error_in
from harness.system.files import PACKAGE

# Very long output is truncated to this many bytes at each end.
KEPT_BYTES = 2 * 2**20
_WATCH_SECONDS = 0.1
# A longer gap between two polls means that the harness was suspended, e.g. by Ctrl-Z.
_LONGEST_GAP_SECONDS = 1.0


class Cancelled(BaseException):
    """The work was interrupted, so the killed child must not be recorded as a failure."""


@dataclass(frozen=True)
class Finished:
    returncode: int
    output: str
    seconds: float
    timed_out: bool

    @property
    def signal(self) -> str | None:
        return host.fatal_signal(self.returncode)


def python_module(name: str) -> list[str]:
    """Returns the command that runs a module from this same copy of the harness."""
    root = str(PACKAGE.parent)
    ours = "import harness, numerics_harness"
    load = f"import runpy, sys; sys.path.insert(0, {root!r}); {ours}; del sys.path[0]"
    start = f"{load}; runpy.run_module({name!r}, None, '__main__')"
    # -P keeps the user's files from shadowing the standard library.
    return [sys.executable, "-P", "-c", start]


class _Registry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.living: dict[str, int] = {}  # PIDs by mark (see reaper.MARK)
        self.working: set[int] = set()  # busy PIDs; the rest are idle PyTorch workers
        self.cancelled = False
        self._reaper: subprocess.Popen[bytes] | None = None

    def expect(self) -> str:
        """Registers a child that is about to start with the reaper, and returns its mark."""
        mark = uuid.uuid4().hex
        with self.lock:
            if self._reaper is None:
                self._reaper = subprocess.Popen(
                    python_module("harness.system.reaper"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    **host.NEW_PROCESS_GROUP,
                )
                atexit.register(self._reaper.communicate)
            self._tell_reaper(mark)
        return mark

    def started(self, mark: str, pid: int) -> None:
        with self.lock:
            self.living[mark] = pid
            self._tell_reaper(f"{mark} {pid}")

    def ended(self, mark: str) -> None:
        with self.lock:
            self.living.pop(mark, None)
            self._tell_reaper(f"{mark} ended")

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper
        assert self._reaper.stdin
        with contextlib.suppress(OSError, ValueError):
            self._reaper.stdin.write(f"{line}\n".encode())


_registry = _Registry()
_should_cancel: ContextVar[Callable[[], bool]] = ContextVar("should_cancel", default=lambda: False)


def stop_if_cancelled() -> None:
    if _registry.cancelled or _should_cancel.get()():
        raise Cancelled


@contextlib.contextmanager
def cancelled_when(should_cancel: Callable[[], bool]) -> Iterator[None]:
    """Cancels only this thread's children, once the condition becomes true."""
    token = _should_cancel.set(should_cancel)
    try:
        yield
    finally:
        _should_cancel.reset(token)


@contextlib.contextmanager
def cancelling() -> Iterator[None]:
    """Kills every child. Until the block ends, threads that wait on one get `Cancelled`."""
    with _registry.lock:
        _registry.cancelled = True
        for pid in _registry.living.values():
            host.kill_group(pid)
        reaper.kill_marked(_registry.living)
    try:
        yield
    finally:
        _registry.cancelled = False


class Child:
    """A subprocess in its own process group, with stdout and stderr on one pipe."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        pipe_stdin: bool = False,
    ) -> None:
        self._memory_limit = memory.child_limit()
        self._mark = _registry.expect()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if pipe_stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {}), reaper.MARK: self._mark},
                cwd=cwd,
                **host.NEW_PROCESS_GROUP,
            )
        except OSError:
            _registry.ended(self._mark)
            raise
        _registry.started(self._mark, self._process.pid)
        host.raise_oom_score(self._process.pid)
        assert self._process.stdout
        self.output = self._process.stdout
        self.timed_out = False
        self._kill_reason: str | None = None
        self._oom_kills = 0

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # a dead child is detected on the next read
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()

    @contextlib.contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        self._oom_kills, over = host.oom_kills(), threading.Event()
        arguments = (seconds, over, _should_cancel.get())
        _registry.working.add(self._process.pid)
        threading.Thread(target=self._watch, args=arguments, daemon=True).start()
        try:
            stop_if_cancelled()
            yield
            stop_if_cancelled()
        except BaseException:
            self._kill()
            self.end()
            raise
        finally:
            over.set()
            _registry.working.discard(self._process.pid)

    def _watch(self, left: float, over: threading.Event, should_cancel: Callable[[], bool]) -> None:
        pid, looked = self._process.pid, time.monotonic()
        while not over.wait(min(_WATCH_SECONDS, left)):
            before, looked = looked, time.monotonic()
            left -= min(looked - before, _LONGEST_GAP_SECONDS)
            # An exited child has not timed out, even if a descendant still holds its pipe open.
            self.timed_out = left <= 0 and self.alive
            self._kill_reason = memory.reason_to_kill(
                pid, tuple(_registry.working), self._memory_limit
            )
            if left <= 0 or self._kill_reason or should_cancel():
                self._kill()
                return

    def _kill(self) -> None:
        host.kill_group(self._process.pid)
        reaper.kill_marked({self._mark})

    def raise_if_machine_fault(self, status: int, said: str, log: str) -> None:
        """Raises MachineFault if the child ran out of memory or disk. `said` is its error text."""
        reason = self._kill_reason or resource_error_in(said)
        was_killed = host.fatal_signal(status) == "SIGKILL" and not self.timed_out
        if not reason and was_killed and host.oom_kills() > self._oom_kills:
            reason = "memory ran short, and the system killed a child"
        if reason:
            raise MachineFault(reason, log=log)

    def wait(self) -> int:
        return self._process.wait()

    def end(self) -> int:
        if not self.output.closed:
            host.kill_group(self._process.pid)
            _registry.ended(self._mark)
            self.output.close()
            if self._process.stdin:
                with contextlib.suppress(BrokenPipeError):
                    self._process.stdin.close()
        return self._process.wait()


def run(
    command: Sequence[str],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    log: Path | None = None,
) -> Finished:
    """Runs a command. Raises MachineFault if it failed for lack of memory or disk space.

    With `log`, that file gets all of the output.
    """
    started = time.monotonic()
    try:
        child = Child(command, env=env, cwd=cwd)
    except OSError as error:
        if shortage := resource_error_in(str(error)):
            raise MachineFault(shortage) from None
        return Finished(127, f"error: cannot start {command[0]}: {error.strerror}", 0.0, False)
    with child.limited_to(timeout):
        if log:
            with log.open("wb") as file:
                shutil.copyfileobj(child.output, file)
        output = _read_head_and_tail(child.output)
        child.wait()
    if status := child.end():
        child.raise_if_machine_fault(status, output, output)
    return Finished(status, output, time.monotonic() - started, child.timed_out)


def _read_head_and_tail(stream: IO[bytes]) -> str:
    head = stream.read(KEPT_BYTES)
    tail = b""
    dropped = 0
    while chunk := stream.read(KEPT_BYTES):
        dropped += max(0, len(tail) + len(chunk) - KEPT_BYTES)
        tail = (tail + chunk)[-KEPT_BYTES:]
    gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
    return (head + gap + tail).decode(errors="replace")
