"""Resolves a cell's toolchain, backend, device and flags on this machine, and validates them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from harness.backends.base import Backend, Device, DriverFailure, Target
from harness.backends.registry import backend_of_device, parse_backend
from harness.core.cell import Cell, Settings
from harness.core.errors import UsageError
from harness.iree import compiler, flags, runtime
from harness.iree.spellings import respell
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.pipeline import launcher
from harness.system.cache import Cache
from harness.system.locks import Once


@dataclass(frozen=True)
class Prepared:
    toolchain: Toolchain
    backend: Backend
    target: Target
    compiler_flags: tuple[str, ...]  # all of them, in this toolchain's spelling

    @property
    def driver_flags(self) -> list[str]:
        """The flags for the module that makes a bundle's calls, which is not under test."""
        own = (respell(flag, self.toolchain.compiler_flags) for flag in self.target.flags)
        inline = (f for f in self.compiler_flags if f.startswith("--iree-execution-model=inline"))
        return [*filter(None, own), *inline]


class Preparer:
    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings
        self._once = Once[Any]().get

    def prepare(self, cell: Cell) -> Prepared:
        key = (cell.backend, cell.flags, cell.runtime_flags, cell.toolchain)
        return cast(Prepared, self._once(key, lambda: self._prepare(cell)))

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
        target = self._once(
            (backend.name, named, toolchain),
            lambda: self._target(backend, named, chosen, toolchain),
        )
        every = backend.combined([*_flags_of(target, toolchain), *users])
        compiler.check_request(cell.backend, every, toolchain, self._cache, self._settings)
        return Prepared(toolchain, backend, launcher.labelled(target, self._settings), every)

    def _target(
        self, backend: Backend, named: str | None, chosen: list[str], toolchain: Toolchain
    ) -> Target:
        try:
            devices = self._once(
                (backend.name, toolchain), lambda: self._devices(backend, chosen, toolchain)
            )
        except DriverFailure as failure:
            why = f"{failure}. {backend.driver_remedy}"
            if chosen:
                raise UsageError(why) from None
            target = backend.targets(named, (), toolchain, chosen=False)[0]
            return replace(target, why_no_device=why, is_machine_at_fault=True)
        *better, last = backend.targets(named, devices, toolchain, chosen=bool(chosen))
        for target in better:
            if compiler.accepts(
                _flags_of(target, toolchain), toolchain, self._cache, self._settings
            ):
                return target
        return last

    def _devices(
        self, backend: Backend, chosen: list[str], toolchain: Toolchain
    ) -> Sequence[Device]:
        if self._settings.compile_only:
            return ()
        picked = [backend.chosen_device(uri, toolchain) for uri in chosen]
        return picked or backend.devices(toolchain)


def _flags_of(target: Target, toolchain: Toolchain) -> list[str]:
    # A build without this backend lacks its flags too. Drop them, and let it report the error.
    own = filter(None, (respell(flag, toolchain.compiler_flags) for flag in target.flags))
    return [*own, "--mlir-print-op-on-diagnostic=false"]


def _check_launcher(toolchain: Toolchain) -> None:
    if problem := launcher.start_error(toolchain):
        raise UsageError(f"{problem}. It must run the words that follow it, and wait for them.")
