"""Generates random errors of the size that correct floating-point code makes."""

import math

import numpy as np
import torch
from torch import Tensor

# One rounding's RMS error, in units in the last place.
RMS_ULPS = 1 / math.sqrt(12)
_FLOAT32_EXPONENT = 0x7F800000
# An approximation is accepted if it is exact for an operand about one rounding away.
APPROXIMATION_ERROR = 2.0**-23


class Noise:
    """Noise with unit RMS. It avoids torch's generator, to detect programs that use that one."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)
        # Never near zero, so that a few samples estimate an error's size well.
        sizes = np.linspace(0.5, 1.5, 128)
        self._levels = (np.concatenate([sizes, -sizes]) / np.sqrt(np.mean(sizes**2))).astype("f4")

    def sample(self, like: Tensor) -> Tensor:
        draws = np.frombuffer(self._generator.bytes(like.numel()), np.uint8)
        return torch.from_numpy(self._levels[draws]).reshape(like.shape)

    def perturbed(self, values: Tensor, relative_error: float) -> Tensor:
        return values * self.sample(values).mul_(relative_error).add_(1).to(values.dtype)


def magnitudes(values: Tensor) -> Tensor:
    """Returns absolute values in float32, with zero in place of an infinity or a NaN."""
    return values.detach().abs().float().nan_to_num_(0.0, 0.0, 0.0)


def rms(values: Tensor) -> float:
    return float(magnitudes(values).norm(dtype=torch.float64)) / math.sqrt(values.numel() or 1)


def relative_rounding(dtype: torch.dtype) -> float:
    """Returns one rounding's RMS error relative to the value, averaged over an octave."""
    return torch.finfo(dtype).eps * 0.72 * RMS_ULPS


def rounding_error(reference: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns each element's RMS error from rounding to `dtype`: zero where it is exact."""
    limits = torch.finfo(dtype)
    power_of_two = (reference.float().view(torch.int32) & _FLOAT32_EXPONENT).view(torch.float32)
    size = power_of_two.clamp_(min=limits.smallest_normal).mul_(limits.eps * RMS_ULPS)
    size = size.nan_to_num_(0.0, 0.0, 0.0)
    return size.masked_fill_(reference.to(dtype) == reference, 0.0)
