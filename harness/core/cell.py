"""Case, Cell, and the Settings that all cells share."""

import json
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from harness.core.errors import CellError
from harness.core.export_options import BACKWARD, with_choice

REQUIREMENTS = ("executed", "hardware")
MAX_CASES = 10_000


class Listing(StrEnum):
    """The skip and expected-failure lists of an iree-test-suites config."""

    SKIP_COMPILE = "skip_compile_tests"
    SKIP_RUN = "skip_run_tests"
    FAILS_TO_COMPILE = "expected_compile_failures"
    FAILS_TO_RUN = "expected_run_failures"


class BuildTools(Protocol):
    """Services for building a bundle. Both methods return a directory in the cache."""

    scratch: Path
    compile_only: bool  # nothing will be judged

    def run_job(self, job: Mapping[str, Any], least_seconds: float = 0) -> Path:
        """Runs a job in the PyTorch worker, unless its result is cached."""

    def cached(self, key: str, write: Callable[[Path], None]) -> Path:
        """Calls `write`, unless an entry with that key exists."""


@dataclass(frozen=True)
class Case:
    """A program and its inputs. Each kind is a subclass, which builds its own bundle."""

    has_graph: ClassVar[bool] = False  # exported by the harness, so it can be split or upcast

    name: str
    id: str
    file: str
    function: str = ""
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    _: KW_ONLY
    overridden: tuple[str, ...] = ()  # the parameters that --set changed
    backward: bool = False  # stands for the program of its gradients
    export_options: tuple[str, ...] = ()  # those that were given, as --weights=parameters
    tags: tuple[str, ...] = ()
    about: str = ""
    story: tuple[str, ...] = ()  # of the bug report that the case was written for
    also_on: tuple[str, ...] = ()  # backends to run on in addition to the defaults
    fixed_variant: str | None = None  # MLIR is compiled as it is written
    expected_failure: Listing | None = None
    time_limit: float | None = None  # takes the place of the default, for a case that never ends

    @property
    def mlir_file(self) -> Path | None:
        """The user's own MLIR, if that is what gets compiled."""
        return None

    @property
    def options(self) -> tuple[str, ...]:
        """The words that select this form of the case, which a result has as `export_options`."""
        return (BACKWARD,) * self.backward + self.export_options

    @property
    def names_backend(self) -> bool:
        """Whether the user chose the backend of `reference_cell`."""
        return False

    def build(self, cell: "Cell", tools: BuildTools) -> Path:
        """Builds the cell's bundle and returns its directory. Raises CellError on failure."""
        raise NotImplementedError

    def rebuild(self, cell: "Cell", tools: BuildTools, codes: str) -> Path | None:
        """Returns a bundle whose reference takes these `codes`, or None if that is the MLIR's."""
        return None

    def bundle_key(self, cell: "Cell") -> tuple[object, ...]:
        """Returns a key that is equal for cells that share a bundle."""
        program = self.file, self.function, canonical(self.params), self.options
        return *program, cell.variant, cell.seed

    def fingerprint(self) -> str | None:
        """Returns a hash of the files that define the case."""
        return None

    def arguments(self, cell: "Cell") -> list[str]:
        """Returns the command-line arguments that select this case, backend and variant."""
        raise NotImplementedError

    def source_of(self, error: CellError) -> str | None:
        """Returns the file and line in the user's code that a failure points to."""
        return error.source

    def reference_cell(self, cell: "Cell") -> "Cell | None":
        """Returns the cell whose outputs serve as the reference when the bundle has none."""
        return None

    def for_worker(self) -> "Case":
        """Returns a copy for a worker that has the bundle but not the case's source files."""
        return self

    def with_export_option(self, name: str, value: str) -> Self:
        return replace(self, export_options=with_choice(self.export_options, name, value))

    def with_params(self, values: Mapping[str, Any]) -> Self:
        overridden = tuple(dict.fromkeys((*self.overridden, *values)))
        return replace(self, params={**self.params, **values}, overridden=overridden)


NO_CASE = Case("", "", "")  # placeholder for a cell that only carries a backend and its flags


@dataclass(frozen=True)
class Cell:
    case: Case
    variant: str
    backend: str
    flags: tuple[str, ...] = ()
    runtime_flags: tuple[str, ...] = ()
    toolchain: str | None = None  # a release or a directory; None is the installed one
    seed: int = 0
    flag_trial: str | None = None  # with --each-flag: none, all, only FLAG or without FLAG

    @property
    def name(self) -> str:
        program = self.case.name + "(backward)" * self.case.backward
        return f"{program}[{self.backend}-{self.variant}]"

    @property
    def label(self) -> str:
        """The name, plus the details that distinguish it from other cells in the run."""
        details = [f"{name}={as_literal(self.case.params[name])}" for name in self.case.overridden]
        details += self.case.export_options
        others = {"seed": self.seed, "IREE": self.toolchain, "flags:": self.flag_trial}
        details += [f"{name} {value}" for name, value in others.items() if value]
        return self.name + f" ({', '.join(details)})" * bool(details)

    @property
    def bundle_key(self) -> tuple[object, ...]:
        return self.case.bundle_key(self)


SOFTWARE_BUDGET = 2.0  # the default on a software driver, in GFLOP


@dataclass(frozen=True)
class Settings:
    timeout: float = 240.0  # seconds, for each step of a cell
    budget: float | None = None  # GFLOP for a cell that is not on hardware, if the user gave it
    devices: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()  # command prefix for iree-run-module
    launcher_emulates: bool = False
    compile_only: bool = False
    threads: int = 1  # for each child process

    def for_case(self, case: Case) -> Self:
        is_default = self.timeout == Settings.timeout
        return replace(self, timeout=case.time_limit) if case.time_limit and is_default else self


def canonical(params: Mapping[str, Any]) -> str:
    """Serialises parameters identically, whether they came from Python, TOML or JSON."""
    return json.dumps(params, sort_keys=True, ensure_ascii=False)


def as_literal(value: Any, *, nested: bool = False) -> str:
    """Formats a parameter's value in the syntax of --set."""
    if isinstance(value, list | tuple):
        items = ",".join(as_literal(item, nested=True) for item in value)
        return f"({items},)" if len(value) == 1 else f"({items})"
    is_word = isinstance(value, str) and value.isidentifier() and not nested
    return value if is_word and value.lower() not in ("true", "false", "none") else repr(value)
