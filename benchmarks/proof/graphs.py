"""Random graphs of everyday operations, on small tensors that are often tiny or constant.

A graph's number fixes its operations and shapes, and the cell's seed its values. The graphs avoid
what docs/faults.md says that IREE gets wrong: sums are short, and norms are computed in f32.
"""

import random

import torch
import torch.nn.functional as F

import harness

ROWS, COLUMNS = (1, 1, 2, 3, 4, 8, 24), (1, 2, 3, 4, 8, 8, 12, 16)
DRAWS = {
    "normal": torch.randn,
    "positive": torch.rand,
    "tiny": lambda *shape: torch.randn(shape) * 1e-3,
    "constant": lambda *shape: torch.full(shape, 0.1 + 2 * torch.rand(()).item()),
    "ones": torch.ones,
    "whole": lambda *shape: torch.randint(-4, 5, shape).float(),
}
UNARY = [
    *(torch.relu, torch.tanh, torch.sigmoid, F.gelu, F.silu, F.leaky_relu, torch.abs, torch.neg),
    lambda x: x * 1.3,
    lambda x: x * 0.1 + 0.7,
    lambda x: x / 3,
    lambda x: 1 - x,
    lambda x: x.clamp(-0.5, 1.5),
    lambda x: x.clamp(max=2).exp(),
    lambda x: (x * x + 1).rsqrt(),
    lambda x: (x.abs() + 1.5).log(),
    lambda x: torch.where(x > 0, x, x * 0.3),
    lambda x: x.softmax(-1),
    lambda x: x.log_softmax(-1),
    lambda x: x.sum(-1, keepdim=True),
    lambda x: x.mean(-1, keepdim=True),
    lambda x: x.amax(-1, keepdim=True),
    lambda x: x - x.mean(-1, keepdim=True),
    lambda x: x * (x.float().pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt().to(x.dtype),
    lambda x: x[:, : x.shape[1] // 2 + 1],
    lambda x: x[:16].T,
    lambda x: F.pad(x[:, :14], (1, 1)),
]
BINARY = [torch.add, torch.sub, torch.mul, torch.maximum, lambda x, y: x / (y.abs() + 1)]


def _layer_norm(x, weight, bias):
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float()).to(x.dtype)


def _attention(x, keys, values):
    return F.scaled_dot_product_attention(x[None, None], keys[None, None], values[None, None])[0, 0]


def _step(rng, shape, earlier):
    """Returns an operation on a tensor of `shape`, and its other operands: shapes or places."""
    width, columns = shape[1], rng.choice(COLUMNS)
    alike = [place for place, other in enumerate(earlier[:-1]) if other == shape]
    return rng.choice(
        [
            *[(rng.choice(UNARY), [])] * 9,
            *[(rng.choice(BINARY), [rng.choice([shape, (width,), *alike, *alike])])] * 4,
            *[(F.linear, [(columns, width), (columns,)])] * 2,
            (torch.matmul, [(width, columns)]),
            (lambda x, w: F.conv1d(x[:, None], w, padding=1)[:, 0], [(1, 1, 3)]),
            (_layer_norm, [(width,), (width,)]),
            (_attention, [(columns, width), (columns, width)]),
        ]
    )


def drawn(rng, rows=ROWS):
    """Returns a graph's steps and its inputs."""
    shapes, steps = [(rng.choice(rows), rng.choice(COLUMNS))], []
    inputs = [DRAWS[rng.choice(["normal", "normal", *DRAWS])](*shapes[0])]
    for _ in range(rng.randint(1, 6)):
        operation, others = _step(rng, shapes[-1], shapes)
        examples = [torch.ones(shapes[o] if isinstance(o, int) else o) for o in (-1, *others)]
        shapes.append(tuple(operation(*examples).shape))
        steps.append((operation, others))
        for shape in (other for other in others if not isinstance(other, int)):
            size = shape[-1] ** -0.5 if len(shape) > 1 else 1
            inputs.append(DRAWS[rng.choice(["normal"] * 6 + ["constant"])](*shape) * size)
    return steps, tuple(inputs)


def computed(steps, inputs, used=lambda x: x):
    """Each operand passes through `used`."""
    values, unused = [inputs[0]], iter(inputs[1:])
    for operation, others in steps:
        own = [values[other] if isinstance(other, int) else next(unused) for other in others]
        values.append(operation(*map(used, (values[-1], *own))))
    return values[-1]


@harness.case
def random_graph(number=0):
    steps, inputs = drawn(random.Random(number))
    return lambda x, *operands: computed(steps, (x, *operands)), inputs
