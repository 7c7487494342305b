"""Autograd in a program: one that asks for gradients itself, and the one that --backward makes."""

import bisect
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker.user_code import override_origin

CallContext = Callable[[], contextlib.AbstractContextManager[Any]]
Origin = tuple[list[tuple[str, int]], str]  # the user's stack, and the module

_NO_DERIVATIVE = re.compile(
    r"derivative for \S+ is not implemented|\S+ is not differentiable with respect to [^.]+"
)


class UsesAutograd(CellError):
    """The program asked for a gradient, in an evaluation that was not recording."""

    def __init__(self) -> None:
        super().__init__(Status.UNSUPPORTED, "only the first call of a program may use autograd")


@contextlib.contextmanager
def recording() -> Iterator[None]:
    # The fused attention of PyTorch's CPU has a backward operation that IREE has no name for.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        yield


@contextlib.contextmanager
def outside_the_program(uses_autograd: bool) -> Iterator[None]:
    """A weight's first use may be under no_grad or in torch.func.grad, and its next one not."""
    if uses_autograd:
        with temporarily_clear_interpreter_stack(), torch.enable_grad():
            yield
    else:
        yield


@contextlib.contextmanager
def of_what_has_one() -> Iterator[None]:
    """A derivative that PyTorch lacks is no fault of a case that did not ask for it."""
    try:
        yield
    except RuntimeError as error:
        if lack := _NO_DERIVATIVE.search(str(error)):
            raise CellError(Status.UNSUPPORTED, f"in PyTorch, {lack[0]}") from None
        raise


def nodes_behind(outputs: Sequence[Tensor]) -> Iterator[Any]:
    pending, seen = [output.grad_fn for output in outputs], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            yield node


class Tape:
    """Remembers where each forward operation was called, and gives its backward that place."""

    def __init__(self, origin: Callable[[], Origin], around_each_call: CallContext) -> None:
        self._origin, self._around_each_call = origin, around_each_call
        self._starts: list[int] = []  # autograd numbers its nodes in order
        self._origins: list[Origin] = []

    def around_each_call(self) -> contextlib.AbstractContextManager[Any]:
        self._starts.append(torch.autograd._get_sequence_nr())  # type: ignore[attr-defined]
        self._origins.append(self._origin())
        return self._around_each_call()

    def gradients(
        self, outputs: Sequence[Tensor], cotangents: Sequence[Tensor], of: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """Returns None for a tensor that no output depends on."""
        with contextlib.ExitStack() as stack:
            for node in nodes_behind(outputs):
                node.register_prehook(self._entering(node, stack))
            return torch.autograd.grad(outputs, of, cotangents, allow_unused=True)

    def _entering(self, node: Any, stack: contextlib.ExitStack) -> Callable[[Any], None]:
        def enter(_gradients: Any) -> None:
            stack.close()
            if place := bisect.bisect_right(self._starts, node._sequence_nr()):
                stack.enter_context(override_origin(*self._origins[place - 1]))
                stack.enter_context(self._around_each_call())

        return enter
