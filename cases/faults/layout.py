"""Reduced cases of the faults in layout.toml."""

import torch

import harness


@harness.case
def unflatten():
    return (lambda x: x.unflatten(-1, (1, -1)) * 2), (torch.randn(2, 4),)


@harness.case
def pad_with_value():
    return (lambda x: torch.nn.functional.pad(x, (1, 1), value=0.05)), (torch.randn(2),)
