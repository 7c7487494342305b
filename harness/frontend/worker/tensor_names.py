"""Finds what the user calls each input and weight of a case."""

import contextlib
import inspect

from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_flatten_with_path

from harness.frontend.worker.loading import LoadedCase

UNNAMED = "captured tensor"


def names_of(case: LoadedCase, inputs: list[Tensor], modules: list[nn.Module]) -> dict[int, str]:
    """Keyed by each tensor's id. A better name replaces a worse one."""
    function = case.function
    names = {}
    if inspect.isfunction(function):
        with contextlib.suppress(ValueError):  # an empty cell
            names = {id(v): k for k, v in inspect.getclosurevars(function).nonlocals.items()}
    for module in modules:
        names |= {id(t): name for name, t in [*vars(module).items(), *module._buffers.items()]}
    if isinstance(function, nn.Module):
        held = [*function.named_buffers(), *function.named_parameters()]
        names |= {id(tensor): name for name, tensor in held}
    names |= {id(tensor): f"input {index}" for index, tensor in enumerate(inputs)}
    with contextlib.suppress(ValueError, TypeError):  # builtins have no signature
        signature = inspect.signature(getattr(function, "forward", function))
        bound = signature.bind(*case.inputs).arguments
        names |= {id(value): name for name, value in bound.items()}
    for (first, *rest), leaf in tree_flatten_with_path(dict(case.keywords))[0]:
        names[id(leaf)] = f"{getattr(first, 'key', first)}{keystr(tuple(rest))}"
    return names
