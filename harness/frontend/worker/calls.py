"""Describes a program's steps as a bundle's inputs and calls."""

from dataclasses import dataclass, replace

from torch import Tensor

from harness.core.calls import Call, compacted
from harness.frontend.worker import in_place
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


def as_exported(program: Program) -> Layout:
    """Returns the calls of the module that `export.to_mlir` gives, which may update in place."""
    pure, calls = layout_of(program), []
    overwritten, in_globals = in_place.overwritten(program), in_place.in_globals(program).values()
    for call in pure.calls:
        updates = dict(zip(program.updated, call.updates, strict=True))
        given = dict(zip(program.arguments, call.arguments, strict=True))
        not_returned = {updates[slot][1] for slot in overwritten}
        calls.append(
            replace(
                call,
                arguments=tuple(given[slot] for slot in given if slot not in in_globals),
                results=tuple(index for index in call.results if index not in not_returned),
                updates=tuple(updates[slot] for slot in updates if slot not in in_globals),
            )
        )
        if state := tuple(updates[slot][1] for slot in in_globals):
            calls.append(Call(in_place.READER, (), state, reads_state=True))
    renumbered, inputs, _ = compacted(calls)
    return Layout([pure.inputs[index] for index in inputs], renumbered, ())
