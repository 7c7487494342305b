"""Makes sure that the state of a program's steps is all in tensors that exist before the first.

One compiled function serves every step. State that the first call allocates, such as an empty KV
cache, is allocated beforehand. State that is kept in Python would be frozen, and is refused.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.declare import is_per_step
from harness.frontend.worker import operations, python_state, returned
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.user_code import as_cell_error

_IN_PYTHON = (
    "the program's steps differ by more than its tensors, as when a position is counted in Python, "
    "so one compiled function cannot serve them. Keep all state in tensors, allocated in the case"
)
Steps = Sequence[tuple[LoadedCase, int]]  # each function that is called, with its own step


class NewState(CellError):
    """A step left tensors that the next step would need, and that no argument stands for."""

    def __init__(self) -> None:
        cause = "state that grows cannot be fed back; update a cache of a fixed size in place"
        super().__init__(Status.UNSUPPORTED, cause)


def allocate(steps: Steps) -> None:
    """Changes the case's own objects, and checks that every step then gives what it gave."""
    calls = _Calls(steps)
    with as_cell_error(Status.CASE_ERROR):
        wanted = calls.each(calls.as_written)
        _allocate(calls)
        actual = calls.each(calls.as_compiled)
    _require_same(actual, wanted)


def refuse_state_in_python(steps: Steps) -> None:
    calls = _Calls(steps)
    before = python_state.numbers_held_by(calls.roots)
    try:
        with calls.undone():
            for first in (n for n, (_, step) in enumerate(steps) if step == 0):
                calls.as_written(first)
            if python_state.numbers_held_by(calls.roots) == before:
                return
        wanted = calls.each(calls.as_written)
        actual = calls.each(calls.as_compiled)
    except RuntimeError:  # it may need the variant's casts to run at all
        return
    _require_same(actual, wanted)


def _require_same(actual: list[Tensor], wanted: list[Tensor]) -> None:
    if len(actual) != len(wanted) or not all(map(_agree, actual, wanted)):
        raise CellError(Status.UNSUPPORTED, _IN_PYTHON)


def _allocate(calls: "_Calls") -> None:
    """Calls the program, and sets the tensors that it made back to before that step used them."""
    entries = python_state.tensor_entries(calls.roots)
    with _Writes(every=True) as first:
        calls.as_written(0)
    made = calls.new_tensors()
    with calls.undone(), _Writes(every=True) as second:
        calls.as_written(1)
        later = calls.new_tensors()
    if [tensor.shape for tensor in later] != [tensor.shape for tensor in made]:
        raise NewState
    for tensor, successor in zip(made, later, strict=True):
        # The first call's last writes are the step's own. Those before them set the tensor up.
        before, own = first.before(tensor), len(second.before(tensor))
        if successor is not tensor:  # each step replaces it, so its start can only be guessed
            tensor.data = torch.zeros_like(tensor)
        elif 0 < own <= len(before):
            tensor.untyped_storage().copy_(before[-own])
    first.undo(but=made)
    _put_back(entries)


class _Calls:
    """Calls the program as it is written, on the case's own objects."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self.roots = [(c.function, c.inputs, c.keywords) for c, step in steps if step == 0]
        self._given = python_state.tensors_held_by(self.roots)

    def new_tensors(self) -> list[Tensor]:
        given = set(map(id, self._given))
        return [t for t in python_state.tensors_held_by(self.roots) if id(t) not in given]

    def each(self, call: Callable[[int], list[Tensor]]) -> list[Tensor]:
        """Returns the outputs of all steps, then the state that they leave."""
        with self.undone():
            outputs = [output for step in range(len(self._steps)) for output in call(step)]
            return outputs + [tensor.clone() for tensor in self.new_tensors()]

    def as_written(self, step: int) -> list[Tensor]:
        case, own = self._steps[step]

        def varies(value: Any) -> bool:
            return isinstance(value, Tensor) and is_per_step(value)

        args, kwargs = tree_map(
            lambda value: value[own].clone() if varies(value) else value,
            (case.inputs, case.keywords),
            # The program may fill a list or a dict, so it must get the very one.
            is_leaf=lambda value: not any(map(varies, tree_leaves(value))),
        )
        objects = python_state.objects_held_by(self.roots)
        with torch.no_grad():
            outputs = returned.tensors_in(case.function(*args, **kwargs), objects)
        return [output.clone() for output in outputs]

    def as_compiled(self, step: int) -> list[Tensor]:
        """Only tensors are carried over to the next step."""
        with python_state.restored(self.roots):
            outputs = self.as_written(step)
            entries = python_state.tensor_entries(self.roots)
        _put_back(entries)
        return outputs

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        held = [(tensor, tensor.data) for tensor in python_state.tensors_held_by(self.roots)]
        writes = _Writes(every=False)
        try:
            with python_state.restored(self.roots), writes:
                yield
        finally:
            writes.undo()
            for tensor, data in held:
                tensor.data = data


class _Writes(TorchDispatchMode):
    """Keeps a copy of each storage from before its first write, or from before every one."""

    def __init__(self, *, every: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._every, self._copies = every, WeakIdKeyDictionary()

    def before(self, tensor: Tensor) -> list[torch.UntypedStorage]:
        is_dense = tensor.layout == torch.strided
        return list(self._copies.get(tensor.untyped_storage(), ())) if is_dense else []

    def undo(self, but: Sequence[Tensor] = ()) -> None:
        for tensor in filter(self.before, but):
            del self._copies[tensor.untyped_storage()]
        for storage, (first, *_) in self._copies.items():
            storage[: first.nbytes()].copy_(first)  # it may have grown

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = operations.named_arguments(func, args, kwargs or {})
        for tensor in tree_leaves([arguments.get(n) for n in operations.written_arguments(func)]):
            if isinstance(tensor, Tensor) and (self._every or not self.before(tensor)):
                storage = tensor.untyped_storage()
                self._copies.setdefault(storage, []).append(storage.clone())
        return func(*args, **kwargs or {})


def _put_back(entries: list[tuple[dict[Any, Any], Any, Tensor]]) -> None:
    for holder, key, tensor in entries:
        if isinstance(now := holder.get(key), Tensor) and now.shape == tensor.shape:
            holder[key] = tensor


def _agree(actual: Tensor, wanted: Tensor) -> bool:
    """Allows for rounding: a library may pick another kernel while its cache is empty."""
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        return False
    if not wanted.is_floating_point():
        return torch.equal(actual, wanted)
    share = torch.finfo(wanted.dtype).eps ** 0.5
    actual, wanted = actual.double(), wanted.double()
    typical = float(wanted[wanted != 0].abs().median().nan_to_num(0, 0))
    return torch.allclose(actual, wanted, share, share * typical, equal_nan=True)
