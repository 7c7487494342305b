"""Allocates the state that a program makes in its first call, such as an empty KV cache.

One compiled function serves every step, so its state must exist before the first. The program is
called once, and the tensors that it made are set back to how they were before that step used them.
"""

import contextlib
from collections.abc import Iterable, Iterator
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

_GROWS = "state that grows cannot be fed back; update a cache of a fixed size in place"
_IN_PYTHON = (
    "the program's steps differ by more than its tensors, as when a position is counted in Python, "
    "so one compiled function cannot serve them. Give such a value as a harness.per_step input, "
    "and allocate the state in the case"
)


class NewState(CellError):
    """A step left tensors that the next step would need, and that no argument stands for."""

    def __init__(self, cause: str = _GROWS) -> None:
        super().__init__(Status.UNSUPPORTED, cause)


def allocate(case: LoadedCase, steps: int) -> None:
    """Changes the case's own objects. Raises NewState unless every step then gives what it gave."""
    calls = _Calls(case)
    with as_cell_error(Status.CASE_ERROR), torch.no_grad():
        with calls.undone():
            wanted = [output for step in range(steps) for output in calls.call(step)]
            wanted += [tensor.clone() for tensor in calls.new_tensors()]
        _allocate(calls)
        with calls.undone():
            actual = [output for step in range(steps) for output in calls.call_as_compiled(step)]
            actual += [tensor.clone() for tensor in calls.new_tensors()]
    if len(actual) != len(wanted) or not all(map(_agree, actual, wanted)):
        raise NewState(_IN_PYTHON)


def _allocate(calls: "_Calls") -> None:
    entries = python_state.tensor_entries(calls.roots)
    with _Writes(every=True) as first:
        calls.call(0)
    made = calls.new_tensors()
    with calls.undone(), _Writes(every=True) as second:
        calls.call(1)
        later = calls.new_tensors()
    if [tensor.shape for tensor in later] != [tensor.shape for tensor in made]:
        raise NewState
    for tensor, successor in zip(made, later, strict=True):
        # The first call's last writes are the step's own. Those before them set the tensor up.
        before, own = first.before(tensor), len(second.before(tensor))
        if successor is not tensor:  # each step replaces it, so its start can only be guessed
            tensor.set_(torch.zeros_like(tensor))  # type: ignore[call-overload]
        elif 0 < own <= len(before):
            tensor.untyped_storage().copy_(before[-own])
    first.undo(calls.given)
    _put_back(entries)


class _Calls:
    """Calls the program as it is written, on the case's own objects."""

    def __init__(self, case: LoadedCase) -> None:
        self._case, self.roots = case, (case.function, case.inputs, case.keywords)
        self.given = python_state.tensors_held_by(self.roots)

    def new_tensors(self) -> list[Tensor]:
        given = set(map(id, self.given))
        return [t for t in python_state.tensors_held_by(self.roots) if id(t) not in given]

    def call(self, step: int) -> list[Tensor]:
        def varies(value: Any) -> bool:
            return isinstance(value, Tensor) and is_per_step(value)

        args, kwargs = tree_map(
            lambda value: value[step].clone() if varies(value) else value,
            (self._case.inputs, self._case.keywords),
            # The program may fill a list or a dict, so it must get the very one.
            is_leaf=lambda value: not any(map(varies, tree_leaves(value))),
        )
        objects = python_state.objects_held_by(self.roots)
        outputs = returned.tensors_in(self._case.function(*args, **kwargs), objects)
        return [output.clone() for output in outputs]

    def call_as_compiled(self, step: int) -> list[Tensor]:
        """Only tensors are carried over to the next step."""
        with python_state.restored(self.roots):
            outputs = self.call(step)
            entries = python_state.tensor_entries(self.roots)
        _put_back(entries)
        return outputs

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        tensors = python_state.tensors_held_by(self.roots)
        with python_state.restored(self.roots), _Writes(every=False) as writes:
            yield
        writes.undo(tensors)


class _Writes(TorchDispatchMode):
    """Keeps a copy of each storage from before its first write, or from before every one."""

    def __init__(self, *, every: bool) -> None:
        super().__init__()
        self._every, self._copies = every, WeakIdKeyDictionary()

    def before(self, tensor: Tensor) -> list[torch.UntypedStorage]:
        is_dense = tensor.layout == torch.strided
        return list(self._copies.get(tensor.untyped_storage(), ())) if is_dense else []

    def undo(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if before := self.before(tensor):
                tensor.untyped_storage().copy_(before[0])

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
