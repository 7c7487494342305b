"""Attention, fused and decomposed."""

import torch
import torch.nn.functional as F
from inputs import Case, activations, weights, with_weights
from torch import Tensor

import harness


@harness.case
def attention(
    heads: int,
    tokens: int,
    head_dim: int,
    keys: int | None = None,
    kv_heads: int | None = None,
    mask: str = "none",
    fused: bool = True,
    batch: int = 1,
    std: float = 1.0,
    dynamic_keys: bool = False,
) -> Case:
    """`mask` is none, causal, padding (boolean) or additive (causal, with finfo.min).

    `keys` and `kv_heads` default to `tokens` and `heads`. `std` is that of Q and K.
    """
    keys, kv_heads = keys or tokens, kv_heads or heads
    earlier = torch.ones(1, 1, tokens, keys, dtype=torch.bool).tril(keys - tokens)
    unpadded = (torch.arange(keys) < max(1, keys * 3 // 4)).expand(batch, 1, 1, keys)
    visible = {"none": (), "causal": (), "padding": (unpadded,), "additive": (earlier,)}[mask]

    def program(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None = None) -> Tensor:
        if mask == "additive" and allowed is not None:
            allowed = q.new_zeros(allowed.shape).masked_fill(~allowed, torch.finfo(q.dtype).min)
        if not fused:
            return _decomposed(q, k, v, earlier if mask == "causal" else allowed)
        return F.scaled_dot_product_attention(
            q, k, v, allowed, is_causal=mask == "causal", enable_gqa=kv_heads != heads
        )

    q = activations(batch, heads, tokens, head_dim, std=std)
    k = activations(batch, kv_heads, keys, head_dim, std=std)
    v = activations(batch, kv_heads, keys, head_dim)
    if dynamic_keys:
        k, v = harness.dynamic(k, 2), harness.dynamic(v, 2)
    return program, (q, k, v, *visible)


def _decomposed(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """As Hugging Face's eager attention does it, with the softmax in float32."""
    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = (t[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for t in (k, v))
    scores = (q @ k.mT) * q.shape[-1] ** -0.5
    if mask is not None and mask.dtype == torch.bool:
        scores = scores.masked_fill(~mask, float("-inf"))
    elif mask is not None:
        scores = scores + mask
    return torch.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype) @ v


@harness.case
def projected_attention(
    heads: int, tokens: int, head_dim: int, batch: int = 1, std: float = 1.0, frozen: bool = False
) -> Case:
    """Projections, then attention as FX decomposes it: the scale's root on both Q and K."""
    width, root_scale = heads * head_dim, head_dim**-0.25

    def program(x: Tensor, *matrices: Tensor) -> Tensor:
        q, k, v = (F.linear(x, w).view(batch, tokens, heads, -1).transpose(1, 2) for w in matrices)
        scores = (q * root_scale) @ (k.transpose(-2, -1) * root_scale)
        return torch.softmax(scores, dim=-1) @ v

    matrices = tuple(weights(width, width) for _ in range(3))
    return with_weights(program, (activations(batch, tokens, width, std=std),), matrices, frozen)
