"""Programs that released versions of IREE get wrong, and one for a test's own fault."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def cosine():
    return torch.cos, (torch.randn(8, 8),)


@harness.case
def wide_attention(tokens=16, head_dim=256):
    q, k, v = (torch.randn(1, 1, tokens, head_dim) for _ in range(3))
    return F.scaled_dot_product_attention, (q, k, v)


@harness.case
def layer_norm(std=1.0):
    return (lambda x: F.layer_norm(x, (1280,))), (torch.randn(4, 1280) * std,)


@harness.case
def group_norm(size=16, std=1.0, mean=0.0):
    return (lambda x: F.group_norm(x, 2)), (torch.randn(1, 8, size, size) * std + mean,)


@harness.case
def peaked_attention():
    q, k, v = (torch.randn(1, 2, 64, 64) for _ in range(3))
    return F.scaled_dot_product_attention, (q * 8, k * 8, v)


@harness.case
def fully_masked_row():
    mask = torch.ones(1, 1, 16, 16, dtype=torch.bool)
    mask[..., 5, :] = False
    return F.scaled_dot_product_attention, (*(torch.randn(1, 1, 16, 64) for _ in range(3)), mask)


@harness.case
def negative_index():
    def program(cache, index, rows):
        cache[index] = rows

    return program, (torch.randn(16, 8), torch.tensor([2, -1]), torch.randn(2, 8))


@harness.case
def rank_2_mask():
    mask = torch.ones(16, 16, dtype=torch.bool).tril()
    return F.scaled_dot_product_attention, (*(torch.randn(1, 2, 16, 64) for _ in range(3)), mask)


@harness.case
def same_padding_even_kernel():
    return torch.nn.Conv2d(4, 4, 2, padding="same"), (torch.randn(1, 4, 8, 8),)


@harness.case
def padded_with_a_value():
    def program(x, weight):
        return F.conv2d(F.pad(x, (1, 1, 1, 1), value=0.05), weight)

    return program, (torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3))


@harness.case
def unflatten_to_one():
    return (lambda x: x.unflatten(-1, (1, -1)) * 2), (torch.randn(4, 8),)


@harness.case
def long_linear():
    return F.linear, (torch.rand(2, 8, 4096), torch.rand(8, 4096))


@harness.case
def rms_norm_of_small_values():
    return torch.nn.RMSNorm(64), (torch.randn(8, 64) * 1e-3,)


@harness.case
def to_uint8():
    return (lambda x: (x * 255).to(torch.uint8)), (torch.rand(8, 8),)
