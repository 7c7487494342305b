"""LRU eviction for the cache, sparing entries that a running process may be using."""

import contextlib
import math
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.system import locks

# Older releases kept a cluster's transfers under "parcels".
KINDS = ("bundles", "modules", "listings", "transfers", "parcels", "scratch")
# NUMERICS_CACHE may name a directory with other things in it, so only these names are ever removed:
# an entry, an output of the runtime, and a temporary directory.
_EVICTABLE_NAME = re.compile(r"[0-9a-f]{32}(-\d+)?|[0-9a-f]{12}_\d+\.\w+|tmp[a-z0-9_]{8}")
_LEASES = "leases"
# A file's mtime can lag behind the clock.
_SLACK_SECONDS = 2


class Lease:
    """A lock file that records when this process began using the cache. Released on exit."""

    def __init__(self, root: Path) -> None:
        self.file = root / _LEASES / f"{time.time():.0f}-{uuid.uuid4().hex}"
        with _leases_locked(root):
            self._release = locks.try_lock(self.file)

    def end(self) -> None:
        if self._release:
            self._release()
        with contextlib.suppress(OSError):
            self.file.unlink()


@contextlib.contextmanager
def _leases_locked(root: Path) -> Iterator[None]:
    (root / _LEASES).mkdir(exist_ok=True)
    with locks.holding(root / _LEASES / "all.lock"):
        yield


def _lease_start_times(root: Path, own: Lease | None) -> list[int]:
    starts = []
    for file in (root / _LEASES).glob("*-*"):
        named = re.fullmatch(r"(\d+)-[0-9a-f]{32}", file.name)
        if not named or (own and file == own.file):
            continue
        if release := locks.try_lock(file):  # its process was killed
            release()
            file.unlink(missing_ok=True)
        else:
            starts.append(int(named[1]))
    return starts


@dataclass(frozen=True)
class Stored:
    path: Path
    size: int
    used: float


def stored(root: Path, kind: str) -> list[Stored]:
    found = []
    for path in (root / kind).glob("*"):
        with contextlib.suppress(OSError):  # another run may be evicting too
            if _EVICTABLE_NAME.fullmatch(path.name):
                found.append(Stored(path, size_of(path), path.stat().st_mtime))
    return found


def size_of(path: Path) -> int:
    return sum(file.lstat().st_size for file in [path, *path.rglob("*")] if not file.is_dir())


def evict(root: Path, limit_bytes: float, own: Lease | None = None) -> list[Stored]:
    """Removes the least recently used entries until the rest fit, and returns those removed."""
    entries = [entry for kind in KINDS for entry in stored(root, kind)]
    total, removed = sum(entry.size for entry in entries), []
    if not entries or (limit_bytes and total <= limit_bytes):
        return []
    with _leases_locked(root):
        in_use_since = min(_lease_start_times(root, own), default=math.inf) - _SLACK_SECONDS
    for entry in sorted(entries, key=lambda entry: entry.used):
        if (limit_bytes and total <= limit_bytes) or entry.used >= in_use_since:
            break
        if _remove(entry):
            total -= entry.size
            removed.append(entry)
    with _leases_locked(root):
        if not _lease_start_times(root, own):
            _remove_idle_locks(root)
    return removed


def _remove(entry: Stored) -> bool:
    path = entry.path
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if path.parent.name != "scratch":
            release = locks.try_lock(path.with_name(f"{path.name.partition('-')[0]}.lock"))
            if not release:
                return False
            stack.callback(release)
        # A changed mtime means that another run has used the entry since it was listed.
        if path.stat().st_mtime == entry.used:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
            return True
    return False


def _remove_idle_locks(root: Path) -> None:
    for kind in KINDS:
        for lock in (root / kind).glob("*.lock"):
            if _EVICTABLE_NAME.fullmatch(lock.stem) and not lock.with_suffix("").exists():
                lock.unlink(missing_ok=True)


def remove_releases(root: Path) -> bool:
    """Removes the downloaded IREE releases. Returns False if any run is active and may need one."""
    with _leases_locked(root):
        if _lease_start_times(root, None):
            return False
        for release in releases(root):
            # Rename first, so that a half-deleted release is not mistaken for a complete one.
            doomed = release.with_name(f"{release.name.removesuffix('.partial')}.partial")
            if doomed != release:
                shutil.rmtree(doomed, ignore_errors=True)
                release.rename(doomed)
            shutil.rmtree(doomed, ignore_errors=True)
    return True


def releases(root: Path) -> list[Path]:
    found = sorted((root / "toolchains").glob("*"))
    return [p for p in found if re.fullmatch(r"\d[\d.]*(rc\d+)?(\.partial)?", p.name)]
