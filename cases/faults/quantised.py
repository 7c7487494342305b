"""Reduced cases of the faults in quantised.toml."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def pointwise_conv(dtype="int8"):
    shapes = (1, 320, 32, 32), (640, 320, 1, 1)
    x, w = (torch.randint(-127, 128, shape).to(getattr(torch, dtype)) for shape in shapes)
    return (lambda x, w: F.conv2d(x.float(), w.float())), (x, w)
