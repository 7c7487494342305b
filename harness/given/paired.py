"""Puts the MLIR that a team ships into the bundle of the PyTorch program that it came from."""

from collections.abc import Sequence
from pathlib import Path

from harness.given import fitting
from harness.given.parameters import copy_archives, parse_archive, spell_archive
from harness.given.signature import Slot, read_module
from harness.iree.toolchain import find_toolchain
from harness.system.cache import Cache
from harness.system.files import relative_to_here
from harness.values.bundle import Bundle, TensorType
from harness.values.cell import Case
from harness.values.errors import UsageError

_LISTED = 8


def files_of(case: Case) -> tuple[Path, list[tuple[str, Path]]]:
    """The MLIR, and each archive with its scope."""
    assert case.shipped
    home = Path(case.file).parent
    archives = [parse_archive(text, home) for text in case.shipped.parameters]
    return home / Path(case.shipped.mlir).expanduser(), archives


def write(
    case: Case, reference: Bundle, release: str | None, cache: Cache, directory: Path
) -> None:
    assert case.shipped
    program, archives = files_of(case)
    mlir, module = read_module(program, release, cache)
    signature = module.entry(case.shipped.entry, program)
    where = f"@{signature.name} of {relative_to_here(program)}"
    if missing := [scope for scope in module.scopes if scope not in dict(archives)]:
        wanted = spell_archive(missing[0], "FILE.irpa")
        raise UsageError(f"{where} reads parameters. Give the case parameters='{wanted}'.")
    steps, inputs = reference.steps, reference.inputs
    outputs = reference.outputs[: len(reference.outputs) // steps.count]
    _check(inputs, signature.arguments, f"{where} takes", "inputs", case.shipped.variant)
    _check(outputs, signature.results, f"{where} returns", "outputs", case.shipped.variant)
    Bundle.write(
        directory,
        mlir,
        [tensor.load(reference.input_path(index)) for index, tensor in enumerate(inputs)],
        [reference.expected(index) for index in range(len(reference.outputs))],
        reference.facts,
        reference.bound,
        [
            {n: inputs[n].load(reference.input_path(n, step)) for n in steps.own_inputs}
            for step in range(1, steps.count)
        ],
        entry=signature.name,
        parameters=copy_archives(archives, directory, find_toolchain(release)),
        steps=steps,
        output_kind=reference.output_kind,
    )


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
