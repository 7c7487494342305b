"""Small models with what real ones have: keywords, tied weights, caches and hand-written norms."""

import dataclasses

import torch
import torch.nn.functional as F
from torch import nn

import harness


class RmsNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(width) * 0.1 + 1)

    def forward(self, x):
        wide = x.float()
        return self.gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(
            x.dtype
        )


class Layer(nn.Module):
    def __init__(self, width, slots):
        super().__init__()
        self.norm, self.qkv = RmsNorm(width), nn.Linear(width, 3 * width, bias=False)
        self.register_buffer("keys", torch.randn(1, 1, slots, width))
        self.register_buffer("values", torch.randn(1, 1, slots, width))

    def forward(self, x, position):
        q, k, v = self.qkv(self.norm(x))[None, None].chunk(3, -1)
        self.keys[:, :, position], self.values[:, :, position] = k, v
        return x + F.scaled_dot_product_attention(q, self.keys, self.values)[0, 0]


@dataclasses.dataclass
class Output:
    logits: torch.Tensor
    extras: dict


class Decoder(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.embed, self.head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.head.weight = self.embed.weight
        self.layers = nn.ModuleList(Layer(width, 8) for _ in range(2))

    def forward(self, token, *, position, temperature=1.0):
        x = self.embed(token)
        for layer in self.layers:
            x = layer(x, position)
        return Output(self.head(x) / temperature, {"hidden": x})


@harness.case(output="logits")
def decode(steps=3, words=50, width=32):
    tokens, positions = torch.randint(words, (steps, 1)), torch.arange(steps)[:, None]
    keywords = {"position": harness.per_step(positions), "temperature": 4.0}
    return Decoder(words, width), (harness.per_step(tokens),), keywords


@harness.case
def large_weights(rows=4):
    return nn.Linear(4200, 4200), (harness.dynamic(torch.randn(rows, 4200), 0),)


class Painter(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.first, self.shortcut = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 8, 1)
        self.norm, self.last = nn.GroupNorm(8, 8), nn.Conv2d(8, 3, 1)
        self.first.weight.data *= gain
        self.shortcut.weight.data *= gain

    def forward(self, z):
        return self.last(self.norm(self.shortcut(self.first(z))))


@harness.case(output="image")
def picture(gain=1.0):
    return Painter(gain), (torch.randn(1, 4, 4, 6),)
