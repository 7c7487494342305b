"""Evaluates a search's probes in parallel, caches their results and logs progress."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from harness.bisect.fault import Fault, Seen, can_be_judged, describe
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.toolchain import find_toolchain
from harness.pipeline.evaluator import Evaluator
from harness.runs.scheduling import in_parallel
from harness.system.cache import key_of


class NoAnswer(Exception):
    """The search has nothing to find, or cannot find it. The message gives the reason."""


class NothingFails(NoAnswer):
    """None of the selected cells fails."""


@dataclass(frozen=True)
class Command:
    """A command in an answer. It is never wrapped, so that it can be copied."""

    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


@dataclass(frozen=True)
class Answer:
    headline: str
    details: Sequence[str | Command] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    table: Sequence[dict[str, str]] = ()
    found: bool = True


class Prober:
    def __init__(self, evaluator: Evaluator, jobs: int, say: Callable[[str], None]) -> None:
        self.evaluator = evaluator
        self.jobs = jobs
        self.say = say
        self._known: dict[str, Result] = {}
        self._places: dict[str, str] = {}  # by backend: hardware, software or emulated

    @property
    def count(self) -> int:
        """The number of distinct cells evaluated."""
        return len(self._known)

    def results(
        self,
        cells: Sequence[Cell],
        label: Callable[[Cell], str] = lambda cell: cell.name,
        *,
        can_skip: bool = False,
    ) -> list[Result]:
        """Returns each cell's result. Raises NoAnswer on a machine fault, unless `can_skip`."""
        new = {_key(cell): cell for cell in cells if _key(cell) not in self._known}
        for cell, result in in_parallel([*new.values()], self._evaluate, self.evaluator, self.jobs):
            self._known[_key(cell)] = result
            self.say(f"[{self.count}] {label(cell)}: {describe(result)}")
        self._keep_to_one_place(new, label)
        results = [self._known[_key(cell)] for cell in cells]
        if not can_skip and (lost := next((r for r in results if r.is_machine_fault), None)):
            raise NoAnswer(f"The search stops, since {lost.cause}.")
        return results

    def _keep_to_one_place(self, cells: dict[str, Cell], label: Callable[[Cell], str]) -> None:
        """Sets aside probes that ran elsewhere, as where one release does not find the card."""
        places = {
            key: device.executed_on
            for key, cell in cells.items()
            if self._known[key].status is not Status.UNSUPPORTED
            and (device := self.evaluator.prepare(cell).target.device)
        }
        for key, place in sorted(places.items(), key=lambda item: item[1] != "hardware"):
            if place != (first := self._places.setdefault(cells[key].backend, place)):
                cause = f"its device is {place}, and that of the other probes is {first}"
                self._known[key] = replace(self._known[key], status=Status.UNSUPPORTED, cause=cause)
                self.say(f"{label(cells[key])} is set aside: {cause}")

    def _evaluate(self, cell: Cell) -> Result:
        find_toolchain(cell.toolchain)  # a release that cannot be fetched stops the search
        try:
            result = self.evaluator.evaluate(cell).result
            return self.evaluator.evaluate(cell).result if result.is_machine_fault else result
        except UsageError as error:  # a flag or target that this release does not know
            return Result(
                case=cell.case.name,
                case_id=cell.case.id,
                backend=cell.backend,
                variant=cell.variant,
                status=Status.UNSUPPORTED,
                cause=str(error),
            )

    def confirm(self, fault: Fault, *cells: Cell) -> None:
        """Evaluates the cells again, and raises NoAnswer if one is flaky."""
        for cell, again in in_parallel(cells, self._evaluate, self.evaluator, self.jobs):
            first = self._known[_key(cell)]
            if fault.seen_in(again) != fault.seen_in(first):
                raise NoAnswer(
                    f"{first.cell_name} is flaky: the same cell gave {describe(first)}, and then "
                    f"{describe(again)}. No search can be trusted on it."
                )

    def first_failure(self, cells: Sequence[Cell]) -> tuple[Cell, Fault]:
        """Returns the first failing cell and its fault, after confirming that it repeats."""
        results: list[Result] = []
        for start in range(0, len(cells), self.jobs):
            batch = cells[start : start + self.jobs]
            results += self.results(batch, can_skip=True)
            for cell, result in zip(batch, results[start:], strict=True):
                if result.status.failed and can_be_judged(result):
                    self.confirm(Fault(result), cell)
                    return cell, Fault(result)
        raise NothingFails(f"There is nothing to find: {_why_nothing_fails(results)}.")

    def present(
        self, fault: Fault, cells: Sequence[Cell], label: Callable[[Cell], str]
    ) -> list[bool]:
        return [fault.seen_in(result) is Seen.PRESENT for result in self.results(cells, label)]


def _why_nothing_fails(results: Sequence[Result]) -> str:
    unjudged = next((result for result in results if not can_be_judged(result)), None)
    if unjudged or len(results) == 1:
        only = unjudged or results[0]
        return f"{only.cell_name} gives {describe(only)}"
    unexecuted = sum(result.status is Status.COMPILED for result in results)
    note = f" ({unexecuted} only compile here)" if unexecuted else ""
    return f"none of {len(results)} cells fails{note}"


def try_search(search: Callable[[], Answer]) -> Answer:
    """Runs a search. If it cannot answer, returns the reason as an answer that is not `found`."""
    try:
        return search()
    except (NoAnswer, UsageError) as reason:
        return Answer(str(reason), found=False)


def require_graph(cells: Sequence[Cell], lack: str) -> None:
    """Raises UsageError if a case has no PyTorch graph. `lack` completes the message."""
    for cell in cells:
        if not cell.case.has_graph:
            raise UsageError(f"{cell.case.name} is MLIR, with no {lack}. Bisect flags or versions.")


def _key(cell: Cell) -> str:
    return key_of(asdict(cell))
