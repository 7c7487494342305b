"""Evaluates the yardstick, the reference and the trials of an eager program in one pass.

The program sees only the yardstick's tensors, in the variant's types, so `finfo` and default
epsilons keep the variant's values. Each operation is repeated on every lane (see lanes.py).
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import operations, rounding
from harness.frontend.worker.choices import NEAR_TIE, Choices
from harness.frontend.worker.dtypes import NARROW, widened
from harness.frontend.worker.lanes import COMPUTED, DUPLICATED, REFERENCE, Lanes, lane_type
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.survey import Survey, place
from harness.frontend.worker.user_code import as_cell_error

RANDOM = CellError(
    Status.UNSUPPORTED, "the program draws random numbers while it runs; pass them in as inputs"
)


class _Call(NamedTuple):
    op: OpOverload
    arguments: Arguments
    written: list[str]  # the names of the arguments that it updates in place
    real: list[Tensor]  # its results in the yardstick


class Lockstep(TorchDispatchMode):
    supports_higher_order_operators = True  # so that they get our own error message

    def __init__(self, trials: int, module_paths: Mapping[int, str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lanes = Lanes(trials)
        self.choices = Choices(self.lanes)
        self.survey = Survey(self.lanes, module_paths)
        self._noise = rounding.Noise()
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
        before = {**arguments, **tree_map_only(Tensor, torch.clone, _only(arguments, written))}
        result = _call_yardstick(func, before)
        real = _produced(result, before, written)
        if not real:
            return result
        call = _Call(func, arguments, written, real)
        with as_cell_error(Status.UNSUPPORTED, f"no reference for {func}: "):
            with _default_dtype(torch.float64):
                references = _call_like(call, self._on_lane(arguments, written, REFERENCE))
            trials = self._trials(call, references)
            tags = [self._tags(call, *pair) for pair in zip(real, references, strict=True)]
        self.survey.note_result(func, arguments, real[0], references[0])

        updated, inputs = _tensors(_only(before, written)), _tensors(_only(arguments, written))
        copies = zip(updated, inputs, strict=True)
        originals = {id(copy): _overwrite(original, copy) for copy, original in copies}
        self._written.update((t.untyped_storage(), True) for t in originals.values())
        for index, tensor in enumerate(real):
            values = [references[index], *(trial[index] for trial in trials)]
            self.lanes.assign(originals.get(id(tensor), tensor), values, tags[index])
        return (
            tree_map_only(Tensor, lambda t: originals.get(id(t), t), result) if written else result
        )

    def _on_lane(self, arguments: Arguments, written: list[str], lane: int) -> dict[str, Any]:
        def convert(value: Any) -> Any:
            if isinstance(value, Tensor):
                return self.lanes.get(value, lane)
            return lane_type(value, lane) if isinstance(value, torch.dtype) else value

        converted: dict[str, Any] = tree_map(convert, dict(arguments))
        converted |= tree_map_only(Tensor, torch.clone, _only(converted, written))
        return converted

    def _trials(self, call: _Call, references: list[Tensor]) -> list[list[Tensor]]:
        op, arguments, written, real = call
        sums = operations.sums(op, arguments, real[0])
        errors = [
            _own_error(op, arguments, tensor, reference, max(sums.values(), default=0))
            for tensor, reference in zip(real, references, strict=True)
        ]
        operand_errors = {}
        if real[0].dtype == torch.float32:
            operand_errors = {name: rounding.sum_error(terms) for name, terms in sums.items()}
            if operations.is_approximated(op) and _is_floating(arguments["self"]):
                operand_errors = {"self": rounding.APPROXIMATION_ERROR}
        elif operations.is_attention(op) and real[0].dtype in NARROW:
            # Correct kernels round the probabilities before multiplying them by the values.
            operand_errors = {"value": torch.finfo(real[0].dtype).eps * 0.72 * rounding.RMS_ULPS}

        trials: list[list[Tensor]] = []
        operands = _tensors(arguments)
        alike = not operand_errors and all(map(self.lanes.is_pristine, operands))
        shared: list[Tensor] = []
        for lane in range(1, self.lanes.count):
            if not (alike and shared):
                own = self._on_lane(arguments, written, lane)
                for name, error in operand_errors.items():
                    own[name] = self._noise.perturbed(own[name], error)
                shared = self._trial(call, own, lane)
            trials.append(
                [
                    v.clone() if size is None else v.addcmul(size, self._noise.sample(v))
                    for v, size in zip(shared, errors, strict=True)
                ]
            )
        return trials

    def _trial(self, call: _Call, own: dict[str, Any], lane: int) -> list[Tensor]:
        """Runs one trial. Pushes operands toward thresholds and ties, which noise rarely flips."""
        op, arguments, written, real = call
        floating = [k for k, v in arguments.items() if _is_floating(v) and k not in written[1:]]
        if operations.is_step(op, arguments) and lane <= 2:
            for position, name in enumerate(floating):
                push = NEAR_TIE * self.lanes.spread(arguments[name]) * (-1) ** (lane + position)
                own[name] = (self.lanes.get(arguments[name], REFERENCE) + push).to(own[name].dtype)
        values = _call_like(call, own)
        is_ranking = operations.name_of(op) in operations.RANKINGS
        if is_ranking and floating and not _is_floating(real[-1]):
            reference = self.lanes.get(arguments["self"], REFERENCE)
            push = NEAR_TIE * (own["self"] - reference).nan_to_num(0.0, 0.0, 0.0)
            values[-1] = _call_like(call, own | {"self": reference + push})[-1]
        return values

    def _tags(self, call: _Call, real: Tensor, reference: Tensor) -> Tensor:
        op, arguments, is_last = call.op, call.arguments, real is call.real[-1]
        computed = torch.tensor(COMPUTED, dtype=torch.int32)
        moves = operations.only_moves_data(op, arguments)
        deciding = _only(arguments, operations.SELECTORS) if moves else arguments
        marks = [self.lanes.tags(t) for t in _tensors(deciding) if not self.lanes.is_pristine(t)]
        facts = self.survey.facts
        if not facts.order_dependent and any((tags & DUPLICATED).any() for tags in marks):
            self.survey.note(order_dependent=place(op))

        if is_last and real.numel() and operations.gives_ranks(op, arguments, real):
            return self.choices.tie_tags(op, arguments, reference)
        if any(tags.any() for tags in marks) or (not moves and real.is_floating_point()):
            return computed
        if not moves or not _tensors(arguments):
            return computed - COMPUTED

        def as_tags(name: str, value: Any) -> Any:
            if name in operations.SELECTORS:
                return tree_map_only(Tensor, lambda t: self.lanes.get(t, REFERENCE), value)
            if name in operations.FILL_VALUES and not isinstance(value, Tensor):
                return 0
            if name == "dtype":
                return torch.int32
            return tree_map_only(Tensor, lambda t: self.lanes.tags(t).double(), value)

        moved = operations.call(op, {name: as_tags(name, v) for name, v in arguments.items()})
        return self.choices.mark_duplicates(op, arguments, _tensors(moved)[0].int())


class YardstickMode(TorchDispatchMode):
    """Evaluates only the yardstick, with no reference or trials."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        arguments = operations.named_arguments(func, args, kwargs or {})
        evaluate = operations.call if operations.is_view(func) else _call_yardstick
        return evaluate(func, arguments)


