"""Executes a compiled module on its cell's device."""

from dataclasses import replace
from pathlib import Path

from harness.iree import runtime
from harness.pipeline.preparation import Prepared
from harness.system.cache import Cache
from harness.values.bundle import Bundle
from harness.values.cell import Cell, Settings


class Executor:
    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings

    def execute(
        self, cell: Cell, prepared: Prepared, bundle: Bundle, module: Path
    ) -> runtime.Execution:
        device = prepared.target.device
        assert device, "only a cell that has a device is executed"
        limit_flags, limit_env = prepared.backend.thread_limit(self._settings.threads)
        executed = runtime.execute(
            bundle,
            module,
            [f"--device={device.uri}", *limit_flags, *cell.runtime_flags],
            {**device.env, **limit_env},
            prepared.toolchain,
            self._cache,
            self._settings.timeout,
        )
        failure = device.failure_in(executed.finished.output)
        return replace(executed, outputs=[], failure=failure) if failure else executed
