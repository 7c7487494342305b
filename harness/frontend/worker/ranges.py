"""Measures how close each operation of an eager program comes to overflowing its type."""

from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.core.ranges import Range
from harness.frontend.worker.dtypes import QUANTISED
from harness.frontend.worker.lanes import REFERENCE
from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.worker.operations import Arguments, is_step, only_moves_data
from harness.frontend.worker.program import Program
from harness.frontend.worker.reference import evaluations
from harness.frontend.worker.survey import Survey, largest_result, largest_sum, operation_name
from harness.frontend.worker.user_code import current_line, current_module


class _Listing(Survey):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.ranges: list[Range] = []

    def note_result(
        self, op: OpOverload, arguments: Arguments, real: Tensor, reference: Tensor
    ) -> None:
        # A cast only moves data, but can still overflow.
        narrows = any(
            isinstance(value, Tensor) and value.is_floating_point() and value.dtype != real.dtype
            for value in arguments.values()
        )
        if real.dtype in QUANTISED and is_step(op, arguments):
            # The reference is quantised too, which hides how far beyond the type its operand was.
            source = self._lanes.get(arguments.get("src", arguments["self"]), REFERENCE)
            limits = torch.finfo(real.dtype)
            rounds_to_largest = limits.max * (1 + limits.eps / 4)
            reference = torch.where(source.abs() > rounds_to_largest, source, reference)
        if real.is_floating_point() and (narrows or not only_moves_data(op, arguments)):
            self.ranges.append(
                Range(
                    operation_name(op),
                    current_module(self.module_paths),
                    current_line() or "",
                    str(real.dtype).removeprefix("torch."),
                    torch.finfo(real.dtype).max,
                    largest_result(reference, real.dtype),
                    largest_sum(op, arguments, reference),
                )
            )


def ranges_in(program: Program) -> list[Range]:
    """Returns each operation's range, from the reference, which stays valid after an overflow."""
    lockstep = Lockstep(0, program.module_paths)
    listing = lockstep.survey = _Listing(lockstep.lanes, program.module_paths)
    for _ in evaluations(program, lockstep):
        pass
    return listing.ranges
