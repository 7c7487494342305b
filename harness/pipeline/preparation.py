"""Resolves a cell's names to this machine's tools and devices, and refuses a wrong request."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from harness.backends.base import Backend, Device, Target
from harness.backends.registry import backend_of_device, parse_backend
from harness.iree import compiler, flags, runtime
from harness.iree.spellings import respell
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.pipeline import launcher
from harness.system.cache import Cache
from harness.values.cell import Cell, Settings
from harness.values.errors import UsageError

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Prepared:
    toolchain: Toolchain
    backend: Backend
    target: Target
    compiler_flags: tuple[str, ...]  # all of them, in this toolchain's spelling


class Preparer:
    """Threads that ask for the same thing wait for one answer. Others do not wait."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings
        self._locks: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, Any] = {}

    def prepare(self, cell: Cell) -> Prepared:
        key = (cell.backend, cell.flags, cell.runtime_flags, cell.toolchain)
        return self._once(key, lambda: self._prepare(cell))

    def _once(self, key: Hashable, find: Callable[[], _Answer]) -> _Answer:
        if key not in self._answers:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._answers:
                    self._answers[key] = find()
        return cast(_Answer, self._answers[key])

    def _prepare(self, cell: Cell) -> Prepared:
        backend, named = parse_backend(cell.backend)
        toolchain = self._once(cell.toolchain, lambda: find_toolchain(cell.toolchain))
        users = flags.compiler_spelling(cell.flags, toolchain)
        if cell.runtime_flags:
            flags.check_runtime_flags(cell.runtime_flags, toolchain)
            runtime.check_flag_values(cell.runtime_flags, toolchain)
        if self._settings.launcher and not self._settings.compile_only:
            toolchain = replace(toolchain, launcher=self._settings.launcher)
            self._once(toolchain, lambda: _check_launcher(toolchain))
        chosen = [uri for uri in self._settings.devices if backend_of_device(uri) is backend]
        devices = self._once(
            (backend.name, toolchain), lambda: self._devices(backend, chosen, toolchain)
        )
        target = backend.target(named, devices, toolchain, chosen=bool(chosen))
        # A build without this backend lacks its flags too, and is left to say so itself.
        own = filter(None, (respell(flag, toolchain.compiler_flags) for flag in target.flags))
        every = (*own, "--mlir-print-op-on-diagnostic=false", *users)
        compiler.check_request(cell.backend, every, toolchain, self._cache, self._settings)
        return Prepared(toolchain, backend, launcher.labelled(target, self._settings), every)

    def _devices(
        self, backend: Backend, chosen: list[str], toolchain: Toolchain
    ) -> Sequence[Device]:
        if self._settings.compile_only:
            return ()
        picked = [backend.chosen_device(uri, toolchain) for uri in chosen]
        return picked or backend.devices(toolchain)


def _check_launcher(toolchain: Toolchain) -> None:
    if complaint := launcher.complaint(toolchain):
        raise UsageError(f"{complaint}. It must run the words that follow it, and wait for them.")
