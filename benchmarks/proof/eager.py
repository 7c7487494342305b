"""Runs a program in PyTorch in the place of a compiled one, which could be asked for its codes."""

from torch.utils._pytree import tree_leaves

from harness.frontend.worker import operations
from harness.frontend.worker.dtypes import to_numpy
from harness.frontend.worker.lockstep import YardstickMode


class _Observing(YardstickMode):
    def __init__(self):
        super().__init__()
        self.codes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        first = tree_leaves(result)[0]
        if operations.quantises(func, operations.named_arguments(func, args, kwargs or {}), first):
            self.codes.append(first.clone())
        return result


def outputs_and_codes(program, *inputs):
    with _Observing() as mode:
        outputs = tree_leaves(program(*inputs))
    return [*map(to_numpy, outputs)], [*map(to_numpy, mode.codes)]
