"""Turns a program into its gradient program: cotangents in, and gradients out."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import gradients, python_state
from harness.frontend.worker.dtypes import is_cast_by_variants
from harness.frontend.worker.lockstep import YardstickMode
from harness.frontend.worker.program import Evaluation, Program, Slot, Starts
from harness.frontend.worker.tensor_names import UNNAMED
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
        self._written: set[int] = set()  # by the id of the user's tensor
        self._is_prepared = False
        with as_cell_error(Status.CASE_ERROR), torch.random.fork_rng(), YardstickMode():
            with gradients.recording(), gradients.of_what_has_one():
                forward = super().evaluate(lambda slot: slot.stored.clone())
            written = {
                s for s, t in forward.final.items() if self._has_changed(s, t)
            } | forward.rebound
        self._written = {id(slot.original) for slot in written}
        results = self._results(forward)
        for node in gradients.nodes_behind(results):
            if slot := self._slots.get(id(getattr(node, "variable", None))):
                cause = f"--backward cannot follow {slot.name} into code that is not Python"
                raise CellError(Status.UNSUPPORTED, f"{cause}, such as TorchScript")
        if not results:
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

    def _has_changed(self, slot: Slot, final: Tensor) -> bool:
        if final._version or final.requires_grad or not is_cast_by_variants(final):
            return bool(final._version)
        # A batch norm updates its statistics, and does not count that as a version.
        return not torch.equal(final, slot.stored.to(final.dtype))

    def _tracked(self, slot: Slot, start: Tensor) -> Tensor:
        is_frozen = isinstance(slot.original, nn.Parameter) and not slot.original.requires_grad
        is_buffer = id(slot.original) in self._buffer_ids and not slot.is_input
        if is_cast_by_variants(start) and not is_frozen and not is_buffer:
            start = self._leaves[slot] = start.detach().requires_grad_()
        may_be_written = id(slot.original) in self._written or not self._is_prepared
        return start.clone() if may_be_written else start

    def _results(self, forward: Evaluation) -> list[Tensor]:
        written = (slot for slot in self._used if id(slot.original) in self._written)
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
            forward = super().evaluate(start_of, tape.around_each_call)
            results = self._results(forward)
            cotangents = [start_of(slot) for slot in self._cotangents]
            for slot, start in zip(self._cotangents, cotangents, strict=True):
                self.slot_numbers[start] = self._used.index(slot)
            leaves = dict(self._leaves)
            with forward.substituting.reaching_further(), gradients.of_what_has_one():
                found = tape.gradients(results, cotangents, list(leaves.values()))
        named = {s: self._as_stored(g) for s, g in zip(leaves, found, strict=True) if g is not None}
        self.output_names = [f"gradient of {name}" for name in self._distinct_names(named)]
        self.returned_count, self.stored_count = len(named), 0
        return Evaluation(list(named.values()), [], {}, set(), forward.substituting)

    def _distinct_names(self, slots: Iterable[Slot]) -> Iterator[str]:
        """A function's modules have no common root, so two weights may have one name."""
        paths = {
            id(weight): path
            for module in self._modules
            for path, weight in module.named_parameters(
                self.module_paths[id(module)], recurse=False
            )
        }
        seen: Counter[str] = Counter()
        for slot in slots:
            name = paths.get(id(slot.original), UNNAMED) if slot.name == UNNAMED else slot.name
            seen[name] += 1
            yield name + f" ({seen[name]})" * (seen[name] > 1)
