"""Reduced cases of the faults in pointwise.toml."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def silu():
    return F.silu, (torch.linspace(-12, -11.2, 4),)


@harness.case
def sin():
    return torch.sin, (torch.tensor([-1e-8, -1e-7, -1e-6, -1e-5]),)


@harness.case
def to_uint8():
    return (lambda x: x.to(torch.uint8)), (torch.linspace(128, 255, 16),)


@harness.case
def and_operator():
    return (lambda a, b: a & b), (torch.tensor(True), torch.tensor([True, False]))


@harness.case
def to_fp8(values=(0.0150, 0.0154, -0.0155, 0.02)):
    return (lambda x: x.to(torch.float8_e4m3fn)), (torch.tensor(values),)


@harness.case
def divide_bytes():
    return (lambda x: x // 16), (torch.zeros(1, dtype=torch.uint8),)


@harness.case
def drop_everything():
    return (lambda x: F.dropout(x, 1.0, training=True)), (torch.ones(1),)


@harness.case
def fmod():
    return torch.fmod, (torch.tensor([7.31, -5.17]), torch.tensor([0.207, 0.0313]))


@harness.case
def ldexp():
    return torch.ldexp, (torch.ones(8), torch.linspace(10.3, 14.7, 8))


@harness.case
def lerp():
    return torch.lerp, (torch.ones(1), torch.ones(1, 1, 1), torch.ones(1, 1))


@harness.case
def to_f16():
    return torch.Tensor.half, (torch.tensor([1e-5, 3e-5, 5e-5, 1.0]),)


@harness.case
def nearest_pixel():
    return (lambda x: F.interpolate(x, 5, mode="nearest-exact")), (torch.randn(1, 1, 16),)
