"""Records the files, modules and environment variables that a case reads while it is built."""

import importlib.util
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.frontend import sources
from harness.frontend.sources import CaseEnvironment, is_installed

_NOT_DATA = ("/proc/", "/sys/", "/dev/")
# Wrapper modules, whose frames are skipped to find the real caller.
_FILE_SYSTEM = (
    "os",
    "_collections_abc",
    "collections.abc",
    "pathlib",
    "glob",
    "genericpath",
    "posixpath",
    "subprocess",
)
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")
# Audit events that name a file which native code then opens, and the position of its name.
_OPENED_NATIVELY = {"import": 1, "ctypes.dlopen": 0, "sqlite3.connect": 0}
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0}


class Recorder:
    """Records this process's reads. Audit hooks cannot be removed, so use it only in a fork."""

    def __init__(self, around: CaseEnvironment) -> None:
        self._around, self._getcwd, self._first_place = around, os.getcwd, sys.path[0]
        self._seen: set[tuple[str, str]] = set()
        self._written: set[str] = set()
        self._cwd_is_known = False
        self._unwatched_threads: set[int] = set()
        # A file, so that forks, such as a DataLoader's workers, can append to it too.
        self._journal = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)
        self._before(type(os.environ), "__getitem__", self._variable)
        self._before(type(os.environ), "__iter__", self._variables)
        for name in ("stat", "lstat", "access"):
            self._before(os, name, self._stat)
        self._before(os, "readlink", self._readlink)
        self._before(os, "getcwd", self._cwd)

    def save(self, directory: Path) -> None:
        self._unwatched_threads.add(threading.get_ident())
        self._journal.seek(0)
        reads = list(map(json.loads, self._journal.read().splitlines()))
        known = self._written | {name for kind, name, _ in reads if kind == "file"}
        made = (Path(self._around.cwd, name) for name in self._written)
        gone = {path for path in made if not os.path.lexists(path)}

        def matters(kind: str, name: str) -> bool:
            path = Path(self._around.cwd, name)
            was_temporary = not gone.isdisjoint([path, *path.parents])
            return not was_temporary and not (kind == "status" and name in known)

        sources.save((read for read in reads if matters(*read[:2])), directory)

    def note_file(self, name: str) -> None:
        name = self._from_start_dir(name)
        if name.startswith(_NOT_DATA) or name in self._written or not Path(name).name:
            return
        if is_installed(name):
            self._note("installed", name)
            return
        self._note("file", name)
        if self._cwd_is_known and Path(name).is_absolute() and not name.endswith(".py"):
            self._note("cwd", "")  # a library may have built the path from it

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Import hook: records the paths where a new module could shadow the one imported."""
        is_from_case = self._called_by_case(through=_IMPORT_SYSTEM)
        if self._paused or (name.partition(".")[0] in sys.stdlib_module_names and not is_from_case):
            return
        # Past the entries that the case prepended, sys.path depends on how the harness is run.
        is_settled = True
        for place in sys.path if path is None else path:
            is_settled &= path is not None or place != self._first_place
            stem = self._from_start_dir(str(Path(place, name.rpartition(".")[2])))
            is_found = bool(set(self._unwatched(sources.modules_at, stem)) - {os.sep})
            if not is_installed(stem) or (is_from_case and not is_found):
                self._note("module", stem)
            if is_found:
                break
        if not is_settled:
            self._note("import", name)

    def _before(self, owner: Any, name: str, watch: Callable[..., None]) -> None:
        function = getattr(owner, name)

        def watched(*args: Any, **options: Any) -> Any:
            if not self._paused:
                watch(*args, **options)
            return function(*args, **options)

        setattr(owner, name, watched)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(watched)

    def _variable(self, _environ: object, name: object) -> None:
        if isinstance(name, str) and self._called_by_case():
            self._note("variable", name)

    def _variables(self, _environ: object) -> None:
        if self._called_by_case():
            self._note("variables", "")

    def _stat(self, path: Any, *_: Any, dir_fd: int | None = None, **_options: Any) -> None:
        if isinstance(path, int) or dir_fd is not None:
            return
        name = self._from_start_dir(os.fsdecode(path))
        # Libraries look at source files for their tracebacks.
        if self._called_by_case() or (_is_data(name) and not name.endswith(".py")):
            self._note("exists", name)
            # The caller may want its mtime, or native code may be about to read it.
            if _is_data(name) and self._is_file(name):
                self._note("status", name)

    def _list(self, name: str) -> None:
        # Libraries list the import path to find modules, and `find_spec` knows which are wanted.
        is_import = self._caller_file().startswith("<frozen importlib") or name in (".", *sys.path)
        if (_is_data(name) and not is_import) or self._called_by_case():
            self._note("directory", self._from_start_dir(name))

    def _readlink(self, path: Any, dir_fd: int | None = None) -> None:
        name = self._from_start_dir(os.fsdecode(path))
        if dir_fd is None and _is_data(name):
            self._note("link", name)

    def _cwd(self) -> None:
        self._cwd_is_known = True
        if self._called_by_case():
            self._note("cwd", "")

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if self._paused:
            return
        if event == "open" and not isinstance(args[0], int):
            self._open(os.fsdecode(args[0]), args[2])
        elif event in ("os.listdir", "os.scandir") and not isinstance(args[0], int):
            self._list(os.fsdecode(args[0] or "."))
        elif event == "os.mkdir":
            self._written.add(self._from_start_dir(os.fsdecode(args[0])))
        elif event == "os.chdir":
            if isinstance(args[0], int) or not Path(os.fsdecode(args[0])).is_absolute():
                self._note("cwd", "")
        elif event in _OPENED_NATIVELY:
            self._note_if_file(args[_OPENED_NATIVELY[event]])
        elif event in _COMMANDS and self._called_by_case():
            command = args[_COMMANDS[event]]
            for word in map(os.fsdecode, command if isinstance(command, list) else [command]):
                for name in (word, *word.split()):
                    self._note_if_file(name)

    def _open(self, name: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
            self._written.add(self._from_start_dir(name))
        elif not (name.endswith(".pyc") and Path(name).parent.name == "__pycache__"):
            self.note_file(name)
        elif is_installed(name):
            self.note_file(importlib.util.source_from_cache(name))
        elif self._caller_file().startswith("<frozen importlib"):
            # Bytecode goes stale unnoticed when a file is edited twice in a second. This makes
            # Python read the source instead.
            raise FileNotFoundError(name)

    def _note_if_file(self, name: object) -> None:
        if isinstance(name, str) and name.startswith("file:"):
            name = unquote(urlsplit(name).path)
        if isinstance(name, str | bytes | os.PathLike) and self._is_file(os.fsdecode(name)):
            self.note_file(os.fsdecode(name))

    def _is_file(self, name: str) -> bool:
        # os.path answers False, where pathlib raises, for text that is too long to be a path.
        return bool(self._unwatched(os.path.isfile, name))

    def _note(self, kind: str, name: str) -> None:
        if not self._paused and (kind, name) not in self._seen:
            self._seen.add((kind, name))
            found = self._unwatched(sources.fingerprint, kind, name, self._around)
            self._journal.write(json.dumps([kind, name, found]).encode() + b"\n")

    def _unwatched(self, function: Callable[..., Any], *args: Any) -> Any:
        self._unwatched_threads.add(threading.get_ident())
        try:
            return function(*args)
        finally:
            self._unwatched_threads.discard(threading.get_ident())

    @property
    def _paused(self) -> bool:
        return threading.get_ident() in self._unwatched_threads

    def _from_start_dir(self, name: str) -> str:
        """Returns the path as seen from the case's initial directory, in case it called chdir."""
        cwd = self._around.cwd if os.path.isabs(name) else self._getcwd()  # noqa: PTH117
        return name if cwd == self._around.cwd else str(Path(cwd, name))

    def _called_by_case(self, through: tuple[str, ...] = _FILE_SYSTEM) -> bool:
        """Returns whether the caller is user code, rather than a library or the import system."""
        file = self._caller_file(through)
        return not file.startswith("<frozen") and not is_installed(file)

    def _caller_file(self, through: tuple[str, ...] = _FILE_SYSTEM) -> str:
        frame = sys._getframe()
        while frame.f_back and _is_wrapper(frame.f_globals.get("__name__", ""), through):
            frame = frame.f_back
        return frame.f_code.co_filename


def _is_data(name: str) -> bool:
    return not name.startswith(_NOT_DATA) and not is_installed(name)


def _is_wrapper(module: str, through: tuple[str, ...]) -> bool:
    return module == __name__ or module in through or module.partition(".")[0] in through
