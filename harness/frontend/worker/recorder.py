"""Lists the files and environment variables that a case reads, for a cluster to upload.

The list may be incomplete, so it never shows that a case is unchanged. See identity.py for that.
"""

import abc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import torch

from harness.frontend.worker.user_code import is_installed
from harness.system.files import PACKAGE

_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_MAPPING_MODULES = (__name__, "os", "_collections_abc", "collections.abc")


class Recorder:
    """Records this process's reads. Audit hooks cannot be removed, so use it only in a fork."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._variables: set[str] = set()
        sys.addaudithook(self._audit)
        environ: Any = type(os.environ)
        look_up = environ.__getitem__
        environ.__getitem__ = lambda mapping, name: look_up(mapping, self._variable(name))
        # Audit hooks miss the native readers.
        for owner in (torch, torch.UntypedStorage):
            setattr(owner, "from_file", staticmethod(self._noting(owner.from_file)))  # noqa: B010
        # A class, so that annotations and isinstance work. The real one cannot be subclassed.
        real, noting = safetensors.safe_open, self._noting(safetensors.safe_open)
        stand_in = abc.ABCMeta(real.__name__, (), {"__new__": lambda _, *a, **k: noting(*a, **k)})
        stand_in.register(real)
        setattr(safetensors, real.__name__, stand_in)

    def reads(self) -> dict[str, list[str]]:
        files = [name for name in sorted(self._files) if _is_data(name)]
        return {"files": files, "variables": sorted(self._variables)}

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int) and not args[2] & os.O_WRONLY:
            self._file(args[0])

    def _noting(self, read: Callable[..., Any]) -> Callable[..., Any]:
        def noting(filename: str, *args: Any, **kwargs: Any) -> Any:
            self._file(filename)
            return read(filename, *args, **kwargs)

        return noting

    def _file(self, name: Any) -> None:
        self._files.add(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100

    def _variable(self, name: str) -> str:
        """Leaves out what libraries read, such as their tokens and this machine's paths."""
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__") in _MAPPING_MODULES:
            frame = frame.f_back
        file = frame.f_code.co_filename
        if isinstance(name, str) and not file.startswith("<frozen") and not is_installed(file):
            self._variables.add(name)
        return name


def _is_data(name: str) -> bool:
    is_on_workers = is_installed(name) or Path(name).is_relative_to(PACKAGE)
    return not is_on_workers and not name.startswith(_NOT_DATA) and os.path.isfile(name)  # noqa: PTH113
