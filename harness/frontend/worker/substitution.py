"""Puts an evaluation's own tensors and types in the place of the user's, in every call of torch."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._functorch import eager_transforms, vmap
from torch.autograd.function import _SingleLevelFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from harness.frontend.worker import gradients
from harness.frontend.worker.quantised import with_wide_scales


class Substituting(TorchFunctionMode):
    def __init__(
        self,
        substitute: Callable[[Any], Any],
        around_each_call: gradients.CallContext,
        *,
        upcast: bool,
        uses_autograd: bool,
    ) -> None:
        super().__init__()
        self._substitute, self._around_each_call = substitute, around_each_call
        self._upcast, self._uses_autograd = upcast, uses_autograd
        self.fills_grads = False  # whether the program called `backward`

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_backward = func is torch.autograd.backward or func is Tensor.backward
        self.fills_grads |= is_backward
        if (is_backward or func is torch.autograd.grad) and not self._uses_autograd:
            raise gradients.UsesAutograd
        if self._upcast and func in (Tensor.half, Tensor.bfloat16):
            func = Tensor.float
        with self._around_each_call():
            args, kwargs = tree_map(self._substitute, (args, kwargs or {}), is_leaf=_is_size)
            if func == Tensor.data.__set__ and args[0].shape == args[1].shape:  # type: ignore[attr-defined]
                args[0].copy_(args[1])  # unlike the assignment, this can be traced and exported
                return None
            if func is torch._scaled_mm:
                args, kwargs = with_wide_scales(*args, **kwargs)
            return func(*args, **kwargs)

    @contextlib.contextmanager
    def reaching_further(self) -> Iterator[None]:
        """Reaches the places that a torch function mode does not.

        Those are the arguments of torch.func.grad, of vmap and of a custom autograd.Function, and
        code that runs in the backward pass, such as a hook or a checkpoint.
        """
        wrap = eager_transforms._wrap_tensor_for_grad
        batch = vars(vmap)["_add_batch_dim"]
        run_backward = vars(torch.autograd)["_engine_run_backward"]

        def wrapping(value: Any, level: int) -> Any:
            if not self._uses_autograd:
                raise gradients.UsesAutograd
            return wrap(self._substituted(value), level)

        def batching(value: Any, *place: int) -> Any:
            return batch(self._substituted(value), *place)

        def applying(function: Any, *args: Any, **kwargs: Any) -> Any:
            args = tuple(map(self._substituted, args))
            return super(_SingleLevelFunction, function).apply(*args, **kwargs)  # type: ignore[misc]

        def running_backward(*args: Any, **kwargs: Any) -> Any:
            with self:
                return run_backward(*args, **kwargs)

        patches: list[tuple[Any, str, Any]] = [
            (eager_transforms, "_wrap_tensor_for_grad", wrapping),
            (vmap, "_add_batch_dim", batching),
        ]
        if self._uses_autograd:
            patches.append((_SingleLevelFunction, "apply", classmethod(applying)))
            patches.append((torch.autograd, "_engine_run_backward", running_backward))
        with contextlib.ExitStack() as stack:
            for patch in patches:
                stack.enter_context(_replaced(*patch))
            yield

    def _substituted(self, value: Any) -> Any:
        with torch._C.DisableTorchFunction():  # as it is inside the mode
            return self._substitute(value)


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before) if before else delattr(owner, name)


def _is_size(value: object) -> bool:
    return isinstance(value, torch.Size)
