"""Evaluates the yardstick, the reference and the trials of an eager program in one pass.

The program itself sees only the yardstick's tensors, in the variant's own types, so `finfo` and
default epsilons keep the variant's values. Each operation that it dispatches is repeated on every
lane.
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
from harness.frontend.worker import operations, rounding
from harness.frontend.worker.choices import NEAR_TIE, Choices
from harness.frontend.worker.dtypes import NARROW, widened
from harness.frontend.worker.lanes import COMPUTED, DUPLICATED, REFERENCE, Lanes, lane_type
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.survey import Survey, place
from harness.frontend.worker.user_code import blamed_on_the_case

RANDOM = CellError(
    Status.UNSUPPORTED, "the program draws random numbers while it runs; pass them in as inputs"
)


class Lockstep(TorchDispatchMode):
    supports_higher_order_operators = True  # in order to refuse them in words of its own

    def __init__(self, trials: int, module_paths: Mapping[int, str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lanes = Lanes(trials)
        self.choices = Choices(self.lanes)
        self.survey = Survey(self.lanes, module_paths)
        self._dice = rounding.Dice()
        self._written = WeakIdKeyDictionary()

    def was_written(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self._written

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not isinstance(func, OpOverload):
            raise CellError(Status.UNSUPPORTED, f"the reference cannot follow torch.{func.name()}")
        if torch.is_inference_mode_enabled() and func._can_decompose():
            with self:  # as autograd would have before the operation got here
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
        result = _in_pytorchs_precision(func, before)
        real = _produced(result, before, written)
        if not real:
            return result
        with blamed_on_the_case(Status.UNSUPPORTED, f"no reference for {func}: "):
            references = self._reference(func, arguments, written, real)
            trials = self._trials(func, arguments, written, real, references)
            tags = [
                self._tags(func, arguments, *pair, is_last=pair[0] is real[-1])
                for pair in zip(real, references, strict=True)
            ]
        self.survey.note_result(func, arguments, real[0], references[0])

        copies = zip(
            _tensors(_only(before, written)), _tensors(_only(arguments, written)), strict=True
        )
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

    def _reference(
        self, op: OpOverload, arguments: Arguments, written: list[str], real: list[Tensor]
    ) -> list[Tensor]:
        with _default_dtype(torch.float64):
            return _call_like(op, self._on_lane(arguments, written, REFERENCE), written, real)

    def _trials(
        self,
        op: OpOverload,
        arguments: Arguments,
        written: list[str],
        real: list[Tensor],
        references: list[Tensor],
    ) -> list[list[Tensor]]:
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
            # Sound kernels round the probabilities before they weigh the values with them.
            operand_errors = {"value": torch.finfo(real[0].dtype).eps * 0.72 * rounding.RMS_ULPS}

        trials: list[list[Tensor]] = []
        operands = _tensors(arguments)
        alike = not operand_errors and all(map(self.lanes.is_pristine, operands))
        shared: list[Tensor] = []
        for lane in range(1, self.lanes.count):
            if not (alike and shared):
                own = self._on_lane(arguments, written, lane)
                own |= {k: self._dice.shaken(own[k], size) for k, size in operand_errors.items()}
                shared = self._trial(op, arguments, own, written, real, lane)
            trials.append(
                [
                    value.clone() if size is None else value.addcmul(size, self._dice.roll(value))
                    for value, size in zip(shared, errors, strict=True)
                ]
            )
        return trials

    def _trial(
        self,
        op: OpOverload,
        arguments: Arguments,
        own: dict[str, Any],
        written: list[str],
        real: list[Tensor],
        lane: int,
    ) -> list[Tensor]:
        """A few random trials would miss most results that can flip, so those are pushed to."""
        floating = [k for k, v in arguments.items() if _is_floating(v) and k not in written[1:]]
        if operations.is_step(op, arguments) and lane <= 2:
            for position, name in enumerate(floating):
                push = NEAR_TIE * self.lanes.spread(arguments[name]) * (-1) ** (lane + position)
                own[name] = (self.lanes.get(arguments[name], REFERENCE) + push).to(own[name].dtype)
        values = _call_like(op, own, written, real)
        if (
            operations.name_of(op) in operations.RANKINGS
            and floating
            and not _is_floating(real[-1])
        ):
            reference = self.lanes.get(arguments["self"], REFERENCE)
            push = NEAR_TIE * (own["self"] - reference).nan_to_num(0.0, 0.0, 0.0)
            values[-1] = _call_like(op, own | {"self": reference + push}, written, real)[-1]
        return values

    def _tags(
        self,
        op: OpOverload,
        arguments: Arguments,
        real: Tensor,
        reference: Tensor,
        *,
        is_last: bool,
    ) -> Tensor:
        computed = torch.tensor(COMPUTED, dtype=torch.int32)
        moves = operations.only_moves_data(op, arguments)
        deciding = _only(arguments, operations.SELECTORS) if moves else arguments
        marks = [self.lanes.tags(t) for t in _tensors(deciding) if not self.lanes.is_pristine(t)]
        if not self.survey.facts.order_dependent and any(
            (tags & DUPLICATED).any() for tags in marks
        ):
            self.survey.note(order_dependent=place(op))

        if is_last and real.numel() and operations.gives_ranks(op, arguments, real):
            return self.choices.tie_tags(op, arguments, reference)
        if any(tags.any() for tags in marks) or (not moves and real.is_floating_point()):
            return computed
        if not moves:
            return computed - COMPUTED

        def as_tags(name: str, value: Any) -> Any:
            if name in operations.SELECTORS:
                return tree_map_only(Tensor, lambda t: self.lanes.get(t, REFERENCE), value)
            if name in operations.FILL_VALUES and not isinstance(value, Tensor):
                return 0
            if name == "dtype":
                return torch.int32
            return tree_map_only(Tensor, lambda t: self.lanes.tags(t).double(), value)

        if not _tensors(arguments):
            return computed - COMPUTED
        moved = operations.call(op, {name: as_tags(name, v) for name, v in arguments.items()})
        return self.choices.mark_duplicates(op, arguments, _tensors(moved)[0].int())


class PytorchsPrecision(TorchDispatchMode):
    """Evaluates the yardstick alone."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        arguments = operations.named_arguments(func, args, kwargs or {})
        evaluate = operations.call if operations.is_view(func) else _in_pytorchs_precision
        return evaluate(func, arguments)


