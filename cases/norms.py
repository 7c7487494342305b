"""Norms and softmax."""

import torch
import torch.nn.functional as F
from inputs import Case, activations, biases, gains, with_outliers
from torch import Tensor

import harness


@harness.case
def layer_norm(
    tokens: int, features: int, std: float = 1.0, mean: float = 0.0, outliers: float = 1.0
) -> Case:
    def program(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, (features,), gain, bias)

    x = with_outliers(activations(1, tokens, features, std=std, mean=mean), outliers)
    return program, (x, gains(features), biases(features))


@harness.case
def modulated_layer_norm(tokens: int, features: int, std: float = 1.0) -> Case:
    """AdaLayerNorm: no weights of its own, but a scale and a shift from the timestep."""

    def program(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return F.layer_norm(x, (features,), eps=1e-6) * (1 + scale[:, None]) + shift[:, None]

    modulation = (activations(1, features, std=0.3) for _ in range(2))
    return program, (activations(1, tokens, features, std=std), *modulation)


@harness.case
def group_norm(channels: int, size: int, std: float = 1.0, mean: float = 0.0) -> Case:
    def program(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return F.group_norm(x, 32, gain, bias)

    x = activations(1, channels, size, size, std=std, mean=mean)
    return program, (x, gains(channels), biases(channels))


@harness.case
def rms_norm(
    tokens: int, features: int, fused: bool = False, std: float = 1.0, outliers: float = 1.0
) -> Case:
    """As Llama writes it, with a cast to float32 inside, or as PyTorch's own operation."""

    def program(x: Tensor, gain: Tensor) -> Tensor:
        if fused:
            return F.rms_norm(x, (features,), gain, 1e-5)
        wide = x.float()
        return gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)

    x = with_outliers(activations(1, tokens, features, std=std), outliers)
    return program, (x, gains(features))


@harness.case
def softmax(rows: int, columns: int, log: bool = False, std: float = 1.0) -> Case:
    def program(x: Tensor) -> Tensor:
        return F.log_softmax(x, dim=-1) if log else F.softmax(x, dim=-1)

    return program, (activations(rows, columns, std=std),)
