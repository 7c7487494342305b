"""Turns a program into its gradient program: cotangents in, and gradients out."""

import contextlib
import zlib
from dataclasses import replace

import torch
from torch import Tensor, nn

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import gradients, python_state
from harness.frontend.worker.dtypes import is_cast_by_variants
from harness.frontend.worker.lockstep import YardstickMode
from harness.frontend.worker.program import Evaluation, Program, Slot, Starts
from harness.frontend.worker.user_code import as_cell_error, current_module, user_lines


class GradientProgram(Program):
    """Its outputs are the gradients of the floating inputs and weights. It updates nothing.

    It has a further input, a cotangent, for each output or updated tensor that depends on those.
    """

    def prepare(self, seed: int) -> None:
        """Runs the forward program, to learn what is differentiated and what it returns."""
        if len(self.steps) > 1:
            raise CellError(Status.UNSUPPORTED, "--backward needs a case of one step")
        self.case = replace(self.case, bound=None, output_kind=None)  # those are the forward's
        self.uses_autograd = True
        self._buffer_ids = {id(b) for module in self._modules for b in module.buffers()}
        self._leaves: dict[Slot, Tensor] = {}
        self._written: set[Slot] = set()
        self._is_prepared = False
        with as_cell_error(Status.CASE_ERROR), torch.random.fork_rng(), YardstickMode():
            with gradients.recording():
                forward = super().evaluate(lambda slot: slot.stored.clone())
            self._written = {s for s, t in forward.final.items() if t._version} | forward.rebound
        if not (results := self._results(forward)):
            cause = "no floating output depends on a floating input or weight"
            raise CellError(Status.UNSUPPORTED, f"{cause}, so there is no gradient")
        # With the case's own seed a cotangent would equal the input, and a norm's gradient cancel.
        generator = torch.Generator().manual_seed(zlib.crc32(f"cotangents {seed}".encode()))
        self._cotangents = []
        for index, result in enumerate(results):
            drawn = torch.randn(result.shape, generator=generator).to(result.dtype)
            self._cotangents.append(
                Slot(f"cotangent {index}", drawn, drawn, True, is_cotangent=True)
            )
        self._used += self._cotangents
        self._is_prepared = True

    def _tracked(self, slot: Slot, start: Tensor) -> Tensor:
        is_frozen = isinstance(slot.original, nn.Parameter) and not slot.original.requires_grad
        is_buffer = id(slot.original) in self._buffer_ids and not slot.is_input
        if is_cast_by_variants(start) and not is_frozen and not is_buffer:
            start = self._leaves[slot] = start.detach().requires_grad_()
        return start.clone() if slot in self._written or not self._is_prepared else start

    def _results(self, forward: Evaluation) -> list[Tensor]:
        written = (slot for slot in self._used if slot in self._written)
        updates = [forward.final[slot].to(slot.stored.dtype) for slot in written]
        return [t for t in (*forward.returned, *updates, *forward.stored) if t.requires_grad]

    def evaluate(
        self,
        start_of: Starts,
        around_each_call: gradients.CallContext = contextlib.nullcontext,
    ) -> Evaluation:
        def origin() -> gradients.Origin:
            return user_lines(), current_module(self.module_paths)

        self._leaves, tape = {}, gradients.Tape(origin, around_each_call)
        with gradients.recording(), python_state.restored(self.case.function, self._given):
            results = self._results(super().evaluate(start_of, tape.around_each_call))
            cotangents = [start_of(slot) for slot in self._cotangents]
            for slot, start in zip(self._cotangents, cotangents, strict=True):
                self.slot_numbers[start] = self._used.index(slot)
            found = tape.gradients(results, cotangents, list(self._leaves.values()))
        named = {s: g for s, g in zip(self._leaves, found, strict=True) if g is not None}
        self.output_names = [f"gradient of {slot.name}" for slot in named]
        self.returned_count, self.stored_count = len(named), 0
        return Evaluation(list(named.values()), [], {}, set())
