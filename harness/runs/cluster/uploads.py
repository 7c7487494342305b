"""Packs the files and environment variables that a job reads, to upload them."""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree.flags import named_files
from harness.runs.cluster.messages import UPLOAD_DIR
from harness.runs.cluster.transfer import FileSet

MAX_BYTES = 2**30
Packed = tuple[FileSet, dict[str, str | None]]


class Uploads:
    """The uploads of one case file. They grow as its cases show what they read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: set[Path] = set()
        self.packed: Packed = _file_set([]), {}

    def add(self, names: Iterable[str | Path], variables: Iterable[str]) -> Packed:
        """Adds what a case read. Files over the size limit are skipped: their cases build here."""
        with self._lock:
            file_set, count = self.packed[0], len(self._files)
            size = sum(map(len, (file_set.files or {}).values()))
            for path in filter(Path.is_file, map(Path, names)):
                if path not in self._files and size + path.stat().st_size <= MAX_BYTES:
                    self._files.add(path)
                    size += path.stat().st_size
            if len(self._files) > count:
                file_set = _file_set(self._files)
            self.packed = file_set, self.packed[1] | {n: os.environ.get(n) for n in variables}
            return self.packed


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
