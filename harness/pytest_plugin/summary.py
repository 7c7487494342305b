"""Writes a pytest session's cells as a run, and ends the session with their table."""

import json
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

from harness.core.result import Result
from harness.core.stored_results import result_from_json
from harness.dashboard.site import publish
from harness.pytest_plugin.cells import Cells, as_pytest_usage_error
from harness.reporting.report import WIDTH, terminal_report
from harness.runs import runner, store
from harness.system import host
from harness.system.files import relative_to_cwd

_KEPT_RUNS = 5


class Summary:
    def __init__(self, config: pytest.Config, cells: Cells) -> None:
        self._request = cells.session.request
        self._templates = [(cell.variant, cell.backend) for cell in cells.templates]
        about: dict[str, Any] = {
            "command": host.quote(["pytest", *config.invocation_params.args]),
            "record_command": cells.record_command,
            "require": self._request.require,
            "backends": {},
        }
        with as_pytest_usage_error():
            self._writer = store.RunWriter(self._directory(config), about)
        self._run: store.Run | None = None

    def _directory(self, config: pytest.Config) -> Path:
        if self._request.out or self._request.default_out:
            return runner.out_directory(self._request)
        # Default to pytest's cache, where `numerics show` and `golden update` also look.
        home = config.rootpath / store.PYTEST_RUNS
        if hasattr(config, "cache"):
            config.cache.mkdir("numerics")  # which also keeps the cache out of git
        for old in sorted(home.glob("*"))[:-_KEPT_RUNS]:
            shutil.rmtree(old, ignore_errors=True)
        return store.unused_directory(home / datetime.now().strftime("%Y%m%d-%H%M%S"))

    def add(self, results: str) -> None:
        for result, files, machine in json.loads(results):
            backends = self._writer.record["backends"] | machine["backends"]
            self._writer.note({**machine, "backends": backends})
            self._writer.add(result_from_json(result), files)

    def finish(self, *, complete: bool) -> None:
        """Sorts the results, since xdist workers finish in any order, and writes the reports."""

        def position(result: Result) -> tuple[str, str, int]:
            cell = (result.variant, result.backend)
            column = self._templates.index(cell) if cell in self._templates else -1
            return result.case_id, result.label, column

        results = sorted(self._writer.results, key=position)
        self._writer.note({"cells": len(results) if complete else None})
        self._run = self._writer.finish(results, complete=complete)
        publish(self._run)

    def show(self, terminal: pytest.TerminalReporter) -> None:
        if self._run:
            terminal.section("numerics")
            for line in terminal_report(self._run, WIDTH, in_pytest=True):
                terminal.line(line.plain)
            terminal.line(f"Results: {relative_to_cwd(self._run.directory)}")
