"""Evaluates the yardstick, the reference and the trials of an eager program in one pass.

The program sees only the yardstick's tensors, in the variant's types, so `finfo` and default
epsilons keep the variant's values. Each operation is repeated on every lane (see lanes.py).
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import operations
from harness.frontend.worker.choices import Choices
from harness.frontend.worker.dtypes import NARROW, QUANTISED, widened
from harness.frontend.worker.lanes import OPEN_SIDE, REFERENCE, Lanes
from harness.frontend.worker.op_call import OpCall, only, produced, tensors_in
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.quantised import IN_STEPS
from harness.frontend.worker.sides import Sides, settle
from harness.frontend.worker.survey import Survey
from harness.frontend.worker.tags import tags_of
from harness.frontend.worker.trials import Trials
from harness.frontend.worker.user_code import as_cell_error

RANDOM = CellError(
    Status.UNSUPPORTED, "the program draws random numbers while it runs; pass them in as inputs"
)
# On the CPU, and so in the export, the statistics that these keep for a gradient are narrow too.
_NORMS = ("native_batch_norm", "native_group_norm", "native_layer_norm")


class Lockstep(TorchDispatchMode):
    supports_higher_order_operators = True  # so that they get our own error message

    def __init__(
        self, trials: int, module_paths: Mapping[int, str], sides: Sides | None = None
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lanes = Lanes(trials)
        self.choices = Choices(self.lanes)
        self.survey = Survey(self.lanes, module_paths)
        self._trials, self._sides = Trials(self.lanes), sides
        self._written = WeakIdKeyDictionary()

    def was_written(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self._written

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not isinstance(func, OpOverload):
            raise CellError(Status.UNSUPPORTED, f"the reference cannot follow torch.{func.name()}")
        if torch.is_inference_mode_enabled() and func._can_decompose():
            with self:  # decompose it, as autograd does outside inference mode
                return func.decompose(*args, **(kwargs or {}))
        if func in IN_STEPS:
            with self:
                return IN_STEPS[func](*args, **(kwargs or {}))
        func = operations.with_true_schema(func, args)
        arguments = operations.named_arguments(func, args, kwargs or {})
        if arguments.get("generator") is not None:
            raise RANDOM
        if operations.name_of(func) in operations.UNINITIALISED:
            return operations.call(func, arguments).zero_()
        if operations.is_view(func):
            return operations.call(func, arguments)
        self.survey.note_operands(tree_leaves(arguments))
        if _widens(func, arguments) and self.lanes.is_pristine(arguments["self"]):
            # Every lane would be a copy, and a model's weights would take many times their size.
            wide = operations.call(func, arguments)
            self.survey.note_operands([wide])
            return wide

        # An update in place is made on a copy, since the lanes still need the original.
        written = operations.written_arguments(func)
        before = {**arguments, **tree_map_only(Tensor, torch.clone, only(arguments, written))}
        result = _call_yardstick(func, before)
        real = produced(result, before, written)
        if not real:
            return result
        call = OpCall(func, arguments, written, real)
        with as_cell_error(Status.UNSUPPORTED, f"no reference for {func}: "):
            with _default_dtype(torch.float64):
                references = call.repeat(call.on_lane(self.lanes, REFERENCE))
            trials = self._trials.run(call, references, self.survey)
            values = [list(each) for each in zip(references, *trials, strict=True)]
            with _default_dtype(torch.float64):
                tags = [self._settle(call, index, each) for index, each in enumerate(values)]
        self.survey.note_result(func, arguments, real[0], values[0][REFERENCE])

        updated, inputs = tensors_in(only(before, written)), tensors_in(only(arguments, written))
        copies = zip(updated, inputs, strict=True)
        originals = {id(copy): _overwrite(original, copy) for copy, original in copies}
        self._written.update((t.untyped_storage(), True) for t in originals.values())
        for tensor, each, own_tags in zip(real, values, tags, strict=True):
            self.lanes.assign(originals.get(id(tensor), tensor), each, own_tags)
        return (
            tree_map_only(Tensor, lambda t: originals.get(id(t), t), result) if written else result
        )

    def _settle(self, call: OpCall, index: int, values: list[Tensor]) -> Tensor:
        """Returns the tags of a result, once a step that quantises has taken its sides."""
        is_open = settle(call, index, values, self._sides, self.lanes, self.survey)
        tags = tags_of(call, index, values, self.choices, self.survey)
        return tags if is_open is None else tags & ~OPEN_SIDE | is_open.int() * OPEN_SIDE


class YardstickMode(TorchDispatchMode):
    """Evaluates only the yardstick, with no reference or trials."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in IN_STEPS:
            return IN_STEPS[func](*args, **(kwargs or {}))
        func = operations.with_true_schema(func, args)
        arguments = operations.named_arguments(func, args, kwargs or {})
        evaluate = operations.call if operations.is_view(func) else _call_yardstick
        return evaluate(func, arguments)


def _call_yardstick(op: OpOverload, arguments: dict[str, Any]) -> Any:
    """Computes the operation in float32, and rounds the result to PyTorch's result type."""
    types = {tensor.dtype for tensor in tensors_in(arguments) if tensor.is_floating_point()}
    is_refused = operations.is_product(op) and len(types) > 1 and not operations.is_attention(op)
    is_exact = operations.only_moves_data(op, arguments) or operations.is_step(op, arguments)
    if types.isdisjoint(NARROW) or is_exact or is_refused or operations.written_arguments(op):
        return operations.call(op, arguments)
    try:
        shapes_only = tree_map_only(Tensor, lambda t: t.to("meta"), arguments)
        typed = operations.call(op, shapes_only)
    except Exception:  # it needs data, or is invalid and the real call gives a better error
        return operations.call(op, arguments)
    wide = operations.call(op, tree_map(widened, arguments))
    dtypes = [tensor.dtype for tensor in tensors_in(typed)]
    if operations.name_of(op) in _NORMS:
        dtypes = dtypes[:1] * len(dtypes)
    return tree_map_only(Tensor, lambda tensor: tensor.to(dtypes.pop(0)), wide)


def _widens(op: OpOverload, arguments: Arguments) -> bool:
    is_cast = operations.name_of(op) == "_to_copy" and arguments.get("dtype") == torch.float32
    return is_cast and arguments["self"].dtype in NARROW + QUANTISED


def _overwrite(original: Tensor, updated: Tensor) -> Tensor:
    if original.shape != updated.shape:  # an out= argument
        original.resize_(updated.shape)
    return original.copy_(updated)


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Sets the type of floats that have no float operand: arange, ones, a division of integers."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
