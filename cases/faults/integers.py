"""Reduced cases of the faults in integers.toml."""

import torch

import harness


@harness.case
def floor_divide():
    return torch.floor_divide, (torch.tensor([2**24 + 1]), torch.tensor([1]))


@harness.case
def sum_of_bytes():
    return torch.sum, (torch.tensor([200, 3], dtype=torch.uint8),)


@harness.case
def clamp():
    return (lambda x: x.clamp(min=0.5)), (torch.tensor([0, 1]),)


@harness.case
def sort_of_flags():
    return (lambda x: x.sort().values), (torch.tensor([True, False]),)
