"""Random tensors at the scales that trained models have."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
Case = tuple[Callable[..., Any], Tensors]


def activations(*shape: int, std: float = 1.0, mean: float = 0.0) -> Tensor:
    return torch.randn(shape) * std + mean


def with_outliers(tensor: Tensor, size: float) -> Tensor:
    """A transformer's residual stream has a few channels far larger than the rest."""
    tensor[..., 7::509] *= size
    return tensor


def weights(*shape: int, gain: float = 1.0) -> Tensor:
    """Scaled so that a layer's output is `gain` times as large as its input."""
    return torch.randn(shape) * (gain / math.sqrt(math.prod(shape[1:])))


def biases(size: int) -> Tensor:
    return torch.randn(size) * 0.1


def gains(size: int) -> Tensor:
    return 1 + torch.randn(size) * 0.1


def with_weights(
    program: Callable[..., Any], inputs: Tensors, parameters: Tensors, frozen: bool
) -> Case:
    """Frozen weights are constants in the module. Others are inputs, which compile far faster."""
    if frozen:
        return (lambda *given: program(*given, *parameters)), inputs
    return program, (*inputs, *parameters)
