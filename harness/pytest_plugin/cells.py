"""Turns a cell's result into a test's outcome."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from harness.baselines.changes import Standing, unmet_requirement
from harness.baselines.file import effective_baseline
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.importers.cases import MlirCase, SuiteCase
from harness.pytest_plugin.session import RunningTest, Session
from harness.runs import file_cells, planning, record, store
from harness.runs.request import make_request
from harness.runs.selection import id_in_file
from harness.system import host
from harness.system.files import relative_to_cwd


class DriftWarning(UserWarning):
    """A cell passes, but with more error than its baseline records."""


@contextlib.contextmanager
def as_pytest_usage_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"numerics: {error}") from None


class Cells:
    def __init__(self, config: pytest.Config, options: Mapping[str, Any]) -> None:
        self._config = config
        here = config.invocation_params.dir
        # Tests change the working directory.
        paths = {name: str(here / options[name]) for name in ("out", "baseline") if options[name]}
        with as_pytest_usage_error():
            request = make_request({**options, **paths}, config.rootpath)
            self.session = Session(request, effective_baseline(request.baseline, request.root))
        config.add_cleanup(self.session.close)

    @property
    def templates(self) -> list[Cell]:
        with as_pytest_usage_error():
            return self.session.templates

    def of_mlir(self, case: MlirCase) -> list[Cell]:
        session = self.session
        cells = planning.cells_of_mlir([case], session.request, session.evaluator)
        if not isinstance(case, SuiteCase):
            file_cells.check_files(cells, session.evaluator)
        return cells

    def check_request(self) -> None:
        with as_pytest_usage_error():
            if self.templates and self.session.request.out:
                store.require_empty_directory(Path(self.session.request.out))

    def session_for(self, item: pytest.Item | None) -> Session:
        if item:
            name = item.nodeid.partition("::")[2]
            command = host.quote(["pytest", f"{relative_to_cwd(item.path)}::{name}"])
            self.session.test = RunningTest(item.name, id_in_file(item.path, name), command)
            self.session.conclude = partial(self._conclude, item)
        return self.session

    def _conclude(self, item: pytest.Item, result: Result) -> None:
        __tracebackhide__ = True
        unmet = unmet_requirement(result, self.session.request.require)
        if result.baseline == Standing.KNOWN and not unmet:
            pytest.xfail(f"known {result.status}: {result.baseline_note or result.cause}")
        if result.baseline == Standing.DRIFT:
            item.warn(DriftWarning(f"{result.cell_name} has drifted: {result.baseline_note}"))
        if result.baseline == Standing.MENDED and not unmet:
            note = f"mended ({result.baseline_note}). To record: {self.record_command}"
            if result.status is Status.PASS:
                item.add_marker(pytest.mark.xfail(reason=note, raises=()))
            elif self._xfail_is_strict():
                pytest.fail(f"[XPASS(strict)] {note}", pytrace=False)
            else:
                pytest.skip(f"{result.status}, not executed: {result.cause}. It is {note}")
        self.session.raise_unless_passed(result)

    @property
    def record_command(self) -> str:
        named = self._config.getoption("--numerics-baseline")
        out = self._config.getoption("--numerics-out")
        words = [*([out] if out else []), *(["--baseline", named] if named else [])]
        return host.quote(["numerics", "golden", "update", *words])

    def _xfail_is_strict(self) -> bool:
        strict = self._config.getini("xfail_strict")
        return bool(self._config.getini("strict") if strict is None else strict)

    def attach_results(self, report: pytest.TestReport) -> None:
        """Attaches the test's results to its report as JSON, so that xdist forwards them."""
        results = []
        for cell, reported in self.session.reported:
            machine = record.describe_machine([cell], self.session.evaluator)
            results.append((reported.result.to_json(), reported.files, machine))
        self.session.reported.clear()
        if results:
            vars(report)["numerics"] = json.dumps(results)
