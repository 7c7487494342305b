"""Evaluates a cell: builds its bundle, then compiles, executes and judges it."""

import math
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from harness.core.bundle import Bundle
from harness.core.cell import Cell, Settings
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.core.number_types import FLOAT64
from harness.core.result import Result
from harness.core.status import Stage, Status
from harness.iree.code_hash import code_hash
from harness.iree.kernels import any_kernel_runs
from harness.iree.runtime import Execution, entry_of
from harness.pipeline.given_values import GivenValues
from harness.pipeline.hazards import with_hazards
from harness.pipeline.judging import Judge, hash_of
from harness.pipeline.preparation import Prepared
from harness.pipeline.steps import CellSteps, local_steps
from harness.system import step_log
from harness.system.cache import Cache
from harness.system.faults import MachineFault
from harness.verdict.judge import Verdict

_DEMOTE_F64 = "--iree-input-demote-f64-to-f32"


@dataclass
class Outcome:
    """A cell's result, with its logs, bundle and verdict."""

    result: Result
    logs: dict[str, str] = field(default_factory=dict)
    bundle: Bundle | None = None
    verdict: Verdict | None = None
    execution: Execution | None = None  # without its outputs
    stage: Stage = Stage.BUILD  # the last that was started

    def update(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)


class Evaluator:
    """Evaluates cells. Thread-safe: the work itself happens in child processes."""

    def __init__(self, cache: Cache, settings: Settings, steps: CellSteps | None = None) -> None:
        self.cache, self.settings = cache, settings
        self.steps = steps or local_steps(cache, settings)
        self.builder, self.prepare = self.steps.builder, self.steps.prepare
        self._given = GivenValues(self.builder, self.outputs)
        self.judge = Judge(self.builder, self.outputs)
        self.with_reference = self._given.with_reference
        self._unbuildable: dict[tuple[object, ...], CellError] = {}
        self._build_seconds: dict[tuple[object, ...], float] = {}

    def evaluate(self, cell: Cell) -> Outcome:
        """Evaluates a cell. A bad request raises UsageError; other failures go in the result."""
        outcome = Outcome(_blank_result(cell, self.prepare(cell)))
        try:
            bundle = outcome.bundle = self.bundle(cell)
            outcome.update(
                build_seconds=self._build_seconds[cell.bundle_key],
                bundle_hash=bundle.content_hash,
                updates=bundle.updates,
                weights=bundle.weights,
                program_hash=bundle.program_hash[:16],
                reference=None if bundle.why_no_reference else bundle.reference,
            )
            outputs = self.outputs(cell, bundle, outcome)
            with _stage(Stage.JUDGE, cell, outcome):
                bundle = outcome.bundle = self.with_reference(cell, bundle)
                self._judge(cell, bundle, outputs, outcome)
                self._check_given_values(cell, bundle, outputs, outcome)
                if outcome.execution:
                    outcome.update(**with_hazards(outcome.result, outcome.execution, bundle))
        except CellError as error:
            _record_failure(error, cell, outcome)
        except MemoryError:
            cause = "too little memory to judge the outputs"
            outcome.update(status=Status.UNSUPPORTED, cause=cause)
        if outcome.result.status not in (Status.PASS, Status.COMPILED):
            outcome.update(failed_stage=outcome.stage)
        return outcome

    def bundle(self, cell: Cell) -> Bundle:
        key, started = cell.bundle_key, time.monotonic()
        with _stage(Stage.BUILD, cell, None):
            if key in self._unbuildable:
                raise self._unbuildable[key].with_traceback(None)
            try:
                bundle = self.steps.build(cell)
            except CellError as error:
                self._unbuildable[key] = error
                raise
        self._build_seconds.setdefault(key, round(time.monotonic() - started, 3))
        return bundle

    def outputs(self, cell: Cell, bundle: Bundle, outcome: Outcome | None = None) -> list[Array]:
        """Compiles and executes. Raises CellError on failure, or if the cell is only `compiled`."""
        prepared = self.prepare(cell)
        outcome = outcome or Outcome(_blank_result(cell, prepared))
        with _stage(Stage.COMPILE, cell, outcome):
            has_f64 = any(t.dtype == FLOAT64.name for t in [*bundle.inputs, *bundle.outputs])
            if has_f64 and not any(flag.startswith(_DEMOTE_F64) for flag in cell.flags):
                cause = "IREE turns f64 inputs and outputs into f32"
                raise CellError(Status.UNSUPPORTED, f"{cause}; add --flag={_DEMOTE_F64}=false")
            compiled = self.steps.compile(cell, bundle)
            outcome.logs["compile"] = compiled.finished.output
            seconds = round(compiled.finished.seconds, 3)
            outcome.update(compile_seconds=seconds, commands=(compiled.command,))
            if compiled.failure:
                raise compiled.failure
            outcome.update(code_hash=code_hash(compiled.module))
        device = prepared.target.device
        reason = self.why_not_execute(prepared, bundle)
        if prepared.target.is_machine_at_fault and not reason:
            outcome.stage = Stage.EXECUTE
            raise MachineFault(prepared.target.why_no_device)
        if reason or device is None:
            raise CellError(Status.COMPILED, reason or prepared.target.why_no_device)

        with _stage(Stage.EXECUTE, cell, outcome):
            executed = self.steps.execute(cell, bundle, compiled.module)
            outcome.execution = replace(executed, outputs=[])
            log = executed.finished.output
            outcome.logs["execute"] = log.replace(f"EXEC @{entry_of(bundle)}\n", "")
            outcome.update(
                execute_seconds=round(executed.finished.seconds, 3),
                commands=(compiled.command, executed.command),
                device=device.name,
                driver=device.driver,
                executed_on=device.executed_on,
            )
            if executed.failure:
                raise executed.failure
            outcome.update(kernel_ran=any_kernel_runs(compiled.module, bundle))
        return executed.outputs

    def why_not_execute(self, prepared: Prepared, bundle: Bundle) -> str | None:
        """Returns why the cell is only compiled, if so. Does not report a missing device."""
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
        if gflop > (budget := device.budget(self.settings)):
            slow = "the emulator" if device.executed_on == "emulated" else "a software driver"
            return (
                f"{gflop:.3g} GFLOP is over the budget of {budget:g} for {slow}; "
                f"--budget {math.ceil(gflop)} lifts it"
            )
        return None

    def _judge(self, cell: Cell, bundle: Bundle, outputs: list[Array], outcome: Outcome) -> None:
        started = time.monotonic()
        output_hash = hash_of(outputs)
        if bundle.why_no_reference:
            outcome.update(output_hash=output_hash, **_unjudged(bundle, outputs))
            return
        verdict, outcome.bundle = self.judge.verdict(cell, bundle, outputs)
        outcome.verdict = verdict
        status, facts = verdict.status, bundle.facts
        cause = verdict.messages[0] if verdict.messages else None
        if status is Status.INCONCLUSIVE and facts.overflow:
            cause = f"{cause}; {facts.overflow}"
        elif status is Status.MISMATCH and facts.order_dependent:
            status = Status.INCONCLUSIVE
            cause = f"{facts.order_dependent} reads a place that duplicate indices wrote; {cause}"
        elif status is Status.MISMATCH and bundle.peer:
            status = Status.INCONCLUSIVE
            cause = f"it differs from {bundle.peer}, and either may be wrong: {cause}"
        outcome.update(
            status=status,
            cause=cause,
            signature=verdict.signature,
            symptoms=verdict.symptoms,
            outputs=verdict.outputs,
            unchecked_elements=verdict.unchecked_elements,
            allowance=verdict.allowance,
            bound=str(bundle.bound) if bundle.bound else None,
            reference=bundle.reference,
            output_hash=output_hash,
            judge_seconds=round(time.monotonic() - started, 3),
            **asdict(verdict.figures),
        )

    def _check_given_values(
        self, cell: Cell, bundle: Bundle, outputs: list[Array], outcome: Outcome
    ) -> None:
        if not (checked := self._given.check(cell, bundle, outputs, outcome.result.status)):
            return
        if checked.judge_by:
            outcome.bundle = checked.judge_by
            self._judge(cell, checked.judge_by, outputs, outcome)
        outcome.update(reference=f"{outcome.result.reference}; {checked.remark}")
        if checked.blame and outcome.result.status is Status.MISMATCH:
            cause = f"{checked.blame}: {outcome.result.cause}"
            outcome.update(cause=cause, cause_kind="expected-values")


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
        export_options=cell.case.options,
        case_hash=(cell.case.fingerprint() or "")[:16] or None,
        expected_failure=cell.case.expected_failure,
        story=() if cell.case.overridden else cell.case.story,
        status=Status.UNSUPPORTED,
    )


def _stage(stage: Stage, cell: Cell, outcome: Outcome | None) -> AbstractContextManager[None]:
    if outcome:
        outcome.stage = stage
    return step_log.step(f"{cell.label} {stage}")


def _record_failure(error: CellError, cell: Cell, outcome: Outcome) -> None:
    if outcome.bundle is None:
        outcome.logs["case"] = error.log
    outcome.update(
        status=error.status,
        cause=error.cause,
        signature=error.signature,
        failure_kind=error.kind,
        time_limit=error.time_limit,
        operation=error.operation,
        source=cell.case.source_of(error),
    )
