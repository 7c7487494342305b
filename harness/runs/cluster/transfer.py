"""Copies cache entries between the client and workers, keyed by content hash."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from harness.system.cache import Cache, key_of

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class FileSet:
    key: str
    # None when the receiving worker already has the files.
    files: Mapping[str, bytes] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, paths: Mapping[str, Path]) -> "FileSet":
        files = {name: path.read_bytes() for name, path in paths.items()}
        return cls(key_of({n: hashlib.sha256(b).hexdigest() for n, b in files.items()}), files)

    def unpack(self, cache: Cache) -> Path:
        def write(directory: Path) -> None:
            assert self.files is not None, "a worker remembers what it has unpacked"
            for name, data in self.files.items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(data)

        return cache.entry("transfers", self.key, write)


@dataclass(frozen=True)
class TaskOutput(Generic[_Answer]):
    """A task's output: `answer` goes to the client, `file_set` directly to other workers."""

    answer: _Answer
    file_set: FileSet | None = None
    log: Sequence[str] = ()  # what -v shows of the task

    def __sizeof__(self) -> int:
        """Returns the size of the files, which Dask uses to decide what to spill to disk."""
        return sum(map(len, ((self.file_set and self.file_set.files) or {}).values()))
