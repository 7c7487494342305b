"""Locks that work across threads and processes, and are released when a process is killed."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from harness.system import processes

_POLL_SECONDS = 0.02
_Answer = TypeVar("_Answer")


class Once(Generic[_Answer]):
    """Computes one value per key. Threads wait for each other only on the same key."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, _Answer] = {}

    def get(self, key: Hashable, compute: Callable[[], _Answer]) -> _Answer:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = compute()
            return self._answers[key]


def try_lock(path: Path, *, for_all_users: bool = False) -> Callable[[], None] | None:
    """Takes the lock and returns a function that releases it, or None if it is already held."""
    import filelock  # slow to import, and listing the catalogue needs no lock

    lock = filelock.FileLock(path, mode=0o666 if for_all_users else 0o644, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        return None
    return lock.release


@contextlib.contextmanager
def holding(
    path: Path, *, for_all_users: bool = False, waiting: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Holds the lock, waiting for it without a timeout unless the work is cancelled."""
    while not (release := try_lock(path, for_all_users=for_all_users)):
        processes.stop_if_cancelled()
        waiting()
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        release()
