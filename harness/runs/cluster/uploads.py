"""Uploads the files and environment variables that a job reads, and checks none was missed."""

import os
import re
import site
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.core.errors import UsageError
from harness.frontend import sources
from harness.frontend.sources import CaseEnvironment, Read
from harness.iree.flags import named_files
from harness.runs.cluster.messages import UPLOAD_DIR
from harness.runs.cluster.transfer import FileSet
from harness.system.files import PACKAGE, content_hash, shipped

MAX_BYTES = 2**30
_LIBRARY = "library"


class Uploads:
    """The uploads of one case file. They grow as local builds show what its cases read."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._lock = threading.Lock()
        self._files = set(files)
        self.packed: tuple[FileSet, dict[str, str | None]] = _file_set(self._files), {}

    def add(self, reads: Iterable[Read]) -> None:
        """Adds what a case read. Files over the size limit are skipped: their cases build here."""
        with self._lock:
            file_set, variables = self.packed[0], dict(self.packed[1])
            files, size = set(self._files), sum(map(len, (file_set.files or {}).values()))
            for kind, name, _ in reads:
                path = _absolute(name)
                if kind == "variable":
                    variables[name] = os.environ.get(name)
                elif kind in ("file", "exists") and path not in files and _can_upload(path, size):
                    files.add(path)
                    size += path.stat().st_size
            if (files, variables) != (self._files, self.packed[1]):
                self.packed = _file_set(files) if files != self._files else file_set, variables
                self._files = files


def _can_upload(path: Path, size: int) -> bool:
    return path.is_file() and not _is_harness(path) and size + path.stat().st_size <= MAX_BYTES


def _is_harness(path: Path) -> bool:
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(shipped("cases"))


def _absolute(name: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / name))


def _file_set(files: Iterable[Path]) -> FileSet:
    """Packs files under their absolute paths, so that relative paths between them still work."""
    return FileSet.of({path.relative_to(path.anchor).as_posix(): path for path in files})


def of_flags(flags: Iterable[str]) -> tuple[FileSet, dict[str, str]]:
    """Returns the files that the flags name, and each such flag rewritten for a worker."""
    files: set[Path] = set()
    relocated = {}
    for flag in flags:
        if not (names := sorted(named_files(flag), key=len, reverse=True)):
            continue
        for path in map(_absolute, names):
            files.update(filter(Path.is_file, path.iterdir() if path.is_dir() else [path]))
        whole_names = rf"(?<![\w./-])({'|'.join(map(re.escape, names))})(?![\w./-])"
        head, _, value = flag.partition("=")
        value = re.sub(whole_names, lambda m: f"{UPLOAD_DIR}{_absolute(m[0])}", value)
        relocated[flag] = f"{head}={value}"
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise UsageError(
            f"the files that the flags name are over the {MAX_BYTES // 2**30} GiB that can be "
            "uploaded to a cluster. Use --shard instead."
        )
    return _file_set(files), relocated


def with_client_paths(reads: Sequence[Read], upload_dir: Path) -> list[Read]:
    """Translates what a case read on a worker into names that the client can check."""
    named: list[Read] = []
    for kind, name, found in reads:
        path = Path(name)
        if kind in ("import", "cwd"):
            named.append((kind, name, found and found.replace(str(upload_dir), "")))
        elif kind == "installed":
            # Skip the standard library, and files that an installer generates.
            root = next((root for root in _site_directories() if path.is_relative_to(root)), None)
            if root and path.suffix == ".py" and not _is_harness(path):
                named.append((_LIBRARY, path.relative_to(root).as_posix(), _hash(path)))
        elif path.is_relative_to(upload_dir):
            named.append((kind, str(path.anchor / path.relative_to(upload_dir)), found))
        elif not _is_harness(path) and path not in upload_dir.parents:  # `resolve` reads these
            named.append((kind, name, found))
    return named


def match_this_machine(reads: Sequence[Read]) -> bool:
    """Returns whether each read gives the same here, so that the bundle would be the same."""
    here = CaseEnvironment.here()

    def now(kind: str, name: str) -> str | None:
        if kind == _LIBRARY:
            return next(filter(None, (_hash(root / name) for root in _site_directories())), None)
        return sources.fingerprint(kind, name, here)

    return all(now(kind, name) == found for kind, name, found in reads)


@cache
def _site_directories() -> tuple[Path, ...]:
    return tuple(map(Path, [site.getusersitepackages(), *site.getsitepackages()]))


def _hash(path: Path) -> str | None:
    return content_hash(path) if path.is_file() else None
