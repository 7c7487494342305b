"""Reads the list of known faults. docs/faults.md describes its format."""

import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from harness.backends.registry import parse_backend
from harness.core.errors import UsageError, suggestion
from harness.core.export_options import EXPORT_OPTIONS
from harness.core.result import KnownFault
from harness.core.status import Status
from harness.core.variant import variant_named
from harness.system.files import read_toml, shipped

VARIABLE = "NUMERICS_KNOWN_FAULTS"
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Positive = Annotated[float, msgspec.Meta(gt=0)]
_AtLeastOne = msgspec.Meta(min_length=1)
_RELEASE = r"\d+\.\d+\.\d+(rc\d+)?"


class Pattern(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An operation that a program must have. The other fields all describe one of its operands."""

    name: str  # globs, separated by |
    text: str | None = None  # a regular expression for the whole operation
    operand: _Count | Literal["result"] | None = None  # any, if not given
    constant: str | None = None  # a regular expression for its value
    element: str | None = None  # globs, separated by |
    rank: _Count | None = None
    axis: int = -1  # for the three below
    at_least: _Count | None = None
    at_most: _Count | None = None
    dynamic: bool | None = None


class Values(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A value that one of the inputs must hold."""

    element: str = "*"
    at_least: float = -math.inf
    at_most: float = math.inf


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: str
    title: str
    about: str = ""
    workaround: str | None = None
    upstream: str | None = None
    hunted: bool = False  # a hunt met it before anyone wrote a case for it
    first: Annotated[str, msgspec.Meta(pattern=rf"^(<=)?{_RELEASE}$")] | None = None
    last: Annotated[str, msgspec.Meta(pattern=rf"^(>=)?{_RELEASE}$")] | None = None

    # How to show it.
    case: str  # FILE.py::FUNCTION or FILE.mlir
    params: dict[str, Any] = {}
    backends: Annotated[tuple[str, ...], _AtLeastOne]
    variant: str = "as-is"
    flags: tuple[str, ...] = ()
    export_options: tuple[str, ...] = ()
    timeout: _Positive | None = None
    slow: bool = False  # the tests leave it out

    # How to recognise it. A list holds alternatives, but a program needs all of `operations`.
    status: Annotated[tuple[Status, ...], _AtLeastOne]
    signature: tuple[str, ...] = ()  # parts of one
    cause_kind: tuple[str, ...] = ()
    blames: str | None = None  # globs for the result's `operation`
    error_below: _Positive = math.inf
    ratio_below: _Positive = math.inf
    needs_flags: bool = True
    operations: Annotated[tuple[str | Pattern, ...], _AtLeastOne]
    anywhere: bool = False  # else a diagnostic must point at the line of the first of them
    some_input: Values | None = None
    weak: bool = False  # it fits too many programs to be named beside a fault that is not weak
    in_log: str | None = None  # a regular expression that stands in for `operations` in a log

    @property
    def patterns(self) -> list[Pattern]:
        return [Pattern(each) if isinstance(each, str) else each for each in self.operations]

    @property
    def hint(self) -> KnownFault:
        return KnownFault(self.name, self.title, self.workaround, self.upstream)


_LISTS = {f.name for f in msgspec.structs.fields(Fault) if "tuple[" in str(f.type)}


def known_faults() -> tuple[Fault, ...]:
    """Returns the shipped faults, or those in the file or directory that the variable names."""
    named = os.environ.get(VARIABLE)
    return _read(Path(named).expanduser().absolute() if named else shipped("cases") / "faults")


@cache
def _read(place: Path) -> tuple[Fault, ...]:
    if not place.exists():
        raise UsageError(f"there is no {place}. Set {VARIABLE} to a TOML file or a directory.")
    faults: dict[str, Fault] = {}
    for path in sorted(place.glob("*.[tT][oO][mM][lL]")) if place.is_dir() else [place]:
        tables = read_toml(path, "list of known faults")
        if tables.pop("format", 1) != 1:
            raise UsageError(f"{path} is not in format 1. Upgrade numerics to read it.")
        for name, table in tables.items():
            try:
                if name in faults:
                    raise ValueError("another file has a fault of that name")
                faults[name] = _fault(name, table, path.parent)
            except (ValueError, re.error, UsageError) as error:
                problem = str(error).replace("`$.", "`").rstrip(".")
                raise UsageError(f"{path}: [{name}]: {problem}. See docs/faults.md.") from None
    return tuple(faults.values())


def _fault(name: str, table: Any, directory: Path) -> Fault:
    if not isinstance(table, dict) or not re.fullmatch(r"[a-z][a-z\d_]*", name):
        raise ValueError("a fault is a table, named with small letters, digits and underscores")
    for key in table.keys() - set(Fault.__struct_fields__):
        near = suggestion(key, Fault.__struct_fields__).rstrip("?")
        raise ValueError(f"unknown key `{key}`.{near}")
    listed = {key: [table[key]] for key in _LISTS & table.keys() if type(table[key]) is not list}
    fault = msgspec.convert(table | listed | {"name": name}, Fault)
    file, _, function = fault.case.partition("::")
    if not (directory / file).is_file() or (file.lower().endswith(".py") and not function):
        raise ValueError("`case` must be FILE.py::FUNCTION or FILE.mlir, with the file beside it")
    if not all(fault.signature) or not (fault.signature or fault.cause_kind):
        raise ValueError("give its `signature` or `cause_kind`")
    options = {f"--{name}={v}" for name, (values, _) in EXPORT_OPTIONS.items() for v in values}
    if not options.issuperset(fault.export_options):
        raise ValueError(f"`export_options` can hold {', '.join(sorted(options))}")
    for backend in fault.backends:
        parse_backend(backend)
    for expression in [fault.in_log, *(x for p in fault.patterns for x in (p.text, p.constant))]:
        re.compile(expression or "")
    variant = variant_named(fault.variant).name
    return msgspec.structs.replace(fault, case=str(directory / fault.case), variant=variant)
