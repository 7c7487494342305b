"""Directories named by a hash of all that went into them, safe to share between processes."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from harness.core.errors import UsageError
from harness.system import eviction, locks, step_log
from harness.system.faults import MachineFault, check_room, shortage_in
from harness.system.files import file_hash, file_stamp
from harness.system.memory import gigabytes_in

_SEAL = "seal.json"
DEFAULT_LIMIT_GB = 20.0


def cache_directory() -> Path:
    named = os.environ.get("NUMERICS_CACHE")
    return Path(named).expanduser().resolve() if named else platformdirs.user_cache_path("numerics")


def size_limit_bytes() -> float:
    return gigabytes_in("NUMERICS_CACHE_GB", DEFAULT_LIMIT_GB)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def make_directory(path: Path) -> Path:
    with _as_unwritable(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def _as_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if shortage := shortage_in(str(error)):
            raise MachineFault(f"{shortage}, at {path}") from None
        raise UsageError(
            f"cannot create {path}: {error.strerror}. Set NUMERICS_CACHE to a writable directory."
        ) from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other threads and processes from `path`."""
    lock = make_directory(path.parent) / f"{path.name}.lock"
    with contextlib.ExitStack() as stack:
        with _as_unwritable(lock):
            stack.enter_context(locks.holding(lock))
        yield


def files_of(entry: Path) -> dict[str, Path]:
    """By their paths within it."""
    files = (path for path in sorted(entry.rglob("*")) if path.is_file() and path != entry / _SEAL)
    return {file.relative_to(entry).as_posix(): file for file in files}


class Cache:
    """While it lives, no other process evicts an entry that it has handed out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = make_directory(root / "scratch")
        self._verified: dict[Path, str] = {}
        with _as_unwritable(root):
            self._lease = eviction.Lease(root)
        weakref.finalize(self, self._lease.end)

    def entry(
        self,
        kind: str,
        key: str,
        make: Callable[[Path], None],
        *,
        is_current: Callable[[Path], bool] = lambda _: True,
    ) -> Path:
        """The entry's directory, which `make` fills if it is missing, damaged or out of date.

        One that is out of date may still be in use, so its successor is made beside it.
        `is_current` raises where there is no entry.
        """
        with locked(self.root / kind / key):
            for generation in itertools.count():
                directory = self.root / kind / (f"{key}-{generation}" if generation else key)
                try:
                    if not is_current(directory):
                        continue
                except (OSError, ValueError, TypeError, KeyError):
                    break
                if self._is_whole(directory):
                    os.utime(directory)
                    step_log.note_cache(hit=True)
                    return directory
                break
            step_log.note_cache(hit=False)
            self._make(directory, make)
        return directory

    def _make(self, directory: Path, make: Callable[[Path], None]) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        try:
            try:
                directory.mkdir()
                make(directory)
                hashes = {name: file_hash(file) for name, file in files_of(directory).items()}
                (directory / _SEAL).write_text(json.dumps(hashes))
            except Exception as error:
                check_room(self.root)
                if type(error) is OSError and (shortage := shortage_in(str(error))):
                    raise MachineFault(shortage) from None
                raise
            check_room(self.root)
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        self._verified.update((directory / name, file_stamp(directory / name)) for name in hashes)

    def _is_whole(self, directory: Path) -> bool:
        try:
            hashes = json.loads((directory / _SEAL).read_text())
            if files_of(directory).keys() != hashes.keys():
                return False
            for name, digest in hashes.items():
                file = directory / name
                if self._verified.get(file) != (stamp := file_stamp(file)):
                    if file_hash(file) != digest:
                        return False
                    self._verified[file] = stamp
        except (OSError, ValueError, TypeError, AttributeError):
            return False
        return True

    def trim(self, limit_bytes: float) -> None:
        """Call it when done with the entries: only those that others may be using are spared."""
        eviction.evict(self.root, limit_bytes, self._lease)
