"""Wraps a case in one variant as a pure function from tensors to tensors.

The user's tensors are never changed. Each input, weight or captured tensor has a `Slot`, and
wherever the program uses it, the current evaluation's own copy is substituted.
"""

import contextlib
import copy
import dataclasses
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import CellError
from harness.core.export_options import choices_in
from harness.core.status import Status
from harness.core.variant import Variant
from harness.frontend.declare import dynamic_dims, is_per_step
from harness.frontend.worker import gradients, python_state
from harness.frontend.worker.dtypes import NARROW, is_cast_by_variants
from harness.frontend.worker.gradients import CallContext
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.returned import tensors_in
from harness.frontend.worker.substitution import Substituting
from harness.frontend.worker.tensor_names import UNNAMED, names_of


@dataclass(eq=False)
class Slot:
    name: str
    original: Tensor
    stored: Tensor  # in the variant's storage type
    is_input: bool = False
    later: tuple[Tensor, ...] | None = None  # a per_step input's values after the first step
    used: bool = False
    updated: bool = False
    resized: bool = False  # by its update
    is_cotangent: bool = False  # its sizes are an output's, and as dynamic as those

    @property
    def dynamic(self) -> set[int]:
        first = int(self.later is not None)
        return {dim - first for dim in dynamic_dims(self.original) if dim >= first}

    def at(self, step: int) -> Tensor:
        return self.later[step - 1] if self.later and step else self.stored


@dataclass(frozen=True)
class Evaluation:
    returned: list[Tensor]
    stored: list[Tensor]  # new tensors left in the inputs or state, such as a growing KV cache
    final: dict[Slot, Tensor]  # the final value of each slot that was used
    rebound: set[Slot]  # buffers that were assigned to, as in self.count = self.count + 1
    substituting: Substituting


Starts = Callable[[Slot], Tensor]


