"""A case whose MLIR comes from the user's own exporter, with PyTorch as its reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.core.bundle import Bundle, TensorType
from harness.core.cell import BuildTools, Cell
from harness.core.errors import CellError, UsageError
from harness.core.mlir_types import Slot
from harness.core.status import Status
from harness.frontend.cases import PythonCase, job_for
from harness.importers import bundles, fitting
from harness.importers.parameters import copy_archives, parse_archive, spell_archive
from harness.importers.signature import read_module
from harness.iree.toolchain import find_toolchain
from harness.system.files import relative_to_cwd

_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class PairedCase(PythonCase):
    has_graph = False

    mlir: str  # paths are relative to the case file
    entry: str | None
    parameters: tuple[str, ...]

    @property
    def program(self) -> Path:
        return Path(self.file).parent / Path(self.mlir).expanduser()

    @property
    def archives(self) -> list[tuple[str, Path]]:
        return [parse_archive(text, Path(self.file).parent) for text in self.parameters]

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        reference = Bundle.open(tools.run_job(job_for("reference", cell)))
        with bundles.as_case_error():
            files = [self.program, *(path for _, path in self.archives)]
            details = self.mlir, self.entry, self.parameters, repr(reference)
            key = bundles.key_for(files, cell.toolchain, *details)
            return tools.cached(key, partial(_write, self, cell, reference, tools.scratch))

    def bundle_key(self, cell: Cell) -> tuple[object, ...]:
        """Includes the toolchain, since the release that compiles the MLIR also parses it."""
        return *super().bundle_key(cell), cell.toolchain

    def source_of(self, error: CellError) -> str | None:
        if error.program_line:
            return f"{relative_to_cwd(self.program)}:{error.program_line}"
        return super().source_of(error) if error.status is Status.CASE_ERROR else error.source


def _write(case: PairedCase, cell: Cell, reference: Bundle, scratch: Path, directory: Path) -> None:
    program, archives = case.program, case.archives
    mlir, module = read_module(program, cell.toolchain, scratch)
    signature = module.entry(case.entry, program)
    where = f"@{signature.name} of {relative_to_cwd(program)}"
    if missing := [scope for scope in module.scopes if scope not in dict(archives)]:
        wanted = spell_archive(missing[0], "FILE.irpa")
        raise UsageError(f"{where} reads parameters. Give the case parameters='{wanted}'.")
    steps, inputs = reference.steps, reference.inputs
    outputs = reference.outputs[: len(reference.outputs) // steps.count]
    _check(inputs, signature.arguments, f"{where} takes", "inputs", cell.variant)
    _check(outputs, signature.results, f"{where} returns", "outputs", cell.variant)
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
        parameters=copy_archives(archives, directory, find_toolchain(cell.toolchain)),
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
