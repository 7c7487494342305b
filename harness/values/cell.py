"""What is asked for: a case, a cell, and the settings under which cells are evaluated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from harness.values.graph import Part

REQUIREMENTS = ("executed", "hardware")


class Listing(StrEnum):
    """The lists in which a config of iree-test-suites can have a case."""

    SKIP_COMPILE = "skip_compile_tests"
    SKIP_RUN = "skip_run_tests"
    FAILS_TO_COMPILE = "expected_compile_failures"
    FAILS_TO_RUN = "expected_run_failures"


@dataclass(frozen=True)
class Given:
    """What comes with a case that is MLIR, and has no PyTorch program."""

    inputs: tuple[str, ...] = ()  # these three as their options spell them
    expected: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    against: str | None = None  # the backend that is the reference, if not the default one
    toolchain: str | None = None  # which parses it, and gives that reference
    config: str | None = None
    listings: tuple[Listing, ...] = ()
    tolerance_flags: tuple[str, ...] = ()

    @property
    def expected_failure(self) -> Listing | None:
        failures = (Listing.FAILS_TO_COMPILE, Listing.FAILS_TO_RUN)
        return next((listing for listing in failures if listing in self.listings), None)


@dataclass(frozen=True)
class Shipped:
    """MLIR from another exporter, which is compiled in place of a case's own program."""

    mlir: str  # paths are relative to the case file
    entry: str | None
    parameters: tuple[str, ...]
    variant: str


@dataclass(frozen=True)
class Case:
    """Names a function that returns a program and its inputs, or a saved program, unopened."""

    name: str
    id: str
    file: str
    function: str
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    overridden: tuple[str, ...] = ()  # the parameters that --set changed
    tags: tuple[str, ...] = ()
    about: str = ""
    also_on: tuple[str, ...] = ()  # backends that it wants beside the default ones
    part: Part | None = None  # a bisection's piece of the exported graph, in place of the whole
    given: Given | None = None
    shipped: Shipped | None = None

    @property
    def is_mlir(self) -> bool:
        """If so, it has no exported graph, and only one variant."""
        return bool(self.given or self.shipped)

    def with_params(self, values: Mapping[str, Any]) -> "Case":
        return replace(
            self,
            params={**self.params, **values},
            overridden=tuple(dict.fromkeys((*self.overridden, *values))),
        )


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
