"""Activations, position embeddings and sampling."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from inputs import Case, activations, weights
from torch import Tensor

import harness

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
}


@harness.case
def activation(
    kind: str, tokens: int, features: int, gated: bool = False, std: float = 1.0
) -> Case:
    """`kind` is silu, gelu, gelu_tanh or quick_gelu. Gated, these are SwiGLU and GEGLU."""
    function = _ACTIVATIONS[kind]

    def program(x: Tensor) -> Tensor:
        if gated:
            value, gate = x.chunk(2, dim=-1)
            return value * function(gate)
        return function(x)

    return program, (activations(1, tokens, features * (2 if gated else 1), std=std),)


@harness.case
def rotary(
    heads: int, tokens: int, head_dim: int, theta: float, position: int = 0, std: float = 1.0
) -> Case:
    """Angles are computed in float32 from integer positions, as Llama does."""

    def program(x: Tensor, positions: Tensor) -> Tensor:
        exponents = torch.arange(0, head_dim, 2).float() / head_dim
        angles = positions[:, None].float() * torch.exp(-math.log(theta) * exponents)
        angles = torch.cat([angles, angles], dim=-1)
        first, second = x.chunk(2, dim=-1)
        turned = torch.cat([-second, first], dim=-1)
        return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)

    x = activations(1, heads, tokens, head_dim, std=std)
    return program, (x, torch.arange(position, position + tokens))


@harness.case
def timestep_embedding(batch: int, features: int) -> Case:
    def program(timesteps: Tensor) -> Tensor:
        exponents = torch.arange(features // 2, dtype=torch.float32) / (features // 2)
        angles = timesteps[:, None].float() * torch.exp(-math.log(10000) * exponents)
        return torch.cat([angles.cos(), angles.sin()], dim=-1).to(timesteps.dtype)

    return program, (torch.randint(1000, (batch,)).float(),)


@harness.case
def guidance(channels: int, size: int, scale: float, std: float = 1.0) -> Case:
    """Classifier-free guidance, which magnifies the difference of two nearly equal predictions."""

    def program(plain: Tensor, prompted: Tensor) -> Tensor:
        return plain + scale * (prompted - plain)

    plain = activations(1, channels, size, size, std=std)
    return program, (plain, plain + activations(1, channels, size, size, std=std / 20))


@harness.case
def sample_tokens(batch: int, features: int, vocabulary: int, k: int = 1, std: float = 1.0) -> Case:
    """The likeliest token, or the `k` likeliest with their logits."""

    def program(hidden: Tensor, head: Tensor) -> Tensor | tuple[Tensor, ...]:
        logits = F.linear(hidden, head)
        return logits.argmax(-1) if k == 1 else tuple(logits.topk(k))

    return program, (activations(batch, features, std=std), weights(vocabulary, features, gain=3))
