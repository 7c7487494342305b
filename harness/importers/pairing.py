"""Fits the calls of a PyTorch program to the functions of the user's own MLIR."""

from collections.abc import Sequence

from harness.core.bundle import Bundle, TensorType
from harness.core.calls import Call
from harness.core.errors import UsageError
from harness.core.mlir_types import Slot
from harness.importers import fitting
from harness.importers.signature import Module, Signature

_LISTED = 8


def fitted(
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

    overwritten = {arguments[position] for position in function.overwritten}
    updates = tuple(pair for pair in call.updates if pair[0] in arguments)
    absent = {new for given, new in call.updates if given in overwritten or given not in arguments}
    results = tuple(index for index in call.results if index not in absent)
    outputs = [reference.outputs[index] for index in results]
    _check(outputs, function.results, f"{where} returns", "outputs", variant)
    return Call(function.name, arguments, results, updates)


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
