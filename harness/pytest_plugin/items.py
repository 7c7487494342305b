"""Collects one pytest item for each cell of a case."""

import inspect
import itertools
import re
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.core.cell import Case, Cell, as_literal
from harness.core.errors import UsageError
from harness.frontend.catalogue import read_catalogue_file
from harness.frontend.declared import declared
from harness.frontend.sweep import is_plain
from harness.importers.cases import MlirCase
from harness.importers.discovery import FILE_SUFFIXES, MANIFESTS
from harness.pytest_plugin.cells import Cells
from harness.runs.planning import cells_of
from harness.runs.selection import case_in_file, mlir_cases, with_export_options
from harness.system.files import shipped

_PROPERTIES = (
    "status",
    "executed_on",
    "kernel_ran",
    "error_ratio",
    "max_abs_error",
    "allowance",
    "unchecked_elements",
)


class CellItem(pytest.Item):
    def __init__(
        self, *, cell: Cell, peers: list[Cell], cells: Cells, line: int, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._cell, self._peers, self._cells, self._line = cell, peers, cells, line

    def runtest(self) -> None:
        session = self._cells.session_for(self)
        result = session.report(self._cell, self._peers)
        values = ((name, getattr(result, name)) for name in _PROPERTIES)
        self.user_properties += [(name, str(value)) for name, value in values if value is not None]
        try:
            session.conclude(result)
        except unittest.SkipTest as skip:
            raise pytest.skip.Exception(str(skip), _use_item_location=True) from None

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, AssertionError | UsageError):
            return super().repr_failure(excinfo, "value")
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line, self.name


def _items(parent: pytest.Collector, case: Case, line: int, cells: Cells) -> Iterator[CellItem]:
    for tag in case.tags:
        parent.config.addinivalue_line("markers", f"{tag}: cases with this tag")
    cases = with_export_options([case], cells.session.request)
    peers = cells.of_mlir(case) if isinstance(case, MlirCase) else cells_of(cases, cells.templates)
    for cell in peers:
        swept = "".join(f"-{as_literal(case.params[key])}" for key in case.overridden)
        swept += "".join("-" + re.sub("--(.*=)?", "", word) for word in cell.case.options)
        name = f"{case.name}[{cell.backend}-{cell.variant}{swept}]"
        # Pass the id explicitly, so that it is parsed as when --lf reads it back.
        nodeid = f"{parent.nodeid}::{name}"
        item = CellItem.from_parent(
            parent, name=name, nodeid=nodeid, cell=cell, peers=peers, cells=cells, line=line
        )
        for tag in case.tags:
            item.add_marker(tag)
        yield item


def items_of_function(
    module: pytest.Module, name: str, function: Any, cells: Cells
) -> list[CellItem]:
    known = declared(function, module.obj.__name__)
    if known is None:
        return []
    line = inspect.unwrap(function).__code__.co_firstlineno - 1
    marks = getattr(function, "pytestmark", ())
    sweeps = [_sweep(*mark.args, **mark.kwargs) for mark in marks if mark.name == "parametrize"]
    items = []
    for combination in itertools.product(*sweeps):
        values = {key: value for own, _ in combination for key, value in own.items()}
        if not (values.keys() <= set(known.parameters) and is_plain([*values.values()])):
            raise module.CollectError(
                f"{name}: parametrize can give a case's own parameters numbers, strings and tuples."
            )
        case = case_in_file(module.path, name, known).with_params(values)
        for item in _items(module, case, line, cells):
            for mark in [*marks, *(mark for _, own in combination for mark in own)]:
                item.add_marker(getattr(pytest.mark, mark.name)(*mark.args, **mark.kwargs))
            items.append(item)
    return items


def _sweep(argnames: Any, argvalues: Any, **_: Any) -> list[tuple[dict[str, Any], Any]]:
    """Returns the values and the marks of each entry of one pytest.mark.parametrize."""
    is_text = isinstance(argnames, str)
    words = argnames.split(",") if is_text else argnames
    names = [word.strip() for word in words if word.strip()]
    entries = [
        entry
        if isinstance(entry, type(pytest.param()))
        else pytest.param(*([entry] if is_text and len(names) == 1 else entry))
        for entry in argvalues
    ]
    return [(dict(zip(names, entry.values, strict=True)), entry.marks) for entry in entries]


def is_mlir_file(path: Path, session: pytest.Session) -> bool:
    is_program = path.suffix.lower() in FILE_SUFFIXES
    return path.name in MANIFESTS or (is_program and session.isinitpath(path))


class _CaseFile(pytest.File):
    def __init__(self, *, cells: Cells, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._cells = cells


class MlirFile(_CaseFile):
    """An MLIR file, or the file that describes a case of iree-test-suites."""

    def collect(self) -> Iterator[CellItem]:
        try:
            (case,) = mlir_cases([str(self.path)], self._cells.session.request)
            yield from _items(self, case, 0, self._cells)
        except UsageError as error:
            raise self.CollectError(f"numerics: {error}") from None


def is_catalogue_file(path: Path) -> bool:
    """Returns whether this is a file of our catalogue, and not of another project's cases/."""
    original = shipped("cases") / path.name
    return original.is_file() and original.read_bytes() == path.read_bytes()


class CatalogueFile(_CaseFile):
    def collect(self) -> Iterator[CellItem]:
        lines = self.path.read_text("utf-8").split("\n")
        for case in read_catalogue_file(shipped("cases") / self.path.name):
            line = next((n for n, text in enumerate(lines) if text == f"[{case.name}]"), 0)
            yield from _items(self, case, line, self._cells)
