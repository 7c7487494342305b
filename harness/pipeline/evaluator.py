"""The one path: case, bundle, compile, execute, judge, result."""

import contextlib
import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.iree import compiler, diagnostics, runtime
from harness.pipeline.execution import Executor
from harness.pipeline.preparation import Prepared, Preparer
from harness.programs.builder import Builder
from harness.system.cache import Cache, key_of
from harness.system.files import file_hash, relative_to_here
from harness.values.bundle import Bundle
from harness.values.cell import Cell, Settings, canonical
from harness.values.errors import CellError
from harness.values.expected import Array
from harness.values.result import Result
from harness.values.status import Status
from harness.verdict.judge import Verdict, judge

_DEMOTE_F64 = "--iree-input-demote-f64-to-f32"


@dataclass
class Outcome:
    """A result, and what was seen on the way to it."""

    result: Result
    logs: dict[str, str] = field(default_factory=dict)
    bundle: Bundle | None = None
    verdict: Verdict | None = None

    def update(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)


class Evaluator:
    """Safe to call from several threads: the work itself happens in child processes."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self.cache = cache
        self.settings = settings
        self.builder = Builder(cache, settings)
        self.prepare = Preparer(cache, settings).prepare
        self._executor = Executor(cache, settings)
        self._unbuildable: dict[tuple[object, ...], CellError] = {}
        self._build_seconds: dict[tuple[object, ...], float] = {}

    def evaluate(self, cell: Cell, bundle: Bundle | None = None) -> Outcome:
        """A `bundle` takes the place of the cell's case."""
        prepared = self.prepare(cell)
        outcome = Outcome(_blank_result(cell, prepared))
        with _failure_recorded(cell, outcome):
            bundle = outcome.bundle = bundle or self.bundle(cell)
            outcome.update(
                build_seconds=self._build_seconds.get(bundle_key(cell)),
                bundle_hash=bundle.content_hash,
                program_hash=bundle.program_hash[:16],
                reference=bundle.reference,
            )
            outputs = self.outputs(cell, bundle, outcome)
            self._judge(bundle, outputs, outcome)
        return outcome

    def bundle(self, cell: Cell) -> Bundle:
        key = bundle_key(cell)
        if key in self._unbuildable:
            raise self._unbuildable[key].with_traceback(None)
        started = time.monotonic()
        try:
            bundle = self.builder.bundle(cell.case, cell.variant, cell.seed)
        except CellError as error:
            self._unbuildable[key] = error
            raise
        self._build_seconds.setdefault(key, round(time.monotonic() - started, 3))
        return bundle

    def outputs(self, cell: Cell, bundle: Bundle, outcome: Outcome | None = None) -> list[Array]:
        """Compiles and executes. Raises CellError, with `compiled` too, where there are none."""
        prepared = self.prepare(cell)
        outcome = outcome or Outcome(_blank_result(cell, prepared))
        has_f64 = any(t.dtype == "float64" for t in [*bundle.inputs, *bundle.outputs])
        if has_f64 and not any(flag.startswith(_DEMOTE_F64) for flag in cell.flags):
            cause = f"IREE turns f64 inputs and outputs into f32; add --flag={_DEMOTE_F64}=false"
            raise CellError(Status.UNSUPPORTED, cause)
        compiled = self.compile(cell, bundle)
        outcome.logs["compile"] = compiled.finished.output
        seconds = round(compiled.finished.seconds, 3)
        outcome.update(compile_seconds=seconds, commands=(compiled.command,))
        if compiled.failure:
            raise compiled.failure
        device = prepared.target.device
        if (reason := self._why_not_execute(prepared, bundle)) or device is None:
            raise CellError(Status.COMPILED, reason or prepared.target.why_no_device)

        executed = self.execute(cell, bundle, compiled.module)
        outcome.logs["execute"] = executed.finished.output.replace(f"EXEC @{bundle.entry}\n", "")
        outcome.update(
            execute_seconds=round(executed.finished.seconds, 3),
            commands=(compiled.command, executed.command),
            device=device.name,
            driver=device.driver,
            executed_on=device.executed_on,
        )
        if executed.failure:
            raise executed.failure
        return executed.outputs

    def compile(self, cell: Cell, bundle: Bundle) -> compiler.Compilation:
        prepared = self.prepare(cell)
        return compiler.compile_program(
            bundle.program,
            bundle.program_hash,
            prepared.compiler_flags,
            prepared.toolchain,
            self.cache,
            self.settings,
        )

    def execute(self, cell: Cell, bundle: Bundle, module: Path) -> runtime.Execution:
        return self._executor.execute(cell, self.prepare(cell), bundle, module)

    def _why_not_execute(self, prepared: Prepared, bundle: Bundle) -> str | None:
        device, facts = prepared.target.device, bundle.facts
        if self.settings.compile_only:
            return "--compile-only was given"
        if device is None:
            return None
        if device.max_buffer_bytes and facts.largest_tensor_bytes > device.max_buffer_bytes:
            return (
                f"a tensor of {facts.largest_tensor_bytes / 2**20:.0f} MiB is over this device's "
                f"limit of {device.max_buffer_bytes / 2**20:.0f} MiB for a buffer"
            )
        gflop = facts.flops / 1e9
        budget = self.settings.budget * device.budget_factor
        if device.executed_on != "hardware" and gflop > budget:
            slow = "the emulator" if device.executed_on == "emulated" else "a software driver"
            return (
                f"{gflop:.3g} GFLOP is over the budget of {budget:g} for {slow}; "
                f"--budget {math.ceil(gflop / device.budget_factor)} lifts it"
            )
        return None

    def _judge(self, bundle: Bundle, outputs: list[Array], outcome: Outcome) -> None:
        started = time.monotonic()
        verdict = outcome.verdict = judge_bundle(bundle, outputs)
        status, facts = verdict.status, bundle.facts
        cause = verdict.messages[0] if verdict.messages else None
        if status is Status.INCONCLUSIVE and facts.overflow:
            cause = f"{cause}; {facts.overflow}"
        elif status is Status.MISMATCH and facts.order_dependent:
            status = Status.INCONCLUSIVE
            cause = f"{facts.order_dependent} reads a place that duplicate indices wrote; {cause}"
        outcome.update(
            status=status,
            cause=cause,
            signature=verdict.signature,
            bound=str(bundle.bound) if bundle.bound else None,
            output_hash=key_of([hashlib.sha256(o.tobytes()).hexdigest() for o in outputs])[:16],
            judge_seconds=round(time.monotonic() - started, 3),
            **asdict(verdict.figures),
        )


