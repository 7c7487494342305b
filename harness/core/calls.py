"""How a bundle is executed: calls of its module's functions, in order, on shared state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Call:
    """One call. The numbers are places among the bundle's inputs and outputs.

    `updates` pairs each input that the call changes with the output that holds its new value,
    which is what later calls get for that input. If that output is among `results`, the function
    returns it. Otherwise the function overwrites its argument, which is then read back.
    """

    function: str
    arguments: tuple[int, ...]  # the input for each
    results: tuple[int, ...]  # the output for each
    updates: tuple[tuple[int, int], ...] = ()
    reads_state: bool = False  # it only returns the globals that the call before it updated

    @property
    def overwritten(self) -> list[tuple[int, int]]:
        return [pair for pair in self.updates if pair[1] not in self.results]

    @property
    def outputs(self) -> list[int]:
        return [*self.results, *(output for _, output in self.overwritten)]


def plain_call(function: str, inputs: int, outputs: int) -> Call:
    return Call(function, tuple(range(inputs)), tuple(range(outputs)))


def compacted(calls: Sequence[Call]) -> tuple[tuple[Call, ...], list[int], list[int]]:
    """Renumbers the calls to leave no gaps. Also returns the inputs and outputs that remain."""
    inputs = sorted({index for call in calls for index in call.arguments})
    outputs = sorted({index for call in calls for index in call.outputs})
    new_input, new_output = ({old: n for n, old in enumerate(kept)} for kept in (inputs, outputs))
    renumbered = tuple(
        replace(
            call,
            arguments=tuple(new_input[index] for index in call.arguments),
            results=tuple(new_output[index] for index in call.results),
            updates=tuple((new_input[given], new_output[new]) for given, new in call.updates),
        )
        for call in calls
    )
    return renumbered, inputs, outputs
