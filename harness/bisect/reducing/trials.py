"""Drafts of a reduced file, and the trials that keep the smallest one that still fails."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from harness.bisect.fault import Fault, Seen
from harness.bisect.probing import Prober
from harness.core.cell import BuildTools, Case, Cell
from harness.core.errors import CellError
from harness.core.result import Result
from harness.system.cache import key_of

STEM = "reduced"
# At the smallest failing size a fault affects few elements, so its error may be much smaller. It
# must stay clear of the verdict's limit, though, or the small case convinces nobody.
_LEAST_MILDER_BY, _MOST_MILDER_BY, _CLEAR_RATIO = 2.0, 100.0, 10.0


class Draft(Protocol):
    """A program and its inputs, in a form that can be made smaller and written to files."""

    @property
    def operations(self) -> list[str]: ...

    def files(self) -> dict[str, bytes]:
        """Returns each file's content by its name. The program comes first."""

    def case_in(self, directory: Path) -> Case: ...

    def plainer(self, *, early: bool) -> Iterator[tuple[str, "Draft"]]:
        """Yields drafts with plainer inputs, each after a label that is its own.

        With `early`, only changes that may let sizes shrink further.
        """

    def ties(self, tools: BuildTools) -> Sequence[Hashable]:
        """Returns the sets of sizes that change together."""

    def size_of(self, tie: Hashable) -> int: ...

    def resized(self, tie: Hashable, size: int) -> Sequence["Draft"]:
        """Returns the ways to change a size, of which the first that is a valid program counts."""

    def name_of(self, tie: Hashable) -> str: ...


def write(draft: Draft, directory: Path) -> Case:
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in draft.files().items():
        (directory / name).write_bytes(content)
    return draft.case_in(directory)


class Trials:
    """Evaluates drafts as files, in place of the cell's own case."""

    def __init__(
        self, cell: Cell, fault: Fault, prober: Prober, scratch: Path, is_over: Callable[[], bool]
    ) -> None:
        self._cell, self._prober, self._scratch, self._is_over = cell, prober, scratch, is_over
        self._faults = [loosened(fault.example)]
        self._best: Draft | None = None
        self._read_from: str | None = None
        self.was_cut_short = False

    @property
    def best(self) -> Draft:
        assert self._best
        return self._best

    def cell_of(self, draft: Draft) -> Cell:
        hashes = {name: sha256(content).hexdigest() for name, content in draft.files().items()}
        case = write(draft, self._scratch / key_of(hashes))
        options = self._cell.case.export_options if case.has_graph else ()
        variant = case.fixed_variant or self._cell.variant
        case = replace(case, export_options=options, time_limit=self._cell.case.time_limit)
        return replace(self._cell, case=case, variant=variant)

    def result_of(self, draft: Draft, label: str = "") -> Result:
        return self._prober.results([self.cell_of(draft)], lambda _: label, can_skip=True)[0]

    def may_go_on(self) -> bool:
        self.was_cut_short |= self._best is not None and self._is_over()
        return not self.was_cut_short

    def is_valid(self, draft: Draft) -> bool:
        """Whether it has a reference like the best draft's. That takes no compiling."""
        try:
            bundle = self._prober.evaluator.bundle(self.cell_of(draft))
        except CellError:
            return False
        return self._read_from in (None, bundle.read_from)

    def fails(self, draft: Draft, label: str) -> bool:
        if not (self.may_go_on() and draft.operations and self.is_valid(draft)):
            return False
        result = self.result_of(draft, label)
        return all(fault.seen_in(result) is Seen.PRESENT for fault in self._faults)

    def keep_if_failing(self, draft: Draft, label: str) -> bool:
        if fails := self.fails(draft, label):
            self.keep(draft)
        return fails

    def keep(self, draft: Draft) -> None:
        self._best = draft
        self._read_from = self._prober.evaluator.bundle(self.cell_of(draft)).read_from

    def hold_to_the_best(self) -> None:
        """From now on an error must be like the best draft's too, so no milder fault takes over."""
        self._faults.append(loosened(self.result_of(self.best)))


def loosened(example: Result) -> Fault:
    room = (example.error_ratio or float("inf")) / _CLEAR_RATIO
    return Fault(example).in_another_program(min(max(room, _LEAST_MILDER_BY), _MOST_MILDER_BY))
