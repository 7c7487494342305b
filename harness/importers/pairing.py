"""Fits the calls of a PyTorch program to the functions of the user's own MLIR."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.bundle import Bundle, TensorType
from harness.core.calls import Call, compacted
from harness.core.errors import UsageError
from harness.core.expected import Array, Expected
from harness.core.mlir_types import Slot
from harness.core.number_types import is_floating
from harness.importers import fitting
from harness.importers.signature import Module, Signature
from harness.system.files import relative_to_cwd

_LISTED = 8


@dataclass(frozen=True)
class Paired:
    calls: tuple[Call, ...]
    inputs: list[Array]
    outputs: list[Expected]
    hides_state: bool  # in globals, which cannot be read from outside


def paired(
    reference: Bundle, module: Module, entries: Sequence[str], path: Path, variant: str
) -> Paired:
    """Returns the reference's calls, inputs and outputs as the module has them."""
    stages = 1 + int(reference.calls[-1].function)
    if len(entries) not in (0, 1, stages):
        raise UsageError(
            f"`entry` names {len(entries)} functions, but the case returns {stages}. Return a list "
            "with a program and its inputs for each."
        )
    expected = [reference.expected(index) for index in range(len(reference.outputs))]
    latest: dict[int, Expected] = {}  # for each input that has been updated
    calls = []
    for step, pure in enumerate(reference.calls):
        name = entries[int(pure.function) % len(entries)] if entries else None
        function = module.entry(name, path)
        where = f"@{function.name} of {relative_to_cwd(path)}"
        call = _fitted(pure, reference, function, module, where, variant)
        latest |= {given: expected[new] for given, new in call.updates}
        # What the function can overwrite, and the program leaves alone, must stay as it was.
        for position in function.overwritten:
            if (given := call.arguments[position]) not in dict(call.updates):
                call = replace(call, updates=(*call.updates, (given, len(expected))))
                label = f"step {step}'s " * (len(reference.calls) > 1) + f"argument {position}"
                expected.append(replace(latest.get(given) or _as_is(reference, given), name=label))
        calls.append(call)
    renumbered, inputs, outputs = compacted(calls)
    if not outputs:
        raise UsageError(
            f"{relative_to_cwd(path)} only updates its globals, so there is nothing to judge. "
            "End with a call that returns something."
        )
    hides_state = not set(inputs).issuperset(reference.held)
    return Paired(
        renumbered, [*map(reference.input, inputs)], [expected[n] for n in outputs], hides_state
    )


def _as_is(reference: Bundle, index: int) -> Expected:
    array = reference.input(index)
    wide = array.astype(np.float64) if is_floating(array.dtype) else array
    return Expected("", wide, array, exact=np.ones(array.shape, np.bool_))


def _fitted(
    call: Call, reference: Bundle, function: Signature, module: Module, where: str, variant: str
) -> Call:
    """Returns `call`, which takes and returns all its state, in the convention of `function`.

    A module's buffers are either the last arguments or the MLIR's globals. An updated argument is
    either overwritten or returned.
    """
    arguments = call.arguments
    own = tuple(index for index in arguments if index not in reference.held)
    if module.has_state and len(function.arguments) == len(own):
        arguments = own
    inputs = [reference.inputs[index] for index in arguments]
    _check(inputs, function.arguments, f"{where} takes", "inputs", variant)

    updates = tuple(pair for pair in call.updates if pair[0] in arguments)
    in_globals = {new for _, new in set(call.updates) - set(updates)}
    results = [index for index in call.results if index not in in_globals]
    if len(results) != len(function.results):
        overwritten = {arguments[position] for position in function.overwritten}
        read_back = {new for given, new in updates if given in overwritten}
        results = [index for index in results if index not in read_back]
    outputs = [reference.outputs[index] for index in results]
    _check(outputs, function.results, f"{where} returns", "outputs", variant)
    return Call(function.name, arguments, tuple(results), updates)


def _check(
    types: Sequence[TensorType], slots: Sequence[Slot], subject: str, noun: str, variant: str
) -> None:
    if len(types) != len(slots) or not all(map(fitting.fits, types, slots)):
        raise UsageError(
            f"{subject} ({_listed(slots)}), but in the variant {variant} the program's {noun} are "
            f"({_listed(types)}), counting what it updates. Make them agree, or change `variant`."
        )


def _listed(items: Sequence[object]) -> str:
    more = f", ... {len(items)} in all" * (len(items) > _LISTED)
    return ", ".join(map(str, items[:_LISTED])) + more
