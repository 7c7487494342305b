"""Executes a compiled module on its cell's device."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.backends.base import Device
from harness.core.bundle import Bundle
from harness.core.cell import Cell, Settings
from harness.core.errors import CellError
from harness.core.number_types import BY_NAME
from harness.core.status import Status
from harness.iree import compiler, driver, runtime
from harness.pipeline import gpus, health, launcher
from harness.pipeline.preparation import Prepared
from harness.system.cache import Cache
from harness.system.faults import MachineFault, check_disk_space

# GPUs that failed their last health check. Each entry is accessed only under that GPU's lock.
_unhealthy: set[str] = set()


class Executor:
    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings

    def execute(
        self, cell: Cell, prepared: Prepared, bundle: Bundle, module: Path
    ) -> runtime.Execution:
        device = gpus.device_for(prepared, self._settings)
        if isinstance(device, str):
            raise CellError(Status.COMPILED, device)
        modules = [module]
        if driver.is_needed(bundle):
            modules.append(self._driver(prepared, bundle))
        if not gpus.is_gpu(device):
            return self._execute(cell, prepared, device, bundle, modules)
        with gpus.reserved(device):
            # Otherwise each cell that follows would spend its whole time limit on a dead card.
            if gpus.card_of(device) in _unhealthy and (fault := self._check(device, prepared)):
                raise fault
            try:
                executed = self._execute(cell, prepared, device, bundle, modules)
            except MachineFault as shortage:
                raise self._check(device, prepared) or shortage from None
            needs_check = executed.failure and health.may_be_device_fault(executed.failure)
            if needs_check and (fault := self._check(device, prepared)):
                return replace(executed, failure=fault)
        return executed

    def _driver(self, prepared: Prepared, bundle: Bundle) -> Path:
        settings = replace(self._settings, timeout=max(self._settings.timeout, Settings.timeout))
        mlir, flags, toolchain = driver.source(bundle), prepared.driver_flags, prepared.toolchain
        compiled = compiler.compile_text(mlir, flags, toolchain, self._cache, settings, driver.FILE)
        if failure := compiled.failure:  # which is no fault of the program
            cause = f"this IREE cannot compile the module that makes the calls: {failure.cause}"
            raise CellError(Status.UNSUPPORTED, cause)
        return compiled.module

    def _execute(
        self, cell: Cell, prepared: Prepared, device: Device, bundle: Bundle, modules: list[Path]
    ) -> runtime.Execution:
        limit_flags, limit_env = prepared.backend.thread_limit(self._settings.threads)
        work_env, timeout = device.limits(self._settings.for_case(cell.case))

        def execute(more_env: Mapping[str, str]) -> runtime.Execution:
            return runtime.execute(
                bundle,
                modules,
                [f"--device={device.uri}", *limit_flags, *cell.runtime_flags],
                {**device.env, **limit_env, **work_env, **more_env},
                prepared.toolchain,
                self._cache,
                timeout,
            )

        executed = device.examined(execute({}), execute)
        if [output.shape for output in executed.outputs] != [t.shape for t in bundle.outputs]:
            sizes = (math.prod(t.shape) * BY_NAME[t.dtype].bytes for t in bundle.outputs)
            check_disk_space(self._cache.scratch, sum(sizes))
        failure = device.failure_in(executed.finished.output)
        if failure and failure.status is Status.COMPILED:
            raise failure
        is_launched = executed.failure and prepared.toolchain.launcher
        if is_launched and (problem := launcher.start_error(prepared.toolchain)):
            failure = MachineFault(problem, log=executed.finished.output)
        return replace(executed, outputs=[], failure=failure) if failure else executed

    def _check(self, device: Device, prepared: Prepared) -> MachineFault | None:
        if problem := health.device_error(device, prepared, self._cache, self._settings):
            _unhealthy.add(gpus.card_of(device))
            return MachineFault(f"{device.name} fails a trivial program too ({problem})")
        _unhealthy.discard(gpus.card_of(device))
        return None
