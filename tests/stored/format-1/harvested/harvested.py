"""Written by `numerics harvest`. Edit it freely."""

from pathlib import Path

import torch
from safetensors import safe_open

import harness

aten = torch.ops.aten


def saved(name):
    with safe_open(Path(__file__).with_name("harvested.safetensors"), "pt") as file:
        return file.get_tensor(name)


def like(shape, mean, std):
    return torch.randn(shape) * std + mean


@harness.case(tags=['matmul'])
def matmul_4x8_8x4():
    'cases.py:8'
    x0 = like((4, 8), mean=0.00656, std=1.02)
    x1 = like((8, 4), mean=0.179, std=1.09)

    def program(x0, x1):
        return aten.matmul(x0, x1)

    return program, (x0, x1)
