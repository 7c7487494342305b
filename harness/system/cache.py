"""A cache of directories keyed by a hash of their inputs, safe to share between processes."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from harness.core.errors import UsageError
from harness.system import eviction, locks, step_log
from harness.system.faults import MachineFault, check_disk_space, resource_error_in
from harness.system.files import file_hash, file_stamp
from harness.system.memory import gigabytes_in

_CHECKSUMS = "seal.json"
DEFAULT_LIMIT_GB = 20.0


def cache_directory() -> Path:
    named = os.environ.get("NUMERICS_CACHE")
    return Path(named).expanduser().resolve() if named else platformdirs.user_cache_path("numerics")


def size_limit_bytes() -> float:
    return gigabytes_in("NUMERICS_CACHE_GB", DEFAULT_LIMIT_GB)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def make_directory(path: Path) -> Path:
    with _translating_os_errors(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def _translating_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if shortage := resource_error_in(str(error)):
            raise MachineFault(f"{shortage}, at {path}") from None
        raise UsageError(
            f"cannot create {path}: {error.strerror}. Set NUMERICS_CACHE to a writable directory."
        ) from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on `path` across threads and processes."""
    lock = make_directory(path.parent) / f"{path.name}.lock"
    with contextlib.ExitStack() as stack:
        with _translating_os_errors(lock):
            stack.enter_context(locks.holding(lock))
        yield


def files_of(entry: Path) -> dict[str, Path]:
    """Returns a cache entry's files by relative path, without its checksum file."""
    files = (
        path for path in sorted(entry.rglob("*")) if path.is_file() and path != entry / _CHECKSUMS
    )
    return {file.relative_to(entry).as_posix(): file for file in files}


class Cache:
    """A handle on the cache. While it exists, no other process evicts an entry it has returned."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = make_directory(root / "scratch")
        self._verified: dict[Path, str] = {}
        with _translating_os_errors(root):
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
        """Returns the entry's directory, which `make` fills if it is missing, corrupt or stale.

        A stale entry may still be in use, so its replacement goes in a new directory.
        `is_current` is expected to raise if the entry does not exist.
        """
        with locked(self.root / kind / key):
            for generation in itertools.count():
                directory = self.root / kind / (f"{key}-{generation}" if generation else key)
                try:
                    if not is_current(directory):
                        continue
                except (OSError, ValueError, TypeError, KeyError):
                    break
                if self._is_intact(directory):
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
                (directory / _CHECKSUMS).write_text(json.dumps(hashes))
            except Exception as error:
                check_disk_space(self.root)
                if type(error) is OSError and (shortage := resource_error_in(str(error))):
                    raise MachineFault(shortage) from None
                raise
            check_disk_space(self.root)
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        self._verified.update((directory / name, file_stamp(directory / name)) for name in hashes)

    def _is_intact(self, directory: Path) -> bool:
        try:
            hashes = json.loads((directory / _CHECKSUMS).read_text())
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
        """Evicts down to the limit. Call it last: it may evict entries this handle returned."""
        if limit_bytes < math.inf:  # measuring a large cache takes a while
            eviction.evict(self.root, limit_bytes, self._lease)