def _in_pytorchs_precision(op: OpOverload, arguments: dict[str, Any]) -> Any:
    """The operation computed in float32, and rounded to the type that PyTorch gives it."""
    types = {tensor.dtype for tensor in _tensors(arguments) if tensor.is_floating_point()}
    is_refused = operations.is_product(op) and len(types) > 1 and not operations.is_attention(op)
    is_exact = operations.only_moves_data(op, arguments) or operations.is_step(op, arguments)
    if types.isdisjoint(NARROW) or is_exact or is_refused or operations.written_arguments(op):
        return operations.call(op, arguments)
    try:
        shapes_only = tree_map_only(Tensor, lambda t: t.to("meta"), arguments)
        typed = operations.call(op, shapes_only)
    except Exception:  # it needs data, or it is wrong and PyTorch says best why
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
    """The RMS error that sound code adds to each element of this result."""
    if not real.is_floating_point():
        return None
    if operations.only_moves_data(op, arguments):
        eps = torch.finfo(real.dtype).eps
        finer = (
            t for t in _tensors(arguments) if _is_floating(t) and torch.finfo(t.dtype).eps < eps
        )
        if next(finer, None) is None:
            return None
    size = rounding.rounding_error(reference, real.dtype)
    if terms and real.dtype == torch.float32:
        growth = reference.float().nan_to_num_(0.0, 0.0, 0.0).mul_(rounding.sum_error(terms))
        return torch.hypot(size, growth)
    return size


def _call_like(
    op: OpOverload, arguments: dict[str, Any], written: list[str], real: list[Tensor]
) -> list[Tensor]:
    values = _produced(operations.call(op, arguments), arguments, written)
    if [value.shape for value in values] != [tensor.shape for tensor in real]:
        cause = f"the shape of {place(op)} depends on how its operands are rounded"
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
    """For operations that make floats from none: arange, ones, a division of integers."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
