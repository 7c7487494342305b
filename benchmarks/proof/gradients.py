"""Random programs for --backward, which can be made to give a gradient with a fault.

They are the random graphs, small convolutional networks and transformer blocks. They avoid what
docs/faults.md says that IREE gets wrong: sums in f16 are short, and norms are computed in f32.
"""

import random
from itertools import pairwise

import torch
import torch.nn.functional as F

import harness
from benchmarks.proof import graphs
from benchmarks.proof.places import Places

ACTIVATIONS = (F.silu, F.silu, F.gelu, torch.relu, F.leaky_relu, torch.tanh)


def _term(places, x):
    """Marks one use of a tensor, which adds one term to its gradient."""
    x = places.at("dropped term", x, lambda _: x.detach() + 0 * x)
    return places.at("doubled term", x, lambda _: 2 * x - x.detach())


def _conv(places, x, w, stride):
    def conv(x, w):
        return F.conv2d(x, w, None, stride, w.shape[-1] // 2, groups=x.shape[1] // w.shape[1])

    def unflipped(_):
        other = conv(x, w.detach().flip(2, 3))
        return conv(x.detach(), w) + other - other.detach()

    x, w = _term(places, x), _term(places, w)
    return places.at("unflipped kernel", conv(x, w), unflipped) if w.shape[-1] > 1 else conv(x, w)


def _graph(rng):
    steps, inputs = graphs.drawn(rng, (*graphs.ROWS[:-1], 16))
    return lambda places, *given: graphs.computed(steps, given, lambda x: _term(places, x)), inputs


def _network(rng):
    channels = rng.choices((2, 4, 8, 12), k=rng.randint(2, 4))
    inputs = [torch.randn(rng.choice((1, 2)), channels[0], *rng.choices((5, 8, 9, 12), k=2))]
    layers = []
    for before, after in pairwise(channels):
        kernel, groups = rng.choice((1, 3, 3, 3, 5)), rng.choice((1, 1, 1, 2))
        w = torch.randn(after, before // groups, kernel, kernel)
        inputs += [w / w[0].numel() ** 0.5, 1 + 0.1 * torch.randn(after)]
        layers.append((rng.choice((1, 1, 2)), rng.random() < 0.4, rng.choice(ACTIVATIONS)))

    def program(places, x, *weights):
        each = zip(layers, weights[::2], weights[1::2], strict=True)
        for (stride, has_norm, activation), w, gain in each:
            y = _conv(places, x, w, stride)
            if has_norm:
                y = F.group_norm(y.float(), 2, _term(places, gain).float()).to(x.dtype)
            x = activation(y) + _term(places, x) if y.shape == x.shape else activation(y)
        return x

    return program, inputs


def _block(rng):
    tokens, heads, size = rng.choice((3, 8, 13, 16)), rng.choice((1, 2, 4)), rng.choice((8, 16))
    is_causal, activation, width = rng.random() < 0.5, rng.choice(ACTIVATIONS), heads * size
    weights = [torch.randn(width, width) * width**-0.5 for _ in range(6)]

    def program(places, x, gain, *weights):
        def linear(x, index):
            return F.linear(_term(places, x), _term(places, weights[index]))

        wide = _term(places, x).float()
        scale = (_term(places, wide).pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()
        normed = (wide * scale * gain.float()).to(x.dtype)
        q, k, v = (linear(normed, n).view(1, tokens, heads, size).transpose(1, 2) for n in range(3))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        x = _term(places, x) + mixed.transpose(1, 2).reshape(tokens, width)
        return _term(places, x) + linear(activation(linear(x, 3)) * linear(x, 4), 5)

    return program, [torch.randn(tokens, width), 1 + 0.1 * torch.randn(width), *weights]


def drawn(number):
    """Returns the program, which takes `Places` first, and its inputs."""
    rng = random.Random(f"gradients {number}")
    return rng.choices([_graph, _network, _block], [5, 3, 2])[0](rng)


@harness.case
def differentiable(number=0):
    program, inputs = drawn(number)
    return lambda *given: program(Places(), *given), tuple(inputs)
