"""Describes a program's steps as a bundle's inputs and calls."""

from dataclasses import dataclass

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
    """Returns a call for each step, which takes all its state and returns what it updates.

    In place of a function's name, each call has the number of its stage.
    """
    state = {id(slot.original) for stage in program.stages for slot in stage.updated}
    places: dict[object, int] = {}
    inputs: list[Tensor] = []
    calls, passed, first = [], set(), 0
    for stage, step in program.steps:
        given: dict[Slot, int] = {}
        for slot in stage.arguments + [s for s in stage.constants if id(s.original) in state]:
            key = id(slot.original) if slot.later is None else (slot, step)
            if (index := places.setdefault(key, len(places))) == len(inputs):
                inputs.append(slot.at(step))
            given[slot] = index
        passed |= {index for slot, index in given.items() if slot.is_input}
        updates = enumerate(stage.updated, first + stage.returned_count)
        count = stage.returned_count + len(stage.updated) + stage.stored_count
        results = tuple(range(first, first + count))
        pairs = tuple((given[slot], output) for output, slot in updates)
        calls.append(Call(str(program.stages.index(stage)), tuple(given.values()), results, pairs))
        first += count
    return Layout(inputs, tuple(calls), tuple(n for n in range(len(inputs)) if n not in passed))


def as_exported(program: Program) -> Layout:
    """Returns the calls of the module that `export.to_mlir` gives, which may update in place."""
    pure, calls = layout_of(program), []
    overwritten, in_globals = in_place.overwritten(program), in_place.in_globals(program).values()
    for call in pure.calls:
        updates = dict(zip(program.updated, call.updates, strict=True))
        given = dict(zip(program.arguments, call.arguments, strict=True))
        not_returned = {updates[slot][1] for slot in overwritten}
        calls.append(
            Call(
                "main",
                arguments=tuple(given[slot] for slot in given if slot not in in_globals),
                results=tuple(index for index in call.results if index not in not_returned),
                updates=tuple(updates[slot] for slot in updates if slot not in in_globals),
            )
        )
        if state := tuple(updates[slot][1] for slot in in_globals):
            calls.append(Call(in_place.READER, (), state, reads_state=True))
    renumbered, inputs, _ = compacted(calls)
    return Layout([pure.inputs[index] for index in inputs], renumbered, ())
