"""A user's case file: layers of common models at their real widths, with weights as constants."""

import torch
import torch.nn.functional as F
from torch import nn

import harness


class GatedMlp(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        normed = self.norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class SelfAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return self.norm(x + self.out(mixed))


class Residual(nn.Sequential):
    def forward(self, x):
        return F.relu(x + super().forward(x))


@harness.case
def smollm_mlp(tokens=64):
    return GatedMlp(576, 1536), (torch.randn(1, tokens, 576),)


@harness.case
def bert_attention(tokens=128):
    return SelfAttention(768, 12), (torch.randn(1, tokens, 768),)


@harness.case
def resnet_block(size=28):
    first, second = ((nn.Conv2d(128, 128, 3, padding=1), nn.BatchNorm2d(128)) for _ in range(2))
    return Residual(*first, nn.ReLU(), *second).eval(), (torch.randn(1, 128, size, size),)


@harness.case
def vit_patches(size=224):
    return nn.Conv2d(3, 768, 16, stride=16), (torch.randn(1, 3, size, size),)


@harness.case
def unet_norm(size=32):
    return nn.Sequential(nn.GroupNorm(32, 320), nn.SiLU()), (torch.randn(1, 320, size, size),)


@harness.case
def classifier(batch=8):
    pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    head = nn.Sequential(*pooled, nn.Linear(2048, 1000), nn.LogSoftmax(-1))
    return head, (torch.randn(batch, 2048, 7, 7),)
