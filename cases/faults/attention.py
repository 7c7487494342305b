"""Reduced cases of the faults in attention.toml."""

import torch
from torch.nn.functional import scaled_dot_product_attention as attention

import harness


@harness.case
def plain(tokens=2, head_dim=2, std=1.0):
    q, k, v = (torch.randn(1, 1, tokens, head_dim) for _ in range(3))
    return attention, (q * std, k * std, v)


@harness.case
def fully_masked_row():
    mask = torch.tensor([[[[True, True], [False, False]]]])
    return attention, (*torch.randn(3, 1, 1, 2, 2), mask)


@harness.case
def rank_2_mask():
    return attention, (*torch.randn(3, 1, 1, 2, 2), torch.ones(2, 2).bool().tril())


@harness.case
def dynamic_length(keys=200, head_dim=64):
    k, v = (harness.dynamic(torch.randn(1, 1, keys, head_dim), 2) for _ in range(2))
    return attention, (torch.randn(1, 1, 1, head_dim), k, v)


@harness.case
def odd_length(keys=15):
    return attention, (torch.randn(1, 1, 1, 1), *torch.randn(2, 1, 1, keys, 1))


@harness.case
def expanded_query():
    def program(q, k, v):
        return attention(q.expand(2, 2, 1, 2), k, v, enable_gqa=True)

    return program, (torch.randn(2, 1, 1, 2), *torch.randn(2, 2, 1, 3, 2))


@harness.case
def rolled_values():
    def program(q, k, v):
        return attention(q, k, v.roll(-1, 1).reshape(2, 1, 2, 2), scale=0.1)[..., 1:]

    return program, (torch.randn(2, 1, 1, 1), torch.randn(2, 1, 2, 1), torch.randn(2, 2, 2))
