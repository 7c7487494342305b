"""Small programs for the emulator's tests."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def add():
    return torch.add, (torch.randn(64), torch.randn(64))


@harness.case
def product():
    return torch.matmul, (harness.dynamic(torch.randn(32, 64), 0), torch.randn(64, 32))


@harness.case
def quiet_last_rows(rows=4):
    """IREE's default epsilon is not PyTorch's, which shows from the third row on."""
    x = torch.randn(rows, 64)
    x[2:] *= 1e-4
    return (lambda x: F.rms_norm(x * 2, (64,))), (x * 10,)


@harness.case
def denormal_products():
    return torch.mul, (torch.rand(64) * 1e-20, torch.rand(64) * 1e-20)
