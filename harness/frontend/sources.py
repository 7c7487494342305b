"""Fingerprints a case's dependencies, so that a cached bundle can be validated without torch."""

import importlib.machinery
import json
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.system.cache import key_of
from harness.system.files import file_hash, file_stamp

_RECORD = "sources.json"
_MODULE_ENDINGS = (f"{os.sep}__init__.py", *importlib.machinery.all_suffixes(), os.sep)
_FINGERPRINTS: dict[str, Callable[[Path], str]] = {
    "file": file_hash,
    "installed": file_stamp,
    "status": file_stamp,
    "directory": lambda path: key_of(sorted(p.name for p in path.iterdir())),
    "exists": lambda path: str(path.exists()),
    "link": lambda path: str(path.readlink()),
    "module": lambda path: " ".join(modules_at(str(path))),
}
# One dependency: its kind, its name, and its fingerprint when it was read.
Read = tuple[str, str, str | None]


@dataclass(frozen=True)
class CaseEnvironment:
    """The environment that a case runs in. On a cluster worker, user files are under `root`."""

    cwd: str
    env: Mapping[str, str]
    path: tuple[str, ...]
    root: str = ""

    @classmethod
    def here(cls) -> "CaseEnvironment":
        return cls(str(Path.cwd()), os.environ, tuple(sys.path))

    def placed(self, file: str) -> str:
        return str(self.root / Path(file).relative_to(Path(file).anchor)) if self.root else file


def fingerprint(kind: str, name: str, around: CaseEnvironment) -> str | None:
    if kind == "variable":
        return key_of(around.env.get(name))
    if kind == "variables":
        return key_of(sorted(around.env))
    if kind == "cwd":
        return around.cwd
    if kind == "import":
        places = (os.path.normpath(Path(around.cwd, place)) for place in (*around.path, "."))
        stems = (f"{place}{os.sep}{name}" for place in places if not is_installed(place))
        return "\n".join(filter(modules_at, dict.fromkeys(stems)))
    try:
        return _FINGERPRINTS[kind](Path(around.cwd, name))
    except OSError:
        return None


def modules_at(stem: str) -> list[str]:
    """Returns the suffixes, such as `.py`, with which `stem` exists as a module or package."""
    return [ending for ending in _MODULE_ENDINGS if os.access(stem + ending, os.F_OK)]


def is_installed(name: str) -> bool:
    return f"{name}{os.sep}".startswith(_installed_places())


@cache
def _installed_places() -> tuple[str, ...]:
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{place}{os.sep}" for place in places)


def save(reads: Iterable[Read], directory: Path) -> None:
    (directory / _RECORD).write_text(json.dumps(list(reads)), "utf-8")


def recorded(directory: Path) -> bool:
    """Returns whether the job finished: the dependency record is the last file that it writes."""
    return (directory / _RECORD).exists()


def reads_of(directory: Path) -> list[Read]:
    record = json.loads((directory / _RECORD).read_text("utf-8"))
    return [(kind, name, then) for kind, name, then in record]


def unchanged(directory: Path, around: CaseEnvironment) -> bool:
    return all(fingerprint(kind, name, around) == then for kind, name, then in reads_of(directory))
