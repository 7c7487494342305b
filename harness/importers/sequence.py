"""Plans the calls of an MLIR file's functions, which share its globals and updated arguments."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.calls import Call
from harness.core.errors import UsageError
from harness.core.mlir_types import Slot
from harness.frontend.declare import MAX_STEPS
from harness.importers.signature import Module, Signature


@dataclass(frozen=True)
class CallSequence(Signature):
    """Calls as one signature: every input once, and each call's results and updated arguments."""

    calls: tuple[Call, ...] = ()
    output_names: tuple[str, ...] = ()

    def judging(self, count: int) -> "CallSequence":
        """Leaves out one call's updated arguments, if `count` covers its results alone."""
        first, *later = self.calls
        if later or count != len(first.results):
            return self
        kept, names = self.results[:count], self.output_names[:count]
        return replace(self, results=kept, output_names=names, calls=(replace(first, updates=()),))


def sequence_of(module: Module, functions: str | None, path: Path) -> CallSequence:
    """`functions` are names with commas between them, or None for the module's default.

    Functions share the arguments that they update: the first of each type, the second, and so on.
    """
    is_one = not functions or any(function.name == functions for function in module.functions)
    wanted = [functions] if is_one else [n.strip(" @") for n in (functions or "").split(",")]
    if len(wanted) > MAX_STEPS:
        raise UsageError(f"that is {len(wanted)} calls, over the limit of {MAX_STEPS}. Make fewer.")
    inputs: list[Slot] = []
    outputs: dict[str, Slot] = {}
    shared: dict[tuple[str, int], int] = {}
    calls = []
    for step, function in enumerate(module.entry(name, path) for name in wanted):
        arguments, seen = [], Counter[str]()
        for position, slot in enumerate(function.arguments):
            index = len(inputs)
            if position in function.overwritten:
                index = shared.setdefault((slot.text, seen[slot.text]), index)
                seen[slot.text] += 1
            inputs += [slot] * (index == len(inputs))
            arguments.append(index)
        prefix, first = f"step {step}'s " * (len(wanted) > 1), len(outputs)
        outputs |= {f"{prefix}output {n}": slot for n, slot in enumerate(function.results)}
        results = tuple(range(first, len(outputs)))
        updates = tuple(
            (arguments[n], at) for at, n in enumerate(function.overwritten, len(outputs))
        )
        outputs |= {
            f"{prefix}updated input {n}": inputs[arguments[n]] for n in function.overwritten
        }
        calls.append(Call(function.name, tuple(arguments), results, updates))
    return CallSequence(
        " then @".join(call.function for call in calls),
        tuple(inputs),
        tuple(outputs.values()),
        calls=tuple(calls),
        output_names=("output",) if [*outputs] == ["output 0"] else tuple(outputs),
    )
