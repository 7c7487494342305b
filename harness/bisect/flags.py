"""Finds the flags that cause a failure, or that fix it."""

from collections.abc import Sequence
from dataclasses import replace

from harness.bisect.fault import Fault, Seen, describe
from harness.bisect.probing import Answer, NoAnswer, NothingFails, Prober
from harness.bisect.search import smallest_set
from harness.core.cell import Cell
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.pipelines import passes_in, with_only
from harness.iree.spellings import respell
from harness.reporting.text import counted
from harness.runs.presets import candidate_fix_flags


def bisect_flags(cells: Sequence[Cell], prober: Prober) -> Answer:
    try:
        cell, fault = prober.first_failure(cells)
    except NothingFails:
        if answer := _effect_on_a_passing_cell(cells, prober):
            return answer
        raise
    search = _Search(cell, fault, prober)
    if not cell.flags or fault.seen_in(search.result([])) is Seen.PRESENT:
        return search.cures()
    return search.culprit()


def fewest_flags(cell: Cell, fault: Fault, prober: Prober) -> tuple[str, ...]:
    """Returns the cell's flags that the fault needs, with only the passes that it needs."""
    return _Search(cell, fault, prober).fewest()


def _effect_on_a_passing_cell(cells: Sequence[Cell], prober: Prober) -> Answer | None:
    for cell in (cell for cell in cells if cell.flags):
        full, bare = prober.results([cell, replace(cell, flags=())], _label)
        if drift := Fault.between(bare, full):
            prober.confirm(drift, cell)
            return _Search(cell, drift, prober).culprit()
        if fixed := Fault.between(full, bare):
            return _Search(cell, fixed, prober).cure_among_the_given()
    return None


def _label(cell: Cell) -> str:
    return cell.flags[0] if len(cell.flags) == 1 else counted(len(cell.flags), "flag")


class _Search:
    def __init__(self, cell: Cell, fault: Fault, prober: Prober) -> None:
        self._cell, self._fault, self._prober = cell, fault, prober
        self._given = list(dict.fromkeys(reversed(cell.flags)))[::-1]

    def _with(self, flags: Sequence[str]) -> Cell:
        return replace(self._cell, flags=tuple(flags))

    def result(self, flags: Sequence[str]) -> Result:
        return self._prober.results([self._with(flags)], _label)[0]

    def _seen(self, flag_sets: list[list[str]]) -> list[Seen]:
        results = self._prober.results([self._with(flags) for flags in flag_sets], _label)
        return [self._fault.seen_in(result) for result in results]

    def _present(self, flag_sets: list[list[str]]) -> list[bool]:
        return [seen is Seen.PRESENT for seen in self._seen(flag_sets)]

    def fewest(self) -> tuple[str, ...]:
        if not self._given or self._present([[]])[0]:
            return ()
        flags = smallest_set(self._given, self._present)
        for place, flag in enumerate(flags):
            if needed := self._needed_passes(flag, flags):
                flags[place] = with_only(flag, needed)
        return tuple(flags)

    def culprit(self) -> Answer:
        if self._seen([[]]) == [Seen.UNKNOWN]:
            raise NoAnswer(f"Without flags the cell cannot be judged: {describe(self.result([]))}.")
        culprit = smallest_set(self._given, self._present)
        passes = [passes_in(f)[n].text for f in culprit for n in self._needed_passes(f, culprit)]
        removal = self._smallest_removal(culprit)
        rest = self._without(removal)
        self.result(culprit)
        self._prober.confirm(self._fault, self._with(culprit), self._with(rest))

        after = self.result(rest)
        outcome = {Status.PASS: "passes", Status.COMPILED: "only compiles"}
        then = outcome.get(after.status, "fails differently")
        together = "cause it only together" if len(culprit) > 1 else "causes it"
        details = [f"The passes needed: {', '.join(passes)}."] if passes else []
        details += [
            f"Without {' '.join(removal)}, and with the other {len(rest)}, the cell {then}: "
            f"{describe(after)}.",
            f"With no flags: {describe(self.result([]))}.",
        ]
        return Answer(
            f"{self._cell.name} gives {self._fault}. Of {counted(len(self._given), 'flag')}, "
            f"{' and '.join(culprit)} {together}.",
            details,
            {"culprit": culprit, "passes": passes, "removal": removal, "after_removal": then},
        )

    def _without(self, removed: Sequence[str]) -> list[str]:
        return [flag for flag in self._given if flag not in removed]

    def _needed_passes(self, pipeline: str, culprit: list[str]) -> list[int]:
        passes = passes_in(pipeline)

        def present(subsets: list[list[int]]) -> list[bool]:
            flags = (with_only(pipeline, subset) for subset in subsets)
            return self._present([[own if f == pipeline else f for f in culprit] for own in flags])

        return smallest_set(range(len(passes)), present) if passes else []

    def _smallest_removal(self, culprit: list[str]) -> list[str]:
        """Returns the fewest flags to remove: several, if other flags cause the same fault."""

        def gone(removals: list[list[str]]) -> list[bool]:
            seen = self._seen([self._without(removal) for removal in removals])
            return [each in (Seen.ABSENT, Seen.OTHER) for each in seen]

        singles = [[flag] for flag in culprit]
        enough = [single for single, is_gone in zip(singles, gone(singles), strict=True) if is_gone]
        if enough:
            return min(enough, key=lambda single: self.result(self._without(single)).status.failed)
        return smallest_set(self._given, gone)

    def cures(self) -> Answer:
        prepared = self._prober.evaluator.prepare(self._cell)
        known = [
            flag
            for flag in candidate_fix_flags(prepared.backend.name, prepared.target.name)
            if respell(flag, prepared.toolchain.compiler_flags) and flag not in self._given
        ]
        cells = [self._with([*self._cell.flags, flag]) for flag in known]
        results = self._prober.results(cells, lambda cell: f"with {cell.flags[-1]}")
        cured = [n for n, r in enumerate(results) if self._fault.seen_in(r) is Seen.ABSENT]
        self._prober.confirm(self._fault, *(cells[n] for n in cured))
        cures = [known[n] for n in cured]
        start = f"{self._cell.name} gives {self._fault} with no flags, so none is to blame."
        if not cures:
            headline = f"{start} None of {len(known)} known flags cures it."
            return Answer(headline, data={"culprit": [], "cure": []}, found=False)
        details = [f"With {known[n]}: {describe(results[n])}." for n in cured]
        headline = f"{start} {' or '.join(cures)} cures it."
        return Answer(headline, details, {"culprit": [], "cure": cures})

    def cure_among_the_given(self) -> Answer:
        cure = smallest_set(self._given, lambda sets: [s is Seen.ABSENT for s in self._seen(sets)])
        after = self.result(cure)
        self._prober.confirm(self._fault, self._with(cure), self._with([]))
        return Answer(
            f"{self._cell.name} gives {self._fault} with no flags. Of those given, "
            f"{' with '.join(cure)} cures it.",
            [f"With only that: {describe(after)}."],
            {"culprit": [], "cure": cure},
        )
