"""Detects what MLIR leaves undefined. A program that does it has no right answer to compare."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import torch
from iree.compiler import ir
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from harness.frontend.worker.readers.errors import Undefined
from harness.frontend.worker.readers.linalg.values import has_any, untracked

# The points of a vectorised region that take the current branch. None stands for all.
_active: ContextVar[Tensor | None] = ContextVar("active", default=None)
# By storage, for tensors that stem from `tensor.empty`: which elements nothing has written.
_unwritten = WeakIdKeyDictionary()


@contextlib.contextmanager
def only_where(condition: Tensor) -> Iterator[None]:
    with untracked():
        token = _active.set(among_active(condition))
    try:
        yield
    finally:
        _active.reset(token)


def among_active(mask: Tensor) -> Tensor:
    return mask if (active := _active.get()) is None else mask & active


def refuse(where: Callable[[], Tensor], reason: str, op: ir.Operation | None = None) -> None:
    """Raises Undefined if the mask holds at an active point, unless `op` is only speculated."""
    if has_any(lambda: among_active(where())) and not (op and _is_speculated(op)):
        raise Undefined(reason)


def _is_speculated(op: ir.Operation) -> bool:
    """Returns whether all that is computed from its result ends in a select, which can drop it."""
    pending, seen = list(op.results), set()
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if user.name == "arith.select" and use.operand_number:
                continue
            if not len(user.results) or len(user.regions):
                return False
            pending += [result for result in user.results if result not in seen]
            seen.update(user.results)
    return True


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    with untracked():
        tensor = torch.zeros((), dtype=dtype).expand(*shape) if shape else torch.zeros(()).to(dtype)
        _unwritten[tensor.untyped_storage()] = torch.ones((), dtype=torch.bool)
    return tensor


def note_writing(result: Tensor, before: Tensor, part: tuple[slice, ...]) -> None:
    """Notes that `result`, which is contiguous, is `before` with a part written."""
    with untracked():
        if (mask := _mask_of(before)) is not None:
            mask = mask.clone(memory_format=torch.contiguous_format)
            mask[part] = False
            _unwritten[result.untyped_storage()] = mask


def refuse_unwritten(tensor: Tensor, *, even_partly: bool = False) -> None:
    with untracked():
        mask = _mask_of(tensor)
        if mask is not None and mask.numel() and (mask.any() if even_partly else mask.all()):
            raise Undefined("it uses elements of a tensor.empty that nothing has written")


def _mask_of(tensor: Tensor) -> Tensor | None:
    mask: Tensor | None = _unwritten.get(tensor.untyped_storage())
    if mask is None or torch.compiler.is_exporting():
        return None
    return mask.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
