"""What is to be evaluated: a case, a cell, and the settings that all cells share."""

import json
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from harness.core.errors import CellError

REQUIREMENTS = ("executed", "hardware")
MAX_CASES = 10_000


class Listing(StrEnum):
    """The lists in which a config of iree-test-suites can have a case."""

    SKIP_COMPILE = "skip_compile_tests"
    SKIP_RUN = "skip_run_tests"
    FAILS_TO_COMPILE = "expected_compile_failures"
    FAILS_TO_RUN = "expected_run_failures"


class BuildTools(Protocol):
    """What a case builds its bundle with. Both methods return a directory in the cache."""

    scratch: Path

    def run_job(self, job: Mapping[str, Any], least_seconds: float = 0) -> Path:
        """Has the PyTorch worker do a job, unless its result is cached."""

    def cached(self, key: str, write: Callable[[Path], None]) -> Path:
        """Calls `write`, unless an entry with that key exists."""


@dataclass(frozen=True)
class Case:
    """A program and its inputs. Each kind is a subclass, which builds its own bundle."""

    has_graph: ClassVar[bool] = False  # the harness exports it, so it can be cut up or widened

    name: str
    id: str
    file: str
    function: str = ""
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    _: KW_ONLY
    overridden: tuple[str, ...] = ()  # the parameters that --set changed
    tags: tuple[str, ...] = ()
    about: str = ""
    also_on: tuple[str, ...] = ()  # backends that it wants beside the default ones
    fixed_variant: str | None = None  # MLIR is compiled as it is written
    expected_failure: Listing | None = None

    def build(self, cell: "Cell", tools: BuildTools) -> Path:
        """The directory of the cell's bundle. Raises CellError if it cannot be built."""
        raise NotImplementedError

    def bundle_key(self, cell: "Cell") -> tuple[object, ...]:
        """Equal for cells that share a bundle."""
        return self.file, self.function, canonical(self.params), cell.variant, cell.seed

    def fingerprint(self) -> str | None:
        """A hash of the files that define it."""
        return None

    def arguments(self, cell: "Cell") -> list[str]:
        """The command-line words that select it on the cell's backend, in the cell's variant."""
        raise NotImplementedError

    def source_of(self, error: CellError) -> str | None:
        """The file and line of the user's that a failure points to."""
        return error.source

    def reference_cell(self, cell: "Cell") -> "Cell | None":
        """The cell whose outputs are the reference, for a bundle that has none."""
        return None

    def for_worker(self) -> "Case":
        """A copy with which a machine that has only the bundle can report a result."""
        return self

    def with_params(self, values: Mapping[str, Any]) -> Self:
        overridden = tuple(dict.fromkeys((*self.overridden, *values)))
        return replace(self, params={**self.params, **values}, overridden=overridden)


NO_CASE = Case("", "", "")  # for a cell that only stands for a backend and its flags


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
        return f"{self.case.name}[{self.backend}-{self.variant}]"

    @property
    def label(self) -> str:
        """The name, with whatever else tells it from the other cells of a run."""
        details = [f"{name}={as_literal(self.case.params[name])}" for name in self.case.overridden]
        others = {"seed": self.seed, "IREE": self.toolchain, "flags:": self.flag_trial}
        details += [f"{name} {value}" for name, value in others.items() if value]
        return self.name + f" ({', '.join(details)})" * bool(details)

    @property
    def bundle_key(self) -> tuple[object, ...]:
        return self.case.bundle_key(self)


@dataclass(frozen=True)
class Settings:
    timeout: float = 240.0  # seconds, for each step of a cell
    budget: float = 2.0  # GFLOP that a software driver or an emulator is given for one cell
    devices: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()  # the words before iree-run-module
    launcher_emulates: bool = False
    compile_only: bool = False
    threads: int = 1  # for each child process


def canonical(params: Mapping[str, Any]) -> str:
    """One spelling for equal parameters, whether they came from Python, TOML or JSON."""
    return json.dumps(params, sort_keys=True, ensure_ascii=False)


def as_literal(value: Any, *, nested: bool = False) -> str:
    """A parameter's value as --set reads it."""
    if isinstance(value, list | tuple):
        items = ",".join(as_literal(item, nested=True) for item in value)
        return f"({items},)" if len(value) == 1 else f"({items})"
    is_word = isinstance(value, str) and value.isidentifier() and not nested
    return value if is_word and value.lower() not in ("true", "false", "none") else repr(value)
