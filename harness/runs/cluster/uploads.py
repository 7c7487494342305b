"""The user's files and variables that travel with a job, and the check that they were enough."""

import os
import re
import site
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.core.errors import UsageError
from harness.frontend import sources
from harness.frontend.sources import Read, Surroundings
from harness.iree.flags import named_files
from harness.runs.cluster.messages import COPY
from harness.runs.cluster.transfer import FileSet
from harness.system.files import PACKAGE, content_hash, shipped

MAX_BYTES = 2**30
_LIBRARY = "library"


class Uploads:
    """Those of one case file. More come to light whenever one of its cases is built here."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._lock = threading.Lock()
        self._files = set(files)
        self.packed: tuple[FileSet, dict[str, str | None]] = _file_set(self._files), {}

    def add(self, reads: Iterable[Read]) -> None:
        """What would go over the limit stays behind, and the cases that need it are built here."""
        with self._lock:
            file_set, variables = self.packed[0], dict(self.packed[1])
            files, size = set(self._files), sum(map(len, (file_set.files or {}).values()))
            for kind, name, _ in reads:
                path = _absolute(name)
                if kind == "variable":
                    variables[name] = os.environ.get(name)
                elif kind in ("file", "exists") and path not in files and _can_travel(path, size):
                    files.add(path)
                    size += path.stat().st_size
            if (files, variables) != (self._files, self.packed[1]):
                self.packed = _file_set(files) if files != self._files else file_set, variables
                self._files = files


def _can_travel(path: Path, size: int) -> bool:
    return path.is_file() and not _is_harness(path) and size + path.stat().st_size <= MAX_BYTES


def _is_harness(path: Path) -> bool:
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(shipped("cases"))


def _absolute(name: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / name))


def _file_set(files: Iterable[Path]) -> FileSet:
    """Laid out as on this machine, so that relative paths between the files still hold."""
    return FileSet.of({path.relative_to(path.anchor).as_posix(): path for path in files})


def of_flags(flags: Iterable[str]) -> tuple[FileSet, dict[str, str]]:
    """The files that the flags name, and each such flag as it reads on a worker."""
    files: set[Path] = set()
    moved = {}
    for flag in flags:
        if not (names := sorted(named_files(flag), key=len, reverse=True)):
            continue
        for path in map(_absolute, names):
            files.update(filter(Path.is_file, path.iterdir() if path.is_dir() else [path]))
        whole_names = rf"(?<![\w./-])({'|'.join(map(re.escape, names))})(?![\w./-])"
        head, _, value = flag.partition("=")
        moved[flag] = f"{head}=" + re.sub(whole_names, lambda m: f"{COPY}{_absolute(m[0])}", value)
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise UsageError(
            f"the files that the flags name are over the {MAX_BYTES // 2**30} GiB that can travel "
            "to a cluster. Use --shard instead."
        )
    return _file_set(files), moved


def as_the_user_knows_them(reads: Sequence[Read], copy: Path) -> list[Read]:
    """On a worker: what a case read, in names that mean something on the user's machine."""
    named: list[Read] = []
    for kind, name, found in reads:
        path = Path(name)
        if kind in ("import", "cwd"):
            named.append((kind, name, found and found.replace(str(copy), "")))
        elif kind == "installed":
            # The standard library is left out, and whatever an installer writes for itself.
            home = next((home for home in _library_homes() if path.is_relative_to(home)), None)
            if home and path.suffix == ".py" and not _is_harness(path):
                named.append((_LIBRARY, path.relative_to(home).as_posix(), _hash(path)))
        elif path.is_relative_to(copy):
            named.append((kind, str(path.anchor / path.relative_to(copy)), found))
        elif not _is_harness(path) and path not in copy.parents:  # which `resolve` looks at
            named.append((kind, name, found))
    return named


def agree_with_this_machine(reads: Sequence[Read]) -> bool:
    """If so, the case would have given the same bundle here."""
    here = Surroundings.here()

    def now(kind: str, name: str) -> str | None:
        if kind == _LIBRARY:
            return next(filter(None, (_hash(home / name) for home in _library_homes())), None)
        return sources.fingerprint(kind, name, here)

    return all(now(kind, name) == found for kind, name, found in reads)


@cache
def _library_homes() -> tuple[Path, ...]:
    return tuple(map(Path, [site.getusersitepackages(), *site.getsitepackages()]))


def _hash(path: Path) -> str | None:
    return content_hash(path) if path.is_file() else None
