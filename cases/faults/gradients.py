"""Reduced cases of the faults in gradients.toml, which --backward meets in everyday layers."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def column_sums(rows=333):
    return (lambda x: x.sum(0)), (torch.randn(rows, 64),)


@harness.case
def crop():
    return (lambda x: F.pad(x, (0, -1))), (torch.randn(4, 4),)


@harness.case
def offset_group_norm():
    return (lambda x: F.group_norm(x, 2)), (torch.randn(1, 4, 16, 16) + 2,)


@harness.case
def mean_loss():
    return F.cross_entropy, (torch.randn(4, 6), torch.randint(6, (4,)))


@harness.case
def gather_by_int32(dtype="int32"):
    indices = torch.randint(4, (3, 2), dtype=getattr(torch, dtype))
    return (lambda x, i, j, k: x[i, j, k]), (torch.randn(4, 4, 4, 4), *indices.clone())
