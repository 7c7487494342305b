"""An evaluator's steps, as callables. A cluster replaces those that ran on other machines."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.core.bundle import Bundle
from harness.core.cell import Cell, Settings
from harness.frontend.builder import Builder
from harness.iree.compiler import Compilation, compile_program
from harness.iree.runtime import Execution
from harness.pipeline.execution import Executor
from harness.pipeline.preparation import Prepared, Preparer
from harness.system.cache import Cache


@dataclass(frozen=True)
class CellSteps:
    builder: Builder
    prepare: Callable[[Cell], Prepared]
    build: Callable[[Cell], Bundle]
    compile: Callable[[Cell, Bundle], Compilation]
    execute: Callable[[Cell, Bundle, Path], Execution]


def local_steps(
    cache: Cache,
    settings: Settings,
    *,
    builder: Builder | None = None,
    prepare: Callable[[Cell], Prepared] | None = None,
) -> CellSteps:
    tools = builder or Builder(cache, settings)
    prepared = prepare or Preparer(cache, settings).prepare
    executor = Executor(cache, settings)

    def compile_bundle(cell: Cell, bundle: Bundle) -> Compilation:
        flags, toolchain = (*prepared(cell).compiler_flags, *bundle.flags), prepared(cell).toolchain
        own = settings.for_case(cell.case)
        return compile_program(bundle.program, bundle.program_hash, flags, toolchain, cache, own)

    return CellSteps(
        tools,
        prepared,
        lambda cell: Bundle.open(cell.case.build(cell, tools)),
        compile_bundle,
        lambda cell, bundle, module: executor.execute(cell, prepared(cell), bundle, module),
    )
