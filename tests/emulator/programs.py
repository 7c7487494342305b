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


@harness.case
def tiled_product():
    """Its waves exchange tiles through LDS."""
    return torch.matmul, (torch.randn(64, 256), torch.randn(256, 64))


@harness.case
def duplicate_rows(is_read=False):
    """Several workgroups write each row."""

    def program(cache, index, rows):
        written = cache.index_put((index,), rows)
        return written.sum(0) if is_read else written

    return program, (torch.randn(8, 64), torch.randint(8, (64,)), torch.randn(64, 64))


@harness.case
def fp8_product(form="e4m3fn"):
    codes = torch.randn(2, 64, 128).to(getattr(torch, f"float8_{form}"))
    return (lambda a, b: F.linear(a.float(), b.float()).to(a.dtype)), tuple(codes)
