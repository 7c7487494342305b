"""Reduced cases of the faults in norms.toml."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def layer_norm(rows=1, features=1024, std=1.0):
    return (lambda x: F.layer_norm(x, (features,))), (torch.randn(rows, features) * std,)


@harness.case
def group_norm(groups=32, channels=512, size=32):
    return (lambda x: F.group_norm(x, groups)), (torch.randn(1, channels, size, size),)


@harness.case
def rms_norm():
    return (lambda x: F.rms_norm(x, (4,))), (torch.randn(2, 4) * 1e-3,)


@harness.case
def affine_layer_norm(rows=77, features=768):
    inputs = torch.randn(1, rows, features), *torch.randn(2, features)
    return (lambda x, gain, bias: F.layer_norm(x, (features,), gain, bias)), inputs


@harness.case
def softmax_with_arange():
    return (lambda x: (x + torch.arange(16)).softmax(-1)), (torch.randn(4, 16),)


@harness.case
def short_vector():
    return torch.linalg.vector_norm, (torch.tensor([1e-4, 1e-4]),)


@harness.case
def log_softmax_of_first_axis():
    return (lambda x: x.log_softmax(0)), (torch.randn(2, 3, 3, 4),)
