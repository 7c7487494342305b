"""Convolutions."""

import torch
import torch.nn.functional as F
from inputs import Case, activations, biases, weights, with_weights
from torch import Tensor

import harness


@harness.case
def conv2d(
    channels: int,
    out_channels: int,
    size: int,
    kernel: int = 3,
    stride: int = 1,
    padding: str = "same",
    upsample: bool = False,
    img2col: bool = False,
    batch: int = 1,
    std: float = 1.0,
    after_silu: bool = True,
    frozen: bool = False,
) -> Case:
    """`padding` is same, none, or trailing: the VAE encoder's one row and column at the end."""
    border = {"same": kernel // 2, "none": 0, "trailing": 0}[padding]

    def program(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if upsample:
            x = F.interpolate(x, scale_factor=2.0, mode="nearest")
        if padding == "trailing":
            x = F.pad(x, (0, 1, 0, 1))
        if img2col:
            return _as_matmul(F.pad(x, (border,) * 4), weight, bias, stride)
        return F.conv2d(x, weight, bias, stride, border)

    x = activations(batch, channels, size, size, std=std)
    parameters = weights(out_channels, channels, kernel, kernel), biases(out_channels)
    # Most convolutions follow a SiLU, whose mostly positive values make sums grow.
    return with_weights(program, (F.silu(x) if after_silu else x,), parameters, frozen)


def _as_matmul(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    kernel = weight.shape[-1]
    side = (x.shape[-1] - kernel) // stride + 1
    span = (side - 1) * stride + 1
    taps = [(row, column) for row in range(kernel) for column in range(kernel)]
    patches = [x[:, :, r : r + span : stride, c : c + span : stride] for r, c in taps]
    columns = torch.stack(patches, dim=2).flatten(1, 2).flatten(2)
    return (weight.flatten(1) @ columns + bias[:, None]).reshape(x.shape[0], -1, side, side)
