"""Reduced cases of the faults in products.toml."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def matmul_argmax(rows=8, features=576, columns=1024):
    inputs = torch.randn(rows, features), torch.randn(columns, features)
    return (lambda x, w: F.linear(x, w).argmax(-1)), inputs


@harness.case
def batched_linear(features=320, columns=1280):
    return F.linear, (torch.randn(2, 1, features), torch.randn(columns, features))


@harness.case
def constant_weight():
    return torch.nn.Linear(2, 2, bias=False), (torch.randn(2, 2),)


@harness.case
def narrow_conv(channels=128, size=8):
    inputs = torch.randn(1, channels, size, size), torch.randn(8, channels, 3, 3)
    return (lambda x, w: F.conv2d(x, w, padding=1)), inputs


@harness.case
def same_padding():
    inputs = torch.randn(1, 1, 4, 4), torch.randn(1, 1, 2, 2)
    return (lambda x, w: F.conv2d(x, w, padding="same")), inputs


@harness.case
def signed_bytes():
    ones = torch.ones(32, 8, dtype=torch.int8)
    return torch._int_mm, (-ones, ones.T.contiguous())


@harness.case
def empty_product():
    return torch.addmm, (torch.randn(2, 3), torch.randn(2, 0), torch.randn(0, 3))


@harness.case
def grouped_conv():
    inputs = torch.ones(1, 2, 6, 2), torch.ones(14, 1, 3, 2)
    return (lambda x, w: F.conv2d(x, w, padding=1, groups=2)), inputs


@harness.case
def one_row_product():
    return F.linear, (torch.randn(1, 128), torch.randn(32, 128))
