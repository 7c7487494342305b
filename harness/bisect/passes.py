"""Finds the phase of the compiler, and the pass in it, that first changes the program's answer."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.bisect.fault import Fault
from harness.bisect.flow_ir import DispatchInspector
from harness.bisect.phases import Finding, Phases
from harness.bisect.probing import Answer, Command, NoAnswer, Prober, try_search
from harness.bisect.search import boundary
from harness.core.cell import Cell
from harness.iree.passes import MAX_TRACED_BYTES, PHASES, Dump, dumps_of

CODEGEN = "codegen"
FRONT_END = PHASES[:2]
_DISPATCHES_FORMED = PHASES.index("dispatch-creation")


def bisect_passes(
    cells: Sequence[Cell],
    prober: Prober,
    make_directory: Callable[[], Path],
    find_dispatch: Callable[[Cell], Answer],
) -> Answer:
    cell, fault = prober.first_failure(cells)
    search = _Search(cell, fault, prober, make_directory)
    right, wrong = search.phases_around_the_fault()
    if wrong is None:
        return search.in_codegen(right, try_search(lambda: find_dispatch(cell)))
    if right is None:
        return search.at_the_start(wrong)
    if not fault.needs_execution:
        return search.failing_to_compile(wrong)
    with tempfile.TemporaryDirectory(dir=prober.evaluator.cache.scratch) as scratch:
        return search.among_passes(right, wrong, Path(scratch))


class _Search:
    def __init__(
        self, cell: Cell, fault: Fault, prober: Prober, make_directory: Callable[[], Path]
    ) -> None:
        self._cell, self._fault, self._prober = cell, fault, prober
        self._make_directory = make_directory
        self._phases = Phases(cell, fault, prober)

    def phases_around_the_fault(self) -> tuple[str | None, str | None]:
        """Returns the last phase that is known to be right, and the first known to be wrong."""

        def has_fault(positions: list[int]) -> list[bool | None]:
            return [self._phases.at(PHASES[n]).has_fault for n in positions]

        # Most faults are the code generator's, which one evaluation shows.
        last = len(PHASES) - 1
        if (at_last := has_fault([last])[0]) is False:
            return PHASES[last], None
        low, high = boundary(-1, last if at_last else last + 1, has_fault)
        if high > last and low < _DISPATCHES_FORMED:
            unknown = PHASES[max(low + 1, 1)]
            known = f"is still right at {PHASES[low]}, but " if low > 0 else ""
            raise NoAnswer(
                f"The IR {known}cannot be judged at {unknown}: {self._phases.at(unknown).how}."
            )
        if low < 0 < high <= last:  # the search for the pass says what could not be judged
            low = 0
        return PHASES[low] if low >= 0 else None, PHASES[high] if high <= last else None

    def in_codegen(self, right: str | None, dispatch: Answer) -> Answer:
        assert right
        found = dispatch.data.get("culprit") or {}
        state = "is still right" if self._fault.needs_execution else "still compiles"
        where = f", in {found['dispatch']}" if found.get("dispatch") else ""
        return self._answer(
            f"The IR of {self._cell.name} {state} when its dispatches are formed, so the fault is "
            f"in code generation or later{where}.",
            [f"At {right}: {self._phases.at(right).how}.", dispatch.headline, *dispatch.details],
            {"dispatch": None, **found, "phase": CODEGEN, "pass": dispatch.data.get("pass")},
            self._phases.text_at(right),
        )

    def at_the_start(self, phase: str) -> Answer:
        return self._answer(
            f"The MLIR of {self._cell.name} is wrong before IREE's first pass: "
            f"{self._phases.at(phase).how}.",
            ["It differs from the program or the values that it is compared with."],
            {"phase": phase, "pass": None},
            after=self._phases.text_at(phase),
        )

    def failing_to_compile(self, phase: str) -> Answer:
        inspector = DispatchInspector(self._cell, self._prober.evaluator)
        name, before = inspector.failing_pass(inspector.program) or (None, None)
        return self._answer(
            f"{self._cell.name} fails to compile in the phase {phase}"
            f"{f', in the pass {name}' if name else ''}: {self._fault.example.cause}.",
            [],
            {"phase": phase, "pass": name},
            before,
        )

    def among_passes(self, right: str, wrong: str, scratch: Path) -> Answer:
        span = PHASES[PHASES.index(right) + 1 : PHASES.index(wrong) + 1]
        dumps = [dump for phase in span for dump in self._dumps(phase, scratch)]
        findings = {-1: self._phases.at(right), len(dumps): self._phases.at(wrong)}

        def has_fault(positions: list[int]) -> list[bool | None]:
            for n in positions:
                findings[n] = self._phases.judged(dumps[n].text())
                self._prober.say(f"after {dumps[n].name}: {findings[n].how}")
            return [findings[n].has_fault for n in positions]

        def text(position: int) -> str:
            if 0 <= position < len(dumps):
                return dumps[position].text()
            return self._phases.text_at(right if position < 0 else wrong)

        low, high = boundary(-1, len(dumps), has_fault)
        before, after = findings[low], findings[high]
        # Past the last dump, running the passes one by one has not repeated the fault.
        suspects = dumps[low + 1 : high + 1] if high < len(dumps) else []
        phase, names = suspects[-1].phase if suspects else wrong, [each.name for each in suspects]
        name = names[0] if len(names) == 1 and before.has_fault is False else None
        details = [f"Before it: {before.how}."]
        if after.narrow_sum and after.narrow_sum != before.narrow_sum:
            details.append(f"After it the IR {after.narrow_sum}.")
        if name:
            subject = f"The pass {name} ({suspects[0].class_name}), in the phase {phase},"
        else:
            subject = f"The phase {phase}"
            details.append(_why_no_pass(names, findings.get(low + 1), was_traced=bool(dumps)))
        return self._answer(
            f"{subject} is the first that changes the answer of {self._cell.name}: {after.how}.",
            details,
            {"phase": phase, "pass": name, "candidates": names},
            text(low),
            text(high),
        )

    def _dumps(self, phase: str, scratch: Path) -> list[Dump]:
        before = self._phases.file_at(PHASES[PHASES.index(phase) - 1])
        if not before.is_file() or before.stat().st_size > MAX_TRACED_BYTES:
            return []
        prepared, timeout = self._phases.prepared, self._prober.evaluator.settings.timeout
        flags, log = prepared.compiler_flags, scratch / phase
        dumps = dumps_of(phase, before, flags, prepared.toolchain, log, timeout)
        # Evaluating constants compiles a module of its own, whose passes are printed too.
        return [dump for dump in dumps if self._phases.bundle.entry in dump.text()]

    def _answer(
        self,
        headline: str,
        details: Sequence[str | Command],
        culprit: dict[str, Any],
        before: str | None = None,
        after: str | None = None,
    ) -> Answer:
        directory, lines, files = self._make_directory(), list(details), {}
        for name, text in {"before": before, "after": after}.items():
            if text is not None:
                (file := directory / f"{name}.mlir").write_text(text, "utf-8")
                lines.append(Command(f"The IR {name} the fault", str(file)))
                files[name] = str(file)
        data = {"culprit": culprit, "before": None, "after": None, "directory": str(directory)}
        return Answer(headline, lines, data | files)


def _why_no_pass(names: list[str], first: Finding | None, *, was_traced: bool) -> str:
    if names:
        why = f" After the first: {first.how}." if first and first.has_fault is None else ""
        return f"The pass may be any of: {', '.join(names)}.{why}"
    if was_traced:
        return "No pass is named, since the fault is absent when the phase runs on its own."
    return f"No pass is named: they are traced for IR of up to {MAX_TRACED_BYTES // 2**20} MiB."


def is_made_by_flags(cell: Cell, prober: Prober, phase: str) -> bool:
    """Returns whether the cell's own flags change its IR at that phase."""
    if phase == PHASES[0] or not cell.flags:
        return False
    phases = Phases(cell, prober.first_failure([cell])[1], prober)
    bare = [*prober.evaluator.prepare(replace(cell, flags=())).compiler_flags]
    results = phases.compiled_to(phase), phases.compiled_to(phase, bare)
    outcomes = {
        each.failure.cause if each.failure else each.module.read_bytes() for each in results
    }
    return len(outcomes) > 1
