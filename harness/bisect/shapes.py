"""Finds the smallest size parameters with which a case still fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.bisect.fault import Fault, Seen, describe
from harness.bisect.probing import Answer, Command, NoAnswer, Prober, require_graph
from harness.bisect.search import boundary
from harness.core.cell import Cell, as_literal
from harness.runs.record import command_for

# At the smallest failing size a fault affects few elements, so its error is much smaller.
_MILDER_BY = 100.0
# A parameter's name, and an index if its value is a tuple.
_Size = tuple[str, int | None]


def bisect_shapes(cells: Sequence[Cell], prober: Prober) -> Answer:
    require_graph(cells, "sizes to shrink")
    cell, fault = prober.first_failure(cells)
    sizes = list(_sizes(cell))
    if not sizes:
        raise NoAnswer(f"{cell.case.name} has no whole-number parameters to shrink.")
    search = _Search(cell, fault.in_another_program(_MILDER_BY), prober)
    # Shrinking one size can let another shrink further.
    while [size for size in sizes if search.shrink(size)]:
        pass
    return search.answer(sizes)


def _sizes(cell: Cell) -> Iterator[_Size]:
    for name, value in cell.case.params.items():
        if type(value) is int:
            yield name, None
        elif isinstance(value, list | tuple):
            yield from ((name, place) for place, item in enumerate(value) if type(item) is int)


def _likely_boundaries(limit: int) -> list[int]:
    """Returns each 2^n and 2^n + 1: faults cluster at tile sizes, and need not be monotonic."""
    powers = (2**n + extra for n in range(limit.bit_length()) for extra in (0, 1))
    return sorted({candidate for candidate in powers if candidate < limit})


class _Search:
    def __init__(self, cell: Cell, fault: Fault, prober: Prober) -> None:
        self._cell, self._fault, self._prober = cell, fault, prober
        self._below: dict[_Size, int] = {}  # the nearest smaller value that was judged

    def _value(self, size: _Size) -> int:
        value: Any = self._cell.case.params[size[0]]
        return int(value if size[1] is None else value[size[1]])

    def _with(self, size: _Size, number: int) -> Cell:
        name, place = size
        value: Any = number
        if place is not None:
            old = self._cell.case.params[name]
            value = (*old[:place], number, *old[place + 1 :])
        return replace(self._cell, case=self._cell.case.with_params({name: value}))

    def _fails(self, size: _Size, numbers: list[int]) -> list[bool | None]:
        def label(cell: Cell) -> str:
            return f"{size[0]}={as_literal(cell.case.params[size[0]])}"

        cells = [self._with(size, number) for number in numbers]
        results = self._prober.results(cells, label, can_skip=True)
        answers = {Seen.PRESENT: True, Seen.ABSENT: False, Seen.OTHER: False, Seen.UNKNOWN: None}
        return [answers[self._fault.seen_in(result)] for result in results]

    def shrink(self, size: _Size) -> bool:
        start, jobs = self._value(size), self._prober.jobs
        if size in self._below and self._fails(size, [self._below[size]]) == [False]:
            return False
        low, high, candidates = 0, start, _likely_boundaries(start)
        while candidates and high == start:
            batch, candidates = candidates[:jobs], candidates[jobs:]
            for candidate, fails in zip(batch, self._fails(size, batch), strict=True):
                if fails is not None and candidate < high:
                    low, high = (low, candidate) if fails else (candidate, high)
        low, high = boundary(low, high, lambda numbers: self._fails(size, numbers), jobs)
        self._below.pop(size, None)
        if low > 0:
            self._below[size] = low
        if high < start:
            self._cell = self._with(size, high)
        return high < start

    def answer(self, sizes: list[_Size]) -> Answer:
        cell, boundaries, details = self._cell, {}, []
        edges = {size: self._with(size, number) for size, number in self._below.items()}
        results = self._prober.results([cell, *edges.values()])
        self._prober.confirm(self._fault, cell, *edges.values())
        for (size, number), result in zip(self._below.items(), results[1:], strict=True):
            name = size[0] if size[1] is None else f"{size[0]}[{size[1]}]"
            word = "fails differently" if result.status.failed else "passes"
            word = "compiles" if result.status == "compiled" else word
            boundaries[name] = {"fails_at": self._value(size), "below": number, "there": word}
            details.append(f"{name} {word} at {number}, fails at {self._value(size)}.")
        smallest = {name: cell.case.params[name] for name, _ in sizes}
        listed = ", ".join(f"{name}={as_literal(value)}" for name, value in smallest.items())
        command = command_for(cell, self._prober.evaluator)
        return Answer(
            " ".join([f"{cell.name} still gives {describe(results[0])} with {listed}.", *details]),
            [Command("To run it", command)],
            {"smallest": dict(cell.case.params), "boundaries": boundaries, "command": command},
        )
