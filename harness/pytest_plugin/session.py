"""Evaluates the cells of one test session."""

import contextlib
import os
import unittest
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from harness.baselines.changes import unmet_requirement
from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.result import NO_KERNEL, Result
from harness.core.status import Status
from harness.reporting.cell_view import figure_rows
from harness.reporting.findings import detail_lines, other_reference
from harness.runs import planning
from harness.runs.reporter import Reported, Reporter
from harness.runs.request import Request


@dataclass(frozen=True)
class RunningTest:
    name: str
    case_id: str
    command: str


class Session(contextlib.ExitStack):
    def __init__(self, request: Request, baseline: Baseline) -> None:
        super().__init__()
        self.request = request
        self.baseline = baseline
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
        self.evaluator = self.enter_context(planning.open_evaluator(request, concurrent=workers))
        self.reported: list[tuple[Cell, Reported]] = []  # the running test's results
        self.test = RunningTest("assert_matches", "assert_matches", "")
        self.conclude: Callable[[Result], None] = self._conclude_without_pytest

    @cached_property
    def templates(self) -> list[Cell]:
        return planning.cell_templates(self.request, self.evaluator)

    def report(self, cell: Cell, peers: list[Cell], *, command: str | None = None) -> Result:
        reported = Reporter(self.evaluator, peers, self.baseline).report(cell)
        if command is not None:
            reported = replace(reported, result=replace(reported.result, reproduce=command))
        self.reported.append((cell, reported))
        return reported.result

    def _conclude_without_pytest(self, result: Result) -> None:
        self.raise_unless_passed(result)
        if result.kernel_ran is False:  # there is no table to say so
            warnings.warn(f"{result.cell_name}: {NO_KERNEL}", stacklevel=4)

    def raise_unless_passed(self, result: Result) -> None:
        __tracebackhide__ = True
        if result.status.failed or result.is_machine_fault:
            raise AssertionError(failure_text(result))
        if unmet := unmet_requirement(result, self.request.require):
            raise AssertionError(
                f"{result.cell_name}: {self.request.require} is required, but {unmet}"
            )
        if result.status is not Status.PASS:
            raise unittest.SkipTest(f"{result.status}, not executed: {result.cause}")


def failure_text(result: Result) -> str:
    cause, *details = list(detail_lines(result)) or [""]
    lines = [*details, *(f"- {line}" for line in result.evidence)]
    lines += [f"{label}: {value}" for label, value in figure_rows(result) if value]
    if result.device:
        lines.append(f"executed on: {result.device} ({result.executed_on}), IREE {result.iree}")
    lines += [f"reference: {result.reference}"] if other_reference(result) else []
    lines += [f"own bound: {result.bound}"] if result.bound else []
    lines += [f"to reproduce: {result.reproduce}"] if result.reproduce else []
    return "\n  ".join([f"{result.status}: {cause}", *lines])
