"""Cases with no PyTorch program: an MLIR file, or a case of iree-test-suites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.cell import BuildTools, Case, Cell, Listing
from harness.core.errors import CellError, UsageError
from harness.core.status import Status
from harness.frontend.catalogue import in_catalogue
from harness.importers import bundles, onnx_models, onnx_ops, reading, torch_ops
from harness.importers.config import Config
from harness.importers.description import Description
from harness.importers.parameters import parse_archive, spell_archive
from harness.importers.tensor_spec import parse_spec
from harness.system.cache import key_of
from harness.system.files import relative_to_cwd

VARIANT = "as-is"
_DEFAULT_REFERENCE = "llvm-cpu"


@dataclass(frozen=True, kw_only=True)
class MlirCase(Case):
    fixed_variant: str | None = VARIANT
    inputs: tuple[str, ...] = ()  # these three are in command-line syntax
    expected: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    against: str | None = None  # the backend that is the reference, if not the default one
    toolchain: str | None = None  # parses the MLIR, and computes that reference

    def describe(self) -> Description:
        path = Path(self.file)
        return Description(
            path,
            self.function or None,
            tuple(parse_spec(text, path.parent) for text in self.inputs),
            expected=tuple(parse_spec(text, path.parent) for text in self.expected),
            parameters=tuple(parse_archive(text, path.parent) for text in self.parameters),
        )

    @property
    def mlir_file(self) -> Path:
        return self.describe().program

    @property
    def names_backend(self) -> bool:
        return self.against is not None

    def read_files(self, seed: int, tools: BuildTools) -> Path:
        """Builds the bundle without its reference. Raises UsageError for a bad file."""
        return bundles.build(self.describe(), self.toolchain, seed, tools)

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        with bundles.as_case_error():
            return reading.build(self.describe(), self.toolchain, cell.seed, tools)

    def bundle_key(self, cell: Cell) -> tuple[object, ...]:
        return self, cell.seed

    def fingerprint(self) -> str:
        try:
            return key_of(bundles.hashes_of([Path(self.file), *self.describe().files]))
        except UsageError as error:  # the build reports it
            return key_of(str(error))

    def arguments(self, cell: Cell) -> list[str]:
        case = self.with_paths(relative_to_cwd)
        options = [
            ("--function", self.function),
            *(("--input", text) for text in case.inputs),
            *(("--expected", text) for text in case.expected),
            *(("--parameters", text) for text in case.parameters),
        ]
        return self._words(Path(self.file), options, cell)

    def _words(
        self, path: Path, options: Sequence[tuple[str, str | None]], cell: Cell
    ) -> list[str]:
        selector = relative_to_cwd(path)
        words = [f"./{selector}" if in_catalogue(selector) or selector[0] == "-" else selector]
        words += [f"{o}={value}" for o, value in (*options, ("--against", self.against)) if value]
        return [*words, "--backend", cell.backend]

    def source_of(self, error: CellError) -> str | None:
        # A model has no lines: this one is of the MLIR that it was imported as.
        # Without a line the error may be in the case's description, which then names no file.
        if error.program_line and not onnx_models.is_model(self.mlir_file):
            return f"{relative_to_cwd(self.mlir_file)}:{error.program_line}"
        return error.source

    def reference_cell(self, cell: Cell) -> Cell:
        # The reference stays fixed during bisection, so it keeps only the input-conversion flags.
        flags = tuple(flag for flag in cell.flags if flag.startswith("--iree-input-"))
        backend = self.against or _DEFAULT_REFERENCE
        return Cell(self, cell.variant, backend, flags, (), self.toolchain, cell.seed)

    def with_paths(self, spell: Callable[[Path], str]) -> "MlirCase":
        def tensors(texts: Sequence[str]) -> tuple[str, ...]:
            return tuple(parse_spec(text, Path.cwd()).spelled(spell) for text in texts)

        archives = (parse_archive(text, Path.cwd()) for text in self.parameters)
        return replace(
            self,
            inputs=tensors(self.inputs),
            expected=tensors(self.expected),
            parameters=tuple(spell_archive(scope, spell(path)) for scope, path in archives),
        )


@dataclass(frozen=True, kw_only=True)
class SuiteCase(MlirCase):
    """A case of iree-test-suites. `file` is its manifest, which names the MLIR and the tensors."""

    config: str | None = None
    listings: tuple[Listing, ...] = ()
    tolerance_flags: tuple[str, ...] = ()

    def under(self, config: Config) -> "SuiteCase":
        listings = config.listings_of(Path(self.file).parent)
        failures = (Listing.FAILS_TO_COMPILE, Listing.FAILS_TO_RUN)
        return replace(
            self,
            config=str(config.path),
            listings=listings,
            tolerance_flags=config.tolerance_flags,
            expected_failure=next((each for each in failures if each in listings), None),
        )

    def describe(self) -> Description:
        path = Path(self.file)
        if path.name == torch_ops.MANIFEST:
            description = torch_ops.describe(path, has_other_backend=self.against is not None)
        else:
            description = onnx_ops.describe(path, self.tolerance_flags)
        if Listing.SKIP_RUN in self.listings:
            return replace(description, why_not_execute=f"the config has it in {Listing.SKIP_RUN}")
        return description

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        if Listing.SKIP_COMPILE in self.listings:
            raise CellError(Status.UNSUPPORTED, f"the config has it in {Listing.SKIP_COMPILE}")
        return super().build(cell, tools)

    def arguments(self, cell: Cell) -> list[str]:
        # The config would restore the flags that --each-flag leaves out of this cell.
        config = relative_to_cwd(self.config) if self.config and not cell.flag_trial else None
        return self._words(Path(self.file).parent, [("--config", config)], cell)

    def for_worker(self) -> MlirCase:
        return MlirCase(
            self.name,
            self.id,
            str(self.describe().program),
            params=self.params,
            expected_failure=self.expected_failure,
            against=self.against,
            toolchain=self.toolchain,
        )
