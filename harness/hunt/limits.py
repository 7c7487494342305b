"""The time limits of a hunt. Those of a cell apply only if the user gives no --timeout."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.bisect.probing import Prober
from harness.core.cell import Cell, Settings
from harness.core.result import Result
from harness.core.status import Stage, Status
from harness.pipeline.evaluator import Evaluator

# The programs are small, and a hang takes the whole limit each time that it is met.
_FIRST_SECONDS, _FULL_SECONDS = 5.0, 20.0
# A fault that is hard to pick out of one program will show in a simpler one.
_SECONDS_TO_SEARCH, _HANGS_TO_SEARCH = 90, 10
SECONDS_TO_REDUCE = 60  # for one finding
GRACE_SECONDS = 60  # for the failures at hand, when the hunt's time is up


def hurried(cell: Cell) -> Cell:
    return replace(cell, case=replace(cell.case, time_limit=_FIRST_SECONDS))


def unhurried(cell: Cell) -> Cell:
    return replace(cell, case=replace(cell.case, time_limit=_FULL_SECONDS))


def was_hurried(result: Result, settings: Settings) -> bool:
    """Whether it met the first limit, and so may only be slow."""
    is_ours = settings.timeout == Settings.timeout and result.time_limit == _FIRST_SECONDS
    return result.status is Status.TIMEOUT and is_ours


class TooSlow(Exception):
    """The search for a failure's operations has used up its time."""


class ReducingProber(Prober):
    """Probes for one failure. Until `lift` is called, it raises TooSlow once time is up."""

    def __init__(self, evaluator: Evaluator, failure: Result, say: Callable[[str], None]) -> None:
        if failure.failed_stage is Stage.COMPILE:  # for the same device, but nothing is executed
            settings = replace(evaluator.settings, compile_only=True)
            evaluator = Evaluator(evaluator.cache, settings, evaluator.steps)
        super().__init__(evaluator, 1, say)
        seconds = _SECONDS_TO_SEARCH + _HANGS_TO_SEARCH * (failure.time_limit or 0)
        self._deadline = time.monotonic() + seconds

    def lift(self) -> None:
        self._deadline = math.inf

    def results(
        self,
        cells: Sequence[Cell],
        label: Callable[[Cell], str] = lambda cell: cell.name,
        *,
        can_skip: bool = False,
    ) -> list[Result]:
        if time.monotonic() > self._deadline:
            raise TooSlow
        return super().results(cells, label, can_skip=can_skip)
