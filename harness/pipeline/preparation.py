"""Resolves a cell's names to this machine's tools and devices, and refuses a wrong request."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.backends.base import Backend, Device, Target
from harness.backends.registry import backend_of_device, parse_backend
from harness.iree import compiler, flags, runtime
from harness.iree.spellings import respell
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.pipeline import launcher
from harness.system.cache import Cache
from harness.values.cell import Cell, Settings
from harness.values.errors import UsageError


@dataclass(frozen=True)
class Prepared:
    toolchain: Toolchain
    backend: Backend
    target: Target
    compiler_flags: tuple[str, ...]  # all of them, in this toolchain's spelling


class Preparer:
    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings
        self._lock = threading.Lock()
        self._prepared: dict[tuple[object, ...], Prepared] = {}
        self._devices: dict[tuple[str, Toolchain], Sequence[Device]] = {}

    def prepare(self, cell: Cell) -> Prepared:
        key = (cell.backend, cell.flags, cell.runtime_flags, cell.toolchain)
        if key not in self._prepared:
            with self._lock:
                if key not in self._prepared:
                    self._prepared[key] = self._prepare(cell)
        return self._prepared[key]

    def _prepare(self, cell: Cell) -> Prepared:
        backend, named = parse_backend(cell.backend)
        toolchain = find_toolchain(cell.toolchain)
        users = flags.compiler_spelling(cell.flags, toolchain)
        if cell.runtime_flags:
            flags.check_runtime_flags(cell.runtime_flags, toolchain)
            runtime.check_flag_values(cell.runtime_flags, toolchain)
        if self._settings.launcher and not self._settings.compile_only:
            toolchain = replace(toolchain, launcher=self._settings.launcher)
            if (backend.name, toolchain) not in self._devices:
                _check_launcher(toolchain)
        chosen = [uri for uri in self._settings.devices if backend_of_device(uri) is backend]
        key = (backend.name, toolchain)
        if self._settings.compile_only:
            self._devices[key] = ()
        elif key not in self._devices:
            picked = [backend.chosen_device(uri, toolchain) for uri in chosen]
            self._devices[key] = picked or backend.devices(toolchain)
        target = backend.target(named, self._devices[key], toolchain, chosen=bool(chosen))
        # A build without this backend lacks its flags too, and is left to say so itself.
        own = filter(None, (respell(flag, toolchain.compiler_flags) for flag in target.flags))
        every = (*own, "--mlir-print-op-on-diagnostic=false", *users)
        compiler.check_request(cell.backend, every, toolchain, self._cache, self._settings)
        return Prepared(toolchain, backend, launcher.labelled(target, self._settings), every)


def _check_launcher(toolchain: Toolchain) -> None:
    if complaint := launcher.complaint(toolchain):
        raise UsageError(f"{complaint}. It must run the words that follow it, and wait for them.")