def _call_yardstick(op: OpOverload, arguments: dict[str, Any]) -> Any:
    """Computes the operation in float32, and rounds the result to PyTorch's result type."""
    types = {tensor.dtype for tensor in _tensors(arguments) if tensor.is_floating_point()}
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
    typed_leaves = iter(_tensors(typed))
    return tree_map_only(Tensor, lambda tensor: tensor.to(next(typed_leaves).dtype), wide)


def _widens(op: OpOverload, arguments: Arguments) -> bool:
    is_cast = operations.name_of(op) == "_to_copy" and arguments.get("dtype") == torch.float32
    return is_cast and arguments["self"].dtype in NARROW


def _own_error(
    op: OpOverload, arguments: Arguments, real: Tensor, reference: Tensor, terms: float
) -> Tensor | None:
    """Returns the RMS error that a correct kernel adds to each element of this result."""
    if not real.is_floating_point():
        return None
    if operations.only_moves_data(op, arguments):
        eps = torch.finfo(real.dtype).eps
        floats = filter(_is_floating, _tensors(arguments))
        if not any(torch.finfo(t.dtype).eps < eps for t in floats):
            return None
    size = rounding.rounding_error(reference, real.dtype)
    if terms and real.dtype == torch.float32:
        growth = reference.float().nan_to_num_(0.0, 0.0, 0.0).mul_(rounding.sum_error(terms))
        return torch.hypot(size, growth)
    return size


def _call_like(call: _Call, arguments: dict[str, Any]) -> list[Tensor]:
    """Repeats a call with one lane's arguments, and checks that the result shapes match."""
    values = _produced(operations.call(call.op, arguments), arguments, call.written)
    if [value.shape for value in values] != [tensor.shape for tensor in call.real]:
        cause = f"the shape of {place(call.op)} depends on how its operands are rounded"
        raise CellError(Status.UNSUPPORTED, cause)
    return values


def _produced(result: Any, arguments: Arguments, written: list[str]) -> list[Tensor]:
    tensors = _tensors((result, _only(arguments, written)))
    return list({id(tensor): tensor for tensor in tensors}.values())


def _overwrite(original: Tensor, updated: Tensor) -> Tensor:
    if original.shape != updated.shape:  # an out= argument
        original.resize_(updated.shape)
    return original.copy_(updated)


def _is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _only(arguments: Arguments, names: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in names}


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Sets the type of floats that have no float operand: arange, ones, a division of integers."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
