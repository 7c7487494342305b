"""Describes a program's steps as a bundle's inputs and calls."""

from dataclasses import dataclass

from torch import Tensor

from harness.core.calls import Call
from harness.frontend.worker.program import Program, Slot


@dataclass(frozen=True)
class Layout:
    inputs: list[Tensor]
    calls: tuple[Call, ...]
    held: tuple[int, ...]  # the inputs that are the program's own buffers


def layout_of(program: Program) -> Layout:
    """Returns a call for each step, which takes all the state and returns what it updates."""
    places: dict[tuple[Slot, int], int] = {}
    calls, first = [], 0
    for step in range(program.step_count):
        given = {
            slot: places.setdefault((slot, step if slot.later else 0), len(places))
            for slot in program.arguments
        }
        updates = enumerate(program.updated, first + program.returned_count)
        count = program.returned_count + len(program.updated) + program.stored_count
        results = tuple(range(first, first + count))
        pairs = tuple((given[slot], output) for output, slot in updates)
        calls.append(Call("main", tuple(given.values()), results, pairs))
        first += count
    held = tuple(index for (slot, _), index in places.items() if not slot.is_input)
    return Layout([slot.at(step) for slot, step in places], tuple(calls), held)
