"""Layers in fp8, int8, int4 and MXFP4, written out as deployed models compute them."""

import torch
import torch.nn.functional as F
from inputs import Case, activations, weights
from torch import Tensor

import harness

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # the magnitudes of a 4-bit float


def _fp8(x: Tensor, scale: Tensor, form: str) -> Tensor:
    dtype = getattr(torch, f"float8_{form}")
    largest = torch.finfo(dtype).max
    return (x.float() / scale.float()).clamp(-largest, largest).to(dtype)


def _int8(x: Tensor, scale: Tensor) -> Tensor:
    return (x.float() / scale.float()).round().clamp(-127, 127).to(torch.int8)


def _nibbles(packed: Tensor) -> Tensor:
    """Unpacks two values from each byte, the low one first."""
    wide = packed.int()  # dividing uint8 crashes IREE's compiler
    return torch.stack([wide.bitwise_and(15), wide // 16], -1).flatten(-2)


@harness.case
def fp8_linear(
    tokens: int, features: int, out_features: int, form: str = "e4m3fnuz", fused: bool = False
) -> Case:
    """Activations are quantised with a fixed scale. `fused` uses torch._scaled_mm."""
    w = weights(out_features, features)
    scales = torch.tensor(1 / 32), w.abs().amax() / 200

    def program(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        codes = _fp8(x, x_scale, form)
        if fused:
            return torch._scaled_mm(codes, w.T, x_scale, w_scale, out_dtype=x.dtype)
        return (F.linear(codes.float(), w.float()) * x_scale.float() * w_scale.float()).to(x.dtype)

    return program, (activations(tokens, features), _fp8(w, scales[1], form), *scales)


@harness.case
def fp8_attention(
    heads: int, tokens: int, keys: int, head_dim: int, form: str = "e4m3fnuz"
) -> Case:
    """Q, K and V arrive in fp8, and the probabilities are quantised too."""
    scale = torch.tensor(1 / 32)
    q, k, v = (_fp8(activations(heads, n, head_dim), scale, form) for n in (tokens, keys, keys))

    def program(q: Tensor, k: Tensor, v: Tensor, scale: Tensor) -> Tensor:
        scores = q.float() @ k.float().mT * (scale.float() * scale.float() * head_dim**-0.5)
        probabilities = (scores.softmax(-1) * 224).to(v.dtype)
        weighed: Tensor = probabilities.float() @ v.float()
        return (weighed * (scale.float() / 224)).to(scale.dtype)

    return program, (q, k, v, scale)


@harness.case
def fp8_cache_write(slots: int, tokens: int, width: int, form: str = "e4m3fnuz") -> Case:
    def program(cache: Tensor, places: Tensor, keys: Tensor, scale: Tensor) -> None:
        cache[places] = _fp8(keys, scale, form)

    scale = torch.tensor(0.03)
    cache = _fp8(activations(slots, width), scale, form)
    return program, (cache, torch.randperm(slots)[:tokens], activations(tokens, width), scale)


@harness.case
def int8_linear(tokens: int, features: int, out_features: int) -> Case:
    """W8A8, with a scale for each token and for each output channel."""
    w = weights(out_features, features)
    w_scale = w.abs().amax(1) / 127

    def program(x: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
        scale = x.abs().amax(-1, keepdim=True).float() / 127
        return (torch._int_mm(_int8(x, scale), w.T).float() * scale * w_scale.float()).to(x.dtype)

    return program, (activations(tokens, features), _int8(w, w_scale[:, None]), w_scale)


@harness.case
def int8_conv(channels: int, out_channels: int, size: int, kernel: int) -> Case:
    """W8A8 with a fixed scale. PyTorch has no int8 conv, so the codes are summed in f32."""
    w = weights(out_channels, channels, kernel, kernel)
    w_scale = w.abs().amax((1, 2, 3), keepdim=True) / 127

    def program(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        sums = F.conv2d(_int8(x, x_scale).float(), w.float(), padding=kernel // 2)
        return (sums * x_scale.float() * w_scale.float().squeeze(1)).to(x.dtype)

    x = activations(1, channels, size, size)
    return program, (x, _int8(w, w_scale), torch.tensor(0.03), w_scale)


@harness.case
def int4_linear(tokens: int, features: int, out_features: int, group: int = 128) -> Case:
    """Each group of weights has a scale and a zero point."""
    groups = out_features, features // group
    packed = torch.randint(256, (*groups, group // 2), dtype=torch.uint8)
    scales = (torch.rand(*groups, 1) + 0.5) * features**-0.5 / 4

    def program(x: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        return F.linear(x, ((_nibbles(packed).to(x.dtype) - zeros) * scales).flatten(1))

    zeros = torch.randint(6, 10, (*groups, 1)).float()
    return program, (activations(tokens, features), packed, scales, zeros)


@harness.case
def mxfp4_linear(tokens: int, features: int, out_features: int) -> Case:
    """Each block of 32 weights shares a power of two, whose exponent has a bias of 127."""
    blocks = out_features, features // 32
    packed = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
    exponents = torch.randint(118, 122, (*blocks, 1), dtype=torch.uint8)

    def program(x: Tensor, packed: Tensor, exponents: Tensor, values: Tensor) -> Tensor:
        scales = (exponents.float() - 127).exp2().to(x.dtype)
        return F.linear(x, (values[_nibbles(packed).long()] * scales).flatten(1))

    values = torch.tensor([*_E2M1, *(-value for value in _E2M1)])
    return program, (activations(tokens, features), packed, exponents, values)
