"""What a case read while it was built, so that its bundle can be checked without torch."""

import importlib.util
import json
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.system.cache import key_of
from harness.system.files import file_hash, file_stamp

_RECORD = "sources.json"
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
# Modules that only pass a question on.
_FILE_SYSTEM = (
    "os",
    "_collections_abc",
    "collections.abc",
    "pathlib",
    "glob",
    "genericpath",
    "posixpath",
)
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")
_FINGERPRINTS: dict[str, Callable[[Path], str]] = {
    "file": file_hash,
    "installed": file_stamp,
    "directory": lambda path: key_of(sorted(p.name for p in path.iterdir())),
    "exists": lambda path: str(path.exists()),
}
# What kind of thing was read, its name, and its fingerprint at the time.
Read = tuple[str, str, str | None]


@dataclass(frozen=True)
class Surroundings:
    """What a case sees. On a cluster's worker, the user's files lie under `root`."""

    cwd: str
    env: Mapping[str, str]
    path: tuple[str, ...]
    root: str = ""

    @classmethod
    def here(cls) -> "Surroundings":
        return cls(str(Path.cwd()), os.environ, tuple(sys.path))

    def placed(self, file: str) -> str:
        return str(self.root / Path(file).relative_to(Path(file).anchor)) if self.root else file


def fingerprint(kind: str, name: str, around: Surroundings) -> str | None:
    if kind == "variable":
        return key_of(around.env.get(name))
    try:
        return _FINGERPRINTS[kind](Path(around.cwd, name))
    except OSError:
        return None


def recorded(directory: Path) -> bool:
    """The record is written last, so a job without one did not finish."""
    return (directory / _RECORD).exists()


def reads_of(directory: Path) -> list[Read]:
    record = json.loads((directory / _RECORD).read_text("utf-8"))
    return [(kind, name, then) for kind, name, then in record]


def unchanged(directory: Path, around: Surroundings) -> bool:
    return all(fingerprint(kind, name, around) == then for kind, name, then in reads_of(directory))


class Recorder:
    """Watches this process from now on. Audit hooks cannot be removed: use it in a throwaway."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], str | None] = {}
        self._written: set[str] = set()
        self._paused = False
        installed = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
        self._installed = tuple(f"{p}{os.sep}" for p in [*installed, site.getusersitepackages()])
        sys.addaudithook(self._audit)
        read_variable = type(os.environ).__getitem__

        def watched(environ: Any, name: Any) -> Any:
            if isinstance(name, str) and self._asked_by_the_case():
                self._note("variable", name)
            return read_variable(environ, name)

        type(os.environ).__getitem__ = watched  # type: ignore[method-assign]

        stat = os.stat

        def watched_stat(path: Any, **options: Any) -> os.stat_result:
            if not self._paused and not isinstance(path, int) and self._asked_by_the_case():
                self._note("exists", os.fsdecode(path))
            return stat(path, **options)

        os.stat = watched_stat
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Hears of each import that finds nothing. A case may do otherwise once it succeeds."""
        if not self._paused and self._asked_by_the_case(through=_IMPORT_SYSTEM):
            for place in path or sys.path:
                for suffix in ("", ".py"):
                    self._note("exists", str(Path(place, name.rpartition(".")[2] + suffix)))

    def note_file(self, name: str) -> None:
        if not name.startswith(_NOT_DATA) and name not in self._written and Path(name).name:
            self._note("installed" if name.startswith(self._installed) else "file", name)

    def save(self, directory: Path) -> None:
        self._paused = True
        record = [[kind, name, value] for (kind, name), value in self._seen.items()]
        (directory / _RECORD).write_text(json.dumps(record), "utf-8")

    def _note(self, kind: str, name: str) -> None:
        if not self._paused and (kind, name) not in self._seen:
            self._paused = True
            self._seen[kind, name] = fingerprint(kind, name, Surroundings.here())
            self._paused = False

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or self._paused:
            return
        if isinstance(args[0], int):
            return
        name = os.fsdecode(args[0] or ".")
        if event != "open":
            if self._asked_by_the_case():
                self._note("directory", name)
        elif args[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
            self._written.add(name)
        elif not (name.endswith(".pyc") and Path(name).parent.name == "__pycache__"):
            self.note_file(name)
        elif name.startswith(self._installed):
            self.note_file(importlib.util.source_from_cache(name))
        else:
            # Bytecode goes stale unnoticed when a file is edited twice in a second. This makes
            # Python read the source instead.
            raise FileNotFoundError(name)

    def _asked_by_the_case(self, through: tuple[str, ...] = _FILE_SYSTEM) -> bool:
        """False for what libraries and the import system look up for their own use."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(through):
            frame = frame.f_back
        return not frame.f_code.co_filename.startswith(("<frozen", *self._installed))
