"""Judges a cell's IR at any point of the compiler, by evaluating it in PyTorch."""

import math
from dataclasses import dataclass
from pathlib import Path

from harness.bisect.fault import SAME_FAULT_FACTOR, Fault
from harness.bisect.probing import NoAnswer, Prober
from harness.core.bundle import Bundle
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.core.status import Status, Symptom
from harness.iree import compiler, diagnostics
from harness.iree.passes import PHASES
from harness.system.cache import key_of
from harness.verdict.checks import times
from harness.verdict.judge import Verdict
from harness.verdict.limits import RMS_LIMIT

_IR_FILE = "program.mlir"
# An error of this share of the output is as bad as a NaN.
_GROSS = 0.1


@dataclass(frozen=True)
class Finding:
    has_fault: bool | None  # None if the IR cannot be judged
    how: str
    narrow_sum: str | None = None  # the longest that the IR asks for


class Phases:
    def __init__(self, cell: Cell, fault: Fault, prober: Prober) -> None:
        self._fault, self._prober, self._evaluator = fault, prober, prober.evaluator
        self._cell, self.prepared = cell, self._evaluator.prepare(cell)
        self.bundle = self._evaluator.bundle(cell)
        if self.bundle.flags:
            raise NoAnswer("A lone executable is past the phases that can be evaluated.")
        if fault.example.status is Status.MISMATCH:
            self.bundle = self._evaluator.with_reference(cell, self.bundle)
        self._findings: dict[str, Finding] = {}

    def compiled_to(self, phase: str, flags: list[str] | None = None) -> compiler.Compilation:
        every = [*(self.prepared.compiler_flags if flags is None else flags)]
        return compiler.compile_program(
            self.bundle.program,
            self.bundle.program_hash,
            [*every, f"--compile-to={phase}"],
            self.prepared.toolchain,
            self._evaluator.cache,
            self._evaluator.settings,
        )

    def file_at(self, phase: str) -> Path:
        return self.bundle.program if phase == PHASES[0] else self.compiled_to(phase).module

    def text_at(self, phase: str) -> str:
        return self.file_at(phase).read_text("utf-8")

    def at(self, phase: str) -> Finding:
        if phase not in self._findings:
            found = self._findings[phase] = self._at(phase)
            self._prober.say(f"at {phase}: {found.how}")
        return self._findings[phase]

    def _at(self, phase: str) -> Finding:
        compiled = self.compiled_to(phase) if phase != PHASES[0] else None
        if compiled and compiled.failure:
            if diagnostics.usage_error_in(compiled.finished.output):
                return Finding(None, "this release has no such phase")
            return Finding(None if self._fault.needs_execution else True, compiled.failure.cause)
        if not self._fault.needs_execution:
            return Finding(False, "compiles")
        return self.judged(self.text_at(phase))

    def judged(self, text: str) -> Finding:
        """Evaluates the IR on the cell's inputs, and judges it as the cell's outputs are judged."""

        def write(directory: Path) -> None:
            (directory / _IR_FILE).write_text(text, "utf-8")

        builder = self._evaluator.builder
        file = builder.cached(key_of(text), write) / _IR_FILE
        job = {"kind": "evaluate", "bundle": str(self.bundle.directory), "lowered": str(file)}
        try:
            evaluated = Bundle.open(builder.run_job(job))
        except CellError as error:
            if error.status is Status.RUN_ERROR:
                return Finding(True, f"undefined: {error.cause}")
            return Finding(None, f"not evaluated: {error.cause}")
        if self.bundle.why_no_reference or len(evaluated.outputs) != len(self.bundle.outputs):
            return Finding(None, "there is nothing to compare its outputs with")
        outputs = [
            _with_sign(evaluated.expected(n).yardstick, own.dtype)
            for n, own in enumerate(self.bundle.outputs)
        ]
        verdict, _ = self._evaluator.judge.verdict(
            self._cell, self.bundle, outputs, are_its_own=False
        )
        ratio = verdict.figures.error_ratio
        how = verdict.messages[0] if verdict.messages else "right"
        how += f" (error {times(ratio)} PyTorch's)" if ratio and not verdict.messages else ""
        return Finding(self._has_fault(verdict), how, evaluated.facts.allowance)

    def _has_fault(self, verdict: Verdict) -> bool | None:
        own, ratio = self._fault.example, verdict.figures.error_ratio or 0.0
        if verdict.status is Status.INCONCLUSIVE:
            return None
        if verdict.status is Status.PASS:
            # A fault that is barely over the limit may fall just under it in another evaluation.
            is_large = own.symptoms == (Symptom.TOO_LARGE,) and (own.error_ratio or 0) > RMS_LIMIT
            return is_large and 2 * ratio >= (own.error_ratio or math.inf)
        if verdict.symptoms != (Symptom.TOO_LARGE,) or verdict.relative_error > _GROSS:
            return True
        # A far smaller error is another fault.
        is_as_large = SAME_FAULT_FACTOR * (verdict.figures.rms_error or 0) >= (own.rms_error or 0)
        return (
            own.status is Status.MISMATCH and Symptom.NOT_FINITE not in own.symptoms and is_as_large
        )


def _with_sign(output: Array, dtype: str) -> Array:
    """Lowered IR has only signless integers."""
    return output.view(dtype) if dtype == f"u{output.dtype.name}" else output
