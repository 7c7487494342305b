"""Reduced cases of the faults in layout.toml."""

import torch

import harness


@harness.case
def unflatten():
    return (lambda x: x.unflatten(-1, (1, -1)) * 2), (torch.randn(2, 4),)


@harness.case
def pad_with_value():
    return (lambda x: torch.nn.functional.pad(x, (1, 1), value=0.05)), (torch.randn(2),)


@harness.case
def long_roll():
    return (lambda x: x.roll(3, 0).relu()), (torch.tensor([1.0, 2.0]).view(2, 1, 1),)


@harness.case
def pool_with_a_remainder():
    return (lambda x: torch.max_pool2d(x, 2)), (torch.ones(1, 1, 3, 2),)


@harness.case
def kth_integer():
    return (lambda x: x.kthvalue(1, 0, keepdim=True)), (torch.zeros(1, dtype=torch.int32),)


@harness.case
def unpool():
    inputs = torch.tensor([[[[1.0, 2.0]]]]), torch.tensor([[[[0, 11]]]])
    return (lambda x, places: torch.nn.functional.max_unpool2d(x, places, 3, 1)), inputs


@harness.case
def sample_beyond_the_border():
    def program(image, grid):
        return torch.nn.functional.grid_sample(image, grid, "bilinear", "border", True)

    return program, (torch.ones(1, 1, 2, 2), torch.full((1, 1, 1, 2), 2.0))


@harness.case
def flip_of_a_slice():
    return (lambda x: x[::2].flip(0)), (torch.randn(4),)


@harness.case
def replicate_and_crop():
    return (lambda x: torch.nn.functional.pad(x, (-1, 1, 0, 0), "replicate")), (
        torch.randn(1, 1, 2, 2),
    )
