"""A case whose MLIR comes from the user's own exporter, with PyTorch as its reference."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.core.bundle import Bundle
from harness.core.cell import BuildTools, Cell
from harness.core.errors import CellError, UsageError
from harness.core.status import Status
from harness.frontend.cases import PythonCase, job_for
from harness.importers import bundles, pairing
from harness.importers.parameters import copy_archives, parse_archive, spell_archive
from harness.importers.signature import read_module
from harness.iree.toolchain import find_toolchain
from harness.system.files import relative_to_cwd

_STATE_UNSEEN = "; globals are not read back, and are judged only by what later calls return"


@dataclass(frozen=True, kw_only=True)
class PairedCase(PythonCase):
    has_graph = False

    mlir: str  # paths are relative to the case file
    entry: tuple[str, ...]  # a function for each of the program's, or at most one for all
    parameters: tuple[str, ...]

    @property
    def program(self) -> Path:
        return Path(self.file).parent / Path(self.mlir).expanduser()

    @property
    def mlir_file(self) -> Path:
        return self.program

    @property
    def archives(self) -> list[tuple[str, Path]]:
        return [parse_archive(text, Path(self.file).parent) for text in self.parameters]

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        return self._paired(cell, tools, Bundle.open(tools.run_job(job_for("reference", cell))))

    def rebuild(self, cell: Cell, tools: BuildTools, codes: str) -> Path:
        return self._paired(cell, tools, Bundle.open(super().rebuild(cell, tools, codes)))

    def _paired(self, cell: Cell, tools: BuildTools, reference: Bundle) -> Path:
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
    if missing := [scope for scope in module.scopes if scope not in dict(archives)]:
        wanted = spell_archive(missing[0], "FILE.irpa")
        shown = relative_to_cwd(program)
        raise UsageError(f"{shown} reads parameters. Give the case parameters='{wanted}'.")
    paired = pairing.paired(reference, module, case.entry, program, cell.variant)
    Bundle.write(
        directory,
        mlir,
        paired.inputs,
        paired.outputs,
        reference.facts,
        reference.bound,
        entry=paired.calls[0].function,
        calls=paired.calls,
        reference=reference.reference + _STATE_UNSEEN * paired.hides_state,
        module=module.name,
        parameters=copy_archives(archives, directory, find_toolchain(cell.toolchain)),
        output_kind=reference.output_kind,
    )