class Program:
    def __init__(
        self, case: LoadedCase, variant: Variant, export_options: Iterable[str] = ()
    ) -> None:
        self.case = case
        self.export_options = choices_in(export_options)
        self.variant = variant
        self._storage = getattr(torch, str(variant.storage.torch)) if variant.storage else None
        # The worker called gc.freeze(), so every listed object came from the case. This finds
        # tensors and modules anywhere: in closures, globals, partials and plain attributes.
        gc.collect()
        alive = gc.get_objects()
        self._modules = [value for value in alive if issubclass(type(value), nn.Module)]
        switched = [] if case.training else self._modules
        self.put_in_eval = {id(module) for module in switched if module.training}
        self.read_their_mode: dict[int, nn.Module] = {}
        self.remark = ""  # on what eval mode changed
        for module in switched:
            with contextlib.suppress(NotImplementedError):  # a saved graph has one mode
                module.eval()
        self.uses_autograd = False
        self.output_names: list[str] = []  # by default they are numbered
        self._alive = [value for value in alive if type(value) in (Tensor, nn.Parameter)]
        self._cast: dict[int, Tensor] = {}
        self._later: list[Program] = []
        self._make_slots()
        # For each tensor that an evaluation started from, its slot's place among those used.
        self.slot_numbers = WeakIdKeyDictionary()
        self.returned_count = self.stored_count = 0  # in the last evaluation
        self._later = [self._stage(later) for later in case.later]

    def _make_slots(self) -> None:
        inputs = [leaf for leaf in tree_leaves(self._given) if isinstance(leaf, Tensor)]
        names = names_of(self.case, inputs, self._modules)
        self._slots: dict[int, Slot] = {}
        for index, tensor in enumerate([*inputs, *self._alive]):
            if id(tensor) not in self._slots and tensor.layout == torch.strided:
                if id(tensor) not in self._cast:
                    self._cast[id(tensor)] = self._stored(tensor)
                name = names.get(id(tensor), UNNAMED)
                slot = Slot(name, tensor, self._cast[id(tensor)], index < len(inputs))
                if slot.is_input and is_per_step(tensor):
                    first, *rest = (values.clone() for values in slot.stored)
                    slot.stored, slot.later = first, tuple(rest)
                self._slots[id(tensor)] = slot
        self._used: list[Slot] = [slot for slot in self._slots.values() if slot.is_input]

    def _stage(self, case: LoadedCase) -> "Program":
        twin = copy.copy(self)
        twin.case = case
        twin._make_slots()
        return twin

    @property
    def stages(self) -> list["Program"]:
        """The functions that are called in turn on shared tensors, such as prefill and decode."""
        return [self, *self._later]

    @property
    def steps(self) -> list[tuple["Program", int]]:
        return [(stage, step) for stage in self.stages for step in range(stage.step_count)]

    @property
    def _given(self) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        return self.case.inputs, self.case.keywords

    @property
    def step_count(self) -> int:
        counts = {1 + len(slot.later) for slot in self._used if slot.later is not None}
        if len(counts) > 1:
            cause = f"the per_step inputs differ in their first dimension: {sorted(counts)}"
            raise CellError(Status.CASE_ERROR, cause)
        return max(counts, default=1)

    @property
    def arguments(self) -> list[Slot]:
        """The compiled function's arguments: the inputs, and the weights that are updated."""
        return [slot for slot in self._used if slot.is_input or slot.updated]

    @property
    def constants(self) -> list[Slot]:
        return [slot for slot in self._used if not slot.is_input and not slot.updated]

    @property
    def updated(self) -> list[Slot]:
        return [slot for slot in self._used if slot.updated]

    @cached_property
    def module_paths(self) -> dict[int, str]:
        """Each module's path in the outermost module's named_modules(), keyed by id."""
        paths: dict[int, str] = {}
        # Later roots win: larger modules over smaller ones, and the program over all.
        for root in sorted(
            self._modules, key=lambda m: (m is self.case.function, len([*m.modules()]))
        ):
            paths |= {id(module): path for path, module in root.named_modules()}
        return paths

    @property
    def element_count(self) -> int:
        return sum(slot.stored.numel() for slot in self._slots.values())

    def replaced_by(self, graph: Callable[..., Any]) -> "Program":
        """Returns a copy that runs `graph`, an export that already has the variant's casts."""
        inputs = tuple(slot.stored for slot in self.arguments)
        places = [self.arguments.index(slot) for slot in self.updated]

        def updating(*arguments: Tensor) -> Any:
            """Puts the graph's last outputs back in the state, for the next step."""
            outputs = graph(*(argument.clone() for argument in arguments))
            count = len(outputs) - len(places)
            for place, new in zip(places, outputs[count:], strict=True):
                arguments[place].copy_(new)
            return outputs[:count]

        function = updating if self.step_count > 1 else graph
        twin = copy.copy(self)
        twin.case = dataclasses.replace(self.case, function=function, inputs=inputs, keywords={})
        twin.variant, twin._storage, twin._modules = Variant(self.variant.name, None), None, []
        twin.__class__, twin.uses_autograd = Program, False  # the graph has the gradients' steps
        twin._used = [Slot(s.name, s.stored, s.stored, True, s.later) for s in self.arguments]
        twin._slots = {id(slot.original): slot for slot in twin._used}
        return twin

    def evaluate(
        self,
        start_of: Starts,
        around_each_call: CallContext = contextlib.nullcontext,
    ) -> Evaluation:
        """Calls the program. `start_of` returns a slot's initial value, which may be mutated."""
        working: dict[Slot, Tensor] = {}

        def substitute(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                value = (value == self.case.written_in and self._storage) or value
                return torch.float32 if self.variant.upcast and value in NARROW else value
            slot = self._slots.get(id(value))
            if slot is None:
                return value
            if slot not in working:
                if not slot.is_input and not slot.used:
                    self._used.append(slot)
                slot.used = True
                with gradients.outside_the_program(self.uses_autograd):
                    start = start_of(slot)
                    self.slot_numbers[start] = self._used.index(slot)
                    if self.variant.upcast and is_cast_by_variants(start):
                        start = start.float()
                    working[slot] = self._tracked(slot, start) if self.uses_autograd else start
            return working[slot]

        substituting = Substituting(
            substitute,
            around_each_call,
            upcast=self.variant.upcast,
            uses_autograd=self.uses_autograd,
        )
        mode = gradients.recording() if self.uses_autograd else torch.no_grad()
        with mode, python_state.restored(self.case.function, self._given):
            buffers = list(self._buffers())
            inputs = tree_map(substitute, self._given)
            held_before = python_state.objects_held_by(inputs, self.case.function)
            with substituting.reaching_further(), substituting:
                result = self.case.function(*inputs[0], **inputs[1])
            returned = tensors_in(result, held_before)
            outputs = [self._as_stored(substitute(tensor)) for tensor in returned]
            rebound = set()
            for holder, name, slot in buffers:
                if isinstance(value := holder.get(name), Tensor) and value is not slot.original:
                    value, _ = substitute(value), substitute(slot.original)
                    working[slot] = value
                    rebound.add(slot)
                    holder[name] = slot.original
            known = {*self._slots, *held_before, *map(id, [*working.values(), *returned])}
            held = python_state.tensors_held_by(inputs, self.case.function)
            held += self._left_in_grads(working) if substituting.fills_grads else []
            stored = [self._as_stored(t) for t in held if id(t) not in known and not t.is_complex()]
        self.returned_count, self.stored_count = len(outputs), len(stored)
        return Evaluation(outputs, stored, working, rebound, substituting)

    def _left_in_grads(self, working: dict[Slot, Tensor]) -> list[Tensor]:
        """Returns what `backward` has stored. An evaluation starts with nothing there."""
        leaves = {slot: t for slot, t in working.items() if t.is_leaf and t.requires_grad}
        grads = [t.grad for t in leaves.values() if t.grad is not None]
        is_given = any(s.original.is_leaf and s.original.grad is not None for s in leaves)
        if is_given or (grads and len(self.steps) > 1):
            cause = "a gradient cannot be carried into a call in .grad. Set it to None beforehand"
            raise CellError(Status.UNSUPPORTED, f"{cause}, and at the end of each step")
        return grads

    def _tracked(self, slot: Slot, start: Tensor) -> Tensor:
        """Returns the tensor that autograd is to see."""
        return start.detach().requires_grad_() if slot.original.requires_grad else start

    def outputs_of(self, evaluation: Evaluation) -> list[Tensor]:
        """Returns the return values, then all updated tensors, cast to their storage types."""
        updates = [evaluation.final[slot].to(slot.stored.dtype) for slot in self.updated]
        outputs = [*evaluation.returned, *updates, *evaluation.stored]
        return [output.detach() for output in outputs] if self.uses_autograd else outputs

    def _as_stored(self, output: Tensor) -> Tensor:
        narrowed = self.variant.upcast and is_cast_by_variants(output)
        return output.to(self._storage or self.case.written_in) if narrowed else output

    def _stored(self, tensor: Tensor) -> Tensor:
        dtype = self._storage if self._storage and is_cast_by_variants(tensor) else tensor.dtype
        device = "meta" if tensor.is_meta else "cpu"
        return tensor.detach().to(device, dtype).contiguous()

    def _buffers(self) -> Iterator[tuple[dict[str, Any], str, Slot]]:
        for module in self._modules:
            for holder in (module._buffers, vars(module)):
                for name, value in holder.items():
                    if id(value) in self._slots:
                        yield holder, name, self._slots[id(value)]