def judge_bundle(bundle: Bundle, outputs: list[Array]) -> Verdict:
    return judge(((actual, bundle.expected(i)) for i, actual in enumerate(outputs)), bundle.bound)


def bundle_key(cell: Cell) -> tuple[object, ...]:
    """Equal for cells that share a bundle."""
    case = cell.case
    return case.file, case.function, canonical(case.params), case.part, cell.variant, cell.seed


def _blank_result(cell: Cell, prepared: Prepared) -> Result:
    return Result(
        case=cell.case.name,
        case_id=cell.case.id,
        params=cell.case.params,
        overridden=cell.case.overridden,
        seed=cell.seed,
        iree=prepared.toolchain.version,
        backend=cell.backend,
        variant=cell.variant,
        target=prepared.target.name,
        family=prepared.target.family,
        flags=cell.flags,
        runtime_flags=cell.runtime_flags,
        flag_trial=cell.flag_trial,
        case_hash=file_hash(file)[:16] if (file := Path(cell.case.file)).is_file() else None,
        status=Status.UNSUPPORTED,
    )


@contextlib.contextmanager
def _failure_recorded(cell: Cell, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        if outcome.bundle is None:
            outcome.logs["case"] = error.log
        # A time limit is the user's choice, and says nothing of which fault this is.
        stable = (
            error.cause.partition(" after ")[0] if error.status is Status.TIMEOUT else error.cause
        )
        outcome.update(
            status=error.status,
            cause=error.cause,
            signature=diagnostics.signature(stable) if error.status.failed else None,
            operation=error.operation,
            source=error.source and relative_to_here(Path(cell.case.file).parent / error.source),
        )
    except MemoryError:
        outcome.update(status=Status.UNSUPPORTED, cause="too little memory to judge the outputs")
