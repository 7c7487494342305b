"""Finds out whether putting a case's modules in eval mode changed what they compute."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from harness.frontend.worker.lockstep import YardstickMode
from harness.frontend.worker.program import Program


@contextlib.contextmanager
def noting_readers(program: Program) -> Iterator[None]:
    """Notes the modules that look at their mode. Only they can depend on it."""

    def read(module: nn.Module) -> Any:
        if id(module) in program.put_in_eval:
            program.read_their_mode.setdefault(id(module), module)
        return vars(module)["training"]

    nn.Module.training = property(read, lambda m, mode: vars(m).update(training=mode))  # type: ignore[assignment]
    try:
        yield
    finally:
        del nn.Module.training


def remark_on(program: Program) -> str:
    """Returns words to add to the name of the reference, or none if the mode makes no change."""
    if not (modules := list(program.read_their_mode.values())):
        return ""
    in_eval = _outputs(program)
    try:
        for module in modules:
            module.training = True
        in_training = _outputs(program)
    except Exception:  # as a batch norm of one row does
        in_training = []
    finally:
        for module in modules:
            module.training = False
    if len(in_eval) == len(in_training) and all(map(_is_alike, in_eval, in_training)):
        return ""
    leaves = [module for module in modules if not any(module.children())] or modules
    kinds = ", ".join(dict.fromkeys(type(module).__name__ for module in leaves))
    return (
        f" in eval mode, which changes what the program computes ({kinds}). "
        "For training mode, use @harness.case(training=True)"
    )


def _outputs(program: Program) -> list[Tensor]:
    twin = copy.copy(program)
    twin._make_slots()  # training may use more of them
    with torch.random.fork_rng(), YardstickMode():
        evaluation = Program.evaluate(twin, lambda slot: slot.stored.clone())
    changed = [t for slot, t in evaluation.final.items() if t._version]
    return [*evaluation.returned, *changed]


def _is_alike(one: Tensor, other: Tensor) -> bool:
    """Allows for roundings, since some modules take a faster path in eval mode."""
    if one.shape != other.shape or not one.is_floating_point():
        return torch.equal(one, other)
    share, one, other = 16 * torch.finfo(one.dtype).eps, one.double(), other.double()
    one, other = (each.nan_to_num(0.0, 0.0, 0.0) for each in (one, other))
    return bool((one - other).norm() <= share * one.norm())
