"""Directories named by a hash of all that went into them, safe to share between processes."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import platformdirs

from harness.system.files import file_hash, file_stamp
from harness.values.errors import UsageError

_SEAL = "seal.json"
_EVICTABLE = ("bundles", "modules", "listings", "scratch")
# An entry used this recently may be in use by another run.
_GRACE_SECONDS = 1800
DEFAULT_LIMIT_GB = 20.0


def cache_directory() -> Path:
    named = os.environ.get("NUMERICS_CACHE")
    return Path(named).expanduser().resolve() if named else platformdirs.user_cache_path("numerics")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def make_directory(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot create {path}: {error.strerror}. Set NUMERICS_CACHE to a writable directory."
        ) from None
    return path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other threads and processes from `path`."""
    with filelock.FileLock(make_directory(path.parent) / f"{path.name}.lock"):
        yield


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = make_directory(root / "scratch")
        self._verified: dict[Path, str] = {}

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
                    return directory
                break
            self._make(directory, make)
        return directory

    def _make(self, directory: Path, make: Callable[[Path], None]) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        try:
            make(directory)
            hashes = {file.name: file_hash(file) for file in directory.iterdir()}
            (directory / _SEAL).write_text(json.dumps(hashes))
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        self._verified.update((directory / name, file_stamp(directory / name)) for name in hashes)

    def _is_whole(self, directory: Path) -> bool:
        try:
            hashes = json.loads((directory / _SEAL).read_text())
            if {file.name for file in directory.iterdir()} != {*hashes, _SEAL}:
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
        """Evicts the least recently used entries until the rest fit."""
        entries = []
        for kind in _EVICTABLE:
            for path in (self.root / kind).glob("*"):
                with contextlib.suppress(OSError):  # another run may be evicting too
                    if path.suffix != ".lock":
                        files = list(path.iterdir()) if path.is_dir() else [path]
                        size = sum(file.stat().st_size for file in files)
                        entries.append((path.stat().st_mtime, size, path))
        total = sum(size for _, size, _ in entries)
        for used, size, path in sorted(entries):
            if total <= limit_bytes or time.time() - used < _GRACE_SECONDS:
                return
            if path.is_dir():
                with (
                    locked(path.with_name(path.name.partition("-")[0])),
                    contextlib.suppress(OSError),
                ):
                    if path.stat().st_mtime == used:
                        shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            total -= size


def size_limit_bytes() -> float:
    text = os.environ.get("NUMERICS_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise UsageError(f"NUMERICS_CACHE_GB must be a number of GB, not '{text}'.") from None
