"""Programs that IREE gets right and that a careless verdict would fail."""

import dataclasses
import functools

import torch
import torch.nn.functional as F
from torch import nn

import harness


@harness.case
def all_zeros():
    return (lambda x, w: x @ w), (torch.zeros(8, 32), torch.randn(32, 8))


@harness.case
def subnormals():
    return (lambda x, w: x @ w), (torch.randn(16, 32) * 1e-4, torch.randn(32, 16) * 1e-3)


@harness.case
def huge_values():
    return (lambda x, y: x * 3 + y), (torch.rand(16, 64) * 1.5e4, torch.rand(16, 64) * 1e4)


@harness.case
def rows_of_many_scales():
    scales = torch.logspace(-4, 3, 32)[:, None]
    return (lambda x, w: x @ w), (torch.randn(32, 64) * scales, torch.randn(64, 48))


@harness.case
def columns_of_many_scales():
    scales = torch.logspace(-4, 3, 48)
    x, w, b = torch.randn(32, 64), torch.randn(64, 48) * scales, torch.randn(48) * scales
    return (lambda x, w, b: x @ w + b), (x, w, b)


@harness.case
def one_element():
    return (lambda a, b: (a * b).float().sum().to(a.dtype)), (torch.randn(300), torch.randn(300))


@harness.case
def three_elements():
    return F.linear, (torch.randn(1, 512), torch.randn(3, 512), torch.randn(3))


@harness.case
def long_sum(terms=8192):
    return (lambda a, b: a @ b), (torch.rand(4, terms), torch.rand(terms, 8))


@harness.case
def pytorch_is_exact():
    x = torch.randint(1, 100, (8, 16)).float() * 3
    return (lambda x: x / 3 + 1), (x,)


@harness.case
def casts_inside():
    def program(x, gain):
        wide = x.float()
        return gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    return program, (torch.randn(8, 256), torch.randn(256))


@harness.case
def masks_with_finfo_min():
    def program(scores, keep):
        mask = torch.zeros_like(scores).masked_fill(~keep, torch.finfo(scores.dtype).min)
        return torch.softmax(scores + mask, -1, dtype=torch.float32).to(scores.dtype)

    return program, (torch.randn(2, 32, 32) * 8, torch.ones(32, 32, dtype=torch.bool).tril())


@harness.case
def returns_its_mask():
    def program(x, keep):
        return (x * 0.3).masked_fill(~keep, float("-inf"))

    return program, (torch.randn(16, 16), torch.ones(16, 16, dtype=torch.bool).tril())


@harness.case
def argmax_with_near_ties():
    return (lambda x, w: (x @ w).argmax(-1)), (torch.randn(1024, 64), torch.randn(64, 128))


@harness.case
def steps():
    def program(x, w):
        y = x @ w
        return y > 0.5, y.floor(), (y * 4).round().to(torch.int32), torch.where(y > 0, y, y * 0.1)

    return program, (torch.randn(128, 32), torch.randn(32, 128))


@harness.case
def duplicate_indices():
    def program(cache, index, rows):
        cache[index] = rows

    return program, (torch.randn(16, 8), torch.tensor([3, 5, 3, 3, 0]), torch.randn(5, 8))


@harness.case
def integers():
    return (lambda a, b: a * b + 1), (torch.arange(12).reshape(3, 4), torch.tensor([2, 3, 5, 7]))


@harness.case
def updates_a_cache():
    def program(cache, index, x):
        cache[index] = x * 2
        return x + 1

    cache = harness.dynamic(torch.randn(10, 8), 0)
    return program, (cache, torch.tensor([7, 2]), torch.randn(2, 8))


@harness.case
def updates_buffers():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.dropout = nn.Linear(8, 8), nn.Dropout(0.5)
            self.register_buffer("total", torch.randn(4, 8))
            self.register_buffer("calls", torch.tensor([3]), persistent=False)
            self.history = []

        def forward(self, x):
            self.history.append(x)
            self.total += self.dropout(self.linear(x))
            self.calls = self.calls + 1
            return x * len(self.history)

    return Counter(), (torch.randn(4, 8),)


@harness.case
def captures_weights():
    @dataclasses.dataclass
    class Output:
        hidden: torch.Tensor
        extras: dict

    weight, layer, cache = torch.randn(8, 8), nn.Conv1d(4, 4, 3, padding=1), torch.randn(4, 8)

    def program(inputs, scale, *, bias):
        hidden = layer(inputs["x"] @ weight) * scale + bias
        cache[1] = hidden[0, 2]
        return Output(hidden, {"weight": weight, "nothing": None})

    return functools.partial(program, bias=torch.randn(8)), ({"x": torch.randn(1, 4, 8)}, 0.5)


@harness.case
def transformer_layer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True, activation="gelu")
    return layer, (torch.randn(2, 24, 64),)


@harness.case
def pointwise_functions():
    def program(x):
        return x.exp(), x.tanh(), x.sin(), x.sigmoid(), F.gelu(x), F.silu(x), (x * x + 1).log()

    return program, (torch.randn(64, 64) * 2,)


@harness.case
def unusual_tensors():
    def program(x, small, scale, flags):
        return (x * 100).to(torch.uint8), small + 1, x * scale, scale + 1, ~flags, x[:0], x

    small = torch.arange(200, 208, dtype=torch.uint8)
    return program, (torch.rand(8, 8), small, torch.tensor(1.5), torch.tensor([True, False]))


@harness.case
def operations_that_iree_has_no_name_for():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True))

    def program(image, cache, position, rows):
        cache.index_copy_(0, position, rows)
        return layers(image), cache.mT * 2

    update = harness.dynamic(torch.randn(6, 8), 0), torch.tensor([1, 3]), torch.randn(2, 8)
    return program, (torch.randn(1, 3, 8, 8), *update)


@harness.case
def in_inference_mode():
    layer = nn.Linear(32, 32)

    @torch.inference_mode()
    def program(x):
        return layer(x).view(16, 4, 8).transpose(0, 1).contiguous().float().softmax(-1)

    return program, (torch.randn(16, 32),)


@harness.case
def sorts_equal_integers():
    return torch.sort, (torch.randint(3, (4, 64)),)


@harness.case
def returns_a_finfo_min_mask():
    def program(scores, keep):
        return (scores * 1.1).masked_fill(~keep, torch.finfo(scores.dtype).min)

    return program, (torch.randn(16, 16), torch.ones(16, 16, dtype=torch.bool).tril())


@harness.case
def grows_its_caches():
    class Cache:
        keys = None

    def program(pairs, cache, total, x):
        pairs["k"] = torch.cat([pairs["k"], x])
        cache.keys = x * 3
        total.data = total + x
        return x + 1

    return program, ({"k": torch.randn(3, 8)}, Cache(), torch.randn(1, 8), torch.randn(1, 8))


@harness.case
def composite_view_alone():
    return (lambda x: x.mT * 1.1), (harness.dynamic(torch.randn(6, 8), 0),)
