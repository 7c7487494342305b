"""Runs the eager program to compute each output's reference, yardstick and spread."""

import pickle
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from harness.core.bundle import Facts
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.status import Status
from harness.frontend.worker.dtypes import BY_DTYPE
from harness.frontend.worker.lockstep import RANDOM, Lockstep
from harness.frontend.worker.outputs import expected_of
from harness.frontend.worker.program import Evaluation, Program, Slot
from harness.frontend.worker.sides import Sides
from harness.frontend.worker.step_state import NewState
from harness.frontend.worker.user_code import as_cell_error

# More trials estimate the spread better. Large programs need fewer: errors pool over elements.
_TRIALS_IF_SMALL, _TRIALS_IF_LARGE, _SMALL_ELEMENTS = 12, 4, 500_000


def evaluate(program: Program, sides: Sides | None = None) -> tuple[list[Expected], Facts]:
    """Returns the expected outputs and the facts. Without `sides`, they allow for every side."""
    is_small = program.element_count <= _SMALL_ELEMENTS
    trials = _TRIALS_IF_SMALL if is_small else _TRIALS_IF_LARGE
    lockstep = Lockstep(trials, program.module_paths, sides)
    expected = []
    for step, (evaluation, outputs) in enumerate(evaluations(program, lockstep)):
        stage, _ = program.steps[step]
        numbered = [f"output {index}" for index in range(len(evaluation.returned))]
        labels: list[tuple[str, Tensor | None]] = [
            *((name, None) for name in stage.output_names or numbered),
            *((f"updated {slot.name}", None if step else slot.stored) for slot in stage.updated),
            *((f"stored tensor {index}", None) for index in range(len(evaluation.stored))),
        ]
        prefix = f"step {step}'s " * (len(program.steps) > 1)
        for output, (name, before) in zip(outputs, labels, strict=True):
            expected.append(expected_of(lockstep, output, prefix + name, before))
    return expected, lockstep.survey.facts


def evaluations(program: Program, lockstep: Lockstep) -> Iterator[tuple[Evaluation, list[Tensor]]]:
    """Yields each step's evaluation and outputs, feeding updated tensors into the next step."""
    carried: dict[int, Tensor] = {}  # by the id of the user's tensor

    def start_of(step: int, slot: Slot) -> Tensor:
        if id(slot.original) in carried:
            return carried[id(slot.original)].clone()  # clones its lanes too
        with _disable_current_modes():
            return slot.at(step).clone()

    generators = _generator_states()
    for stage, step in program.steps:
        with as_cell_error(Status.CASE_ERROR), lockstep:
            evaluation = stage.evaluate(partial(start_of, step))
            for slot, final in evaluation.final.items() if step == 0 else ():
                slot.updated = slot in evaluation.rebound or lockstep.was_written(final)
                slot.resized = final.shape != slot.stored.shape
            outputs = stage.outputs_of(evaluation)
        if _generator_states() != generators:
            raise RANDOM
        _check_outputs(stage, evaluation, outputs, len(program.steps))
        updates = zip(stage.updated, outputs[len(evaluation.returned) :], strict=False)
        carried |= {id(slot.original): new for slot, new in updates if slot.later is None}
        yield evaluation, outputs


def _check_outputs(
    program: Program, evaluation: Evaluation, outputs: list[Tensor], steps: int
) -> None:
    if not any(output.numel() for output in outputs):
        cause = "the program returns no elements and updates none, so there is nothing to judge"
        raise CellError(Status.CASE_ERROR, cause)
    for tensor in [*outputs, *(slot.stored for slot in program.arguments)]:
        if tensor.dtype not in BY_DTYPE:
            raise CellError(Status.UNSUPPORTED, f"{tensor.dtype} cannot be an input or an output")
    grows = any(evaluation.final[slot].shape != slot.stored.shape for slot in program.updated)
    if steps > 1 and (evaluation.stored or grows):
        raise NewState


def _generator_states() -> tuple[Any, ...]:
    in_numpy = pickle.dumps(np.random.get_state())
    return torch.get_rng_state().numpy().tobytes(), in_numpy, random.getstate()
