"""Child processes under limits of time and memory. None outlives the harness."""

import atexit
import contextlib
import os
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
from harness.system.faults import MachineFault, shortage_in
from harness.system.files import PACKAGE

# A tool that floods its output keeps this many bytes at each end.
KEPT_BYTES = 2 * 2**20
_WATCH_SECONDS = 0.1
# A longer gap between two looks means that the harness was suspended, as by Ctrl-Z.
_LONGEST_GAP_SECONDS = 1.0


class Cancelled(BaseException):
    """The work was interrupted, so the death of this child is nobody's result."""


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
    """The command that runs a module of this very copy of the harness."""
    root = str(PACKAGE.parent)
    load = f"import runpy, sys; sys.path.insert(0, {root!r}); import harness; del sys.path[0]"
    start = f"{load}; runpy.run_module({name!r}, None, '__main__')"
    # -P keeps the user's files from shadowing the standard library.
    return [sys.executable, "-P", "-c", start]


class _Registry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.living: dict[str, int] = {}  # by their marks
        self.working: set[int] = set()  # the others are builders that wait for a job
        self.cancelled = False
        self._reaper: subprocess.Popen[bytes] | None = None

    def expect(self) -> str:
        """The mark of a child that is about to start."""
        mark = uuid.uuid4().hex
        with self.lock:
            if self._reaper is None:
                self._reaper = subprocess.Popen(
                    python_module("harness.system.reaper"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    **host.OWN_GROUP,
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
_is_unwanted: ContextVar[Callable[[], bool]] = ContextVar("is_unwanted", default=lambda: False)


def stop_if_cancelled() -> None:
    if _registry.cancelled or _is_unwanted.get()():
        raise Cancelled


@contextlib.contextmanager
def cancelled_when(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Like `cancelling`, but for this thread's children alone, once the condition holds."""
    token = _is_unwanted.set(is_unwanted)
    try:
        yield
    finally:
        _is_unwanted.reset(token)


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
    """A process in a group of its own, with its output on one pipe."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        talks: bool = False,
    ) -> None:
        self._memory_limit = memory.child_limit()
        self._mark = _registry.expect()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {}), reaper.MARK: self._mark},
                cwd=cwd,
                **host.OWN_GROUP,
            )
        except OSError:
            _registry.ended(self._mark)
            raise
        _registry.started(self._mark, self._process.pid)
        host.offer_to_oom_killer(self._process.pid)
        assert self._process.stdout
        self.output = self._process.stdout
        self.timed_out = False
        self._ended_because: str | None = None
        self._oom_kills = 0

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # its death shows when the answer is read
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()

    @contextlib.contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        self._oom_kills, over = host.oom_kills(), threading.Event()
        arguments = (seconds, over, _is_unwanted.get())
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

    def _watch(self, left: float, over: threading.Event, is_unwanted: Callable[[], bool]) -> None:
        pid, looked = self._process.pid, time.monotonic()
        while not over.wait(min(_WATCH_SECONDS, left)):
            before, looked = looked, time.monotonic()
            left -= min(looked - before, _LONGEST_GAP_SECONDS)
            # A child that has ended is not late, though something that it left holds its pipe.
            self.timed_out = left <= 0 and self.alive
            self._ended_because = memory.excess(pid, tuple(_registry.working), self._memory_limit)
            if left <= 0 or self._ended_because or is_unwanted():
                self._kill()
                return

    def _kill(self) -> None:
        host.kill_group(self._process.pid)
        reaper.kill_marked({self._mark})

    def blame_the_machine(self, status: int, said: str, log: str) -> None:
        """Raises if the work failed for want of memory or room. `said` is its own complaint."""
        reason = self._ended_because or shortage_in(said)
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
) -> Finished:
    """Raises MachineFault where the machine, and not the command, is why it failed."""
    started = time.monotonic()
    try:
        child = Child(command, env=env, cwd=cwd)
    except OSError as error:
        if shortage := shortage_in(str(error)):
            raise MachineFault(shortage) from None
        return Finished(127, f"error: cannot start {command[0]}: {error.strerror}", 0.0, False)
    with child.limited_to(timeout):
        output = read_both_ends(child.output)
        child.wait()
    if status := child.end():
        child.blame_the_machine(status, output, output)
    return Finished(status, output, time.monotonic() - started, child.timed_out)


def read_both_ends(stream: IO[bytes]) -> str:
    head = stream.read(KEPT_BYTES)
    tail = b""
    dropped = 0
    while chunk := stream.read(KEPT_BYTES):
        dropped += max(0, len(tail) + len(chunk) - KEPT_BYTES)
        tail = (tail + chunk)[-KEPT_BYTES:]
    gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
    return (head + gap + tail).decode(errors="replace")
