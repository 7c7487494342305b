"""The one path: case, bundle, compile, execute, judge, result."""

import contextlib
import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.given import paired
from harness.given.bundles import GivenBuilder
from harness.given.cases import describe
from harness.given.stand_in import without_pytorch
from harness.iree import compiler, diagnostics, runtime
from harness.pipeline.execution import Executor
from harness.pipeline.other_backend import OtherBackend
from harness.pipeline.preparation import Prepared, Preparer
from harness.programs.builder import Builder
from harness.system.cache import Cache, key_of
from harness.system.files import file_hash, relative_to_here
from harness.values.bundle import Bundle
from harness.values.cell import Case, Cell, Listing, Settings, canonical
from harness.values.errors import CellError, UsageError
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
        self.given = GivenBuilder(cache, self.builder)
        self.with_reference = OtherBackend(self.given, self.outputs).with_reference
        self.prepare = Preparer(cache, settings).prepare
        self._executor = Executor(cache, settings)
        self._unbuildable: dict[tuple[object, ...], CellError] = {}
        self._build_seconds: dict[tuple[object, ...], float] = {}

    def evaluate(self, cell: Cell, bundle: Bundle | None = None) -> Outcome:
        """A `bundle` takes the place of the cell's case."""
        prepared = self.prepare(cell)
        outcome = Outcome(_blank_result(cell, prepared))
        if cell.case.given:
            outcome.update(
                case_hash=self.given.fingerprint(cell.case)[:16],
                expected_failure=cell.case.given.expected_failure,
            )
        with _failure_recorded(cell, outcome):
            bundle = outcome.bundle = bundle or self.bundle(cell)
            outcome.update(
                build_seconds=self._build_seconds.get(bundle_key(cell)),
                bundle_hash=bundle.content_hash,
                program_hash=bundle.program_hash[:16],
                reference=None if bundle.why_no_reference else bundle.reference,
            )
            outputs = self.outputs(cell, bundle, outcome)
            bundle = outcome.bundle = self.with_reference(cell, bundle)
            self._judge(bundle, outputs, outcome)
        return outcome

    def bundle(self, cell: Cell) -> Bundle:
        key = bundle_key(cell)
        if key in self._unbuildable:
            raise self._unbuildable[key].with_traceback(None)
        started = time.monotonic()
        try:
            bundle = self._build(cell)
        except CellError as error:
            self._unbuildable[key] = error
            raise
        self._build_seconds.setdefault(key, round(time.monotonic() - started, 3))
        return bundle

    def _build(self, cell: Cell) -> Bundle:
        case = cell.case
        if not case.is_mlir:
            return self.builder.bundle(case, cell.variant, cell.seed)
        if case.given and Listing.SKIP_COMPILE in case.given.listings:
            raise CellError(Status.UNSUPPORTED, f"the config has it in {Listing.SKIP_COMPILE}")
        reference = self.builder.bundle(case, cell.variant, cell.seed) if case.shipped else None
        try:
            if reference:
                return self.given.paired(case, reference, cell.toolchain)
            return self.given.bundle(case, cell.seed)
        except UsageError as error:
            raise CellError(Status.CASE_ERROR, str(error).removesuffix(".")) from None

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
        if (reason := self.why_not_execute(prepared, bundle)) or device is None:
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
            (*prepared.compiler_flags, *bundle.flags),
            prepared.toolchain,
            self.cache,
            self.settings,
        )

    def execute(self, cell: Cell, bundle: Bundle, module: Path) -> runtime.Execution:
        return self._executor.execute(cell, self.prepare(cell), bundle, module)

    def why_not_execute(self, prepared: Prepared, bundle: Bundle) -> str | None:
        """Any reason but the lack of a device."""
        device, facts = prepared.target.device, bundle.facts
        if bundle.why_not_execute:
            return bundle.why_not_execute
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
        budget = self.settings.budget
        if device.executed_on != "hardware" and gflop > budget:
            slow = "the emulator" if device.executed_on == "emulated" else "a software driver"
            return (
                f"{gflop:.3g} GFLOP is over the budget of {budget:g} for {slow}; "
                f"--budget {math.ceil(gflop)} lifts it"
            )
        return None

    def _judge(self, bundle: Bundle, outputs: list[Array], outcome: Outcome) -> None:
        started = time.monotonic()
        output_hash = key_of([hashlib.sha256(o.tobytes()).hexdigest() for o in outputs])[:16]
        if bundle.why_no_reference:
            outcome.update(output_hash=output_hash, **_unjudged(bundle, outputs))
            return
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
            reference=bundle.reference,
            output_hash=output_hash,
            judge_seconds=round(time.monotonic() - started, 3),
            **asdict(verdict.figures),
        )


def judge_bundle(bundle: Bundle, outputs: list[Array]) -> Verdict:
    verdict = judge(((o, bundle.expected(i)) for i, o in enumerate(outputs)), bundle.bound)
    if bundle.has_yardstick:
        return verdict
    if verdict.status is Status.PASS and not any(output.size for output in outputs):
        empty = "every output is empty, as expected, so no number was checked"
        return Verdict(Status.INCONCLUSIVE, signature="no elements", messages=(empty,))
    return without_pytorch(verdict)


def _unjudged(bundle: Bundle, outputs: list[Array]) -> dict[str, Any]:
    nans, infs = (sum(int(test(o).sum()) for o in outputs) for test in (np.isnan, np.isinf))
    seen = f" (the outputs have {nans:,} NaN and {infs:,} infinite)" if nans or infs else ""
    return {
        "status": Status.INCONCLUSIVE,
        "cause": f"{bundle.why_no_reference}{seen}",
        "signature": "no reference",
        "nan_count": nans,
        "inf_count": infs,
    }


def bundle_key(cell: Cell) -> tuple[object, ...]:
    """Equal for cells that share a bundle."""
    case = cell.case
    program: tuple[object, ...]
    program = case.file, case.function, canonical(case.params), case.part, case.given
    # Its MLIR is read by the release that will compile it.
    program += (cell.toolchain,) if case.shipped else ()
    return *program, cell.variant, cell.seed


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
            source=_source_of(error, cell.case),
        )
    except MemoryError:
        outcome.update(status=Status.UNSUPPORTED, cause="too little memory to judge the outputs")


def _source_of(error: CellError, case: Case) -> str | None:
    if not case.is_mlir or (case.shipped and error.status is Status.CASE_ERROR):
        return error.source and relative_to_here(Path(case.file).parent / error.source)
    line = diagnostics.program_line(error.log)
    if not line:
        return error.source
    program = paired.files_of(case)[0] if case.shipped else describe(case).program
    return f"{relative_to_here(program)}:{line}"
