"""Generates a valid program from a seed: one large operation, and what is fused in around it."""

import math
import random

from harness.hunt.anchors import ANCHORS, normalized, reduced
from harness.hunt.tensors import Builder, Tensor, with_size
from harness.hunt.views import POINTWISE, operand


def graph_source(name: str, rng: random.Random, *, is_bare: bool = False) -> str:
    """A bare program is the large operation alone, with its ending."""
    b = Builder(rng, is_bare=is_bare)
    results = [rng.choice(ANCHORS)(b)]
    for _ in range(0 if is_bare else rng.choice((0, 1, 1, 2, 2, 3))):
        results.append(_follower(b, results[-1], results[:-1]))
    # A second reader changes what can be fused.
    others = [rng.choice(results[:-1])] if results[:-1] and b.chance(0.2) else []
    return b.source(name, [*_ending(b, results[-1]), *others])


def _follower(b: Builder, x: Tensor, earlier: list[Tensor]) -> Tensor:
    rng, shape, rank = b.rng, x.shape, len(x.shape)
    kinds = ["pointwise", "binary", "binary", "reduce", "reduce", "norm", "permute"]
    kinds += ["slice", "pad", "cat"] * bool(x.static_axes)
    kinds += ["flatten", "linear"] * (len(x.static_axes) == rank)
    axis = rng.choice(x.static_axes or [0])
    match rng.choice(kinds):
        case "binary":
            alike = [t for t in earlier if (t.shape, t.static_axes) == (shape, x.static_axes)]
            broadcast = tuple(size if b.chance(0.6) else 1 for size in shape)[rng.randrange(rank) :]
            other = rng.choice(alike) if alike and b.chance(0.5) else operand(b, broadcast, depth=1)
            forms = ("{} + {}", "{} - {}", "{} * {}.tanh()", "{}.maximum({})")
            return b.let(rng.choice(forms).format(x, other), shape)
        case "reduce":
            return reduced(b, x)
        case "norm":
            return normalized(b, x)
        case "permute":
            order = rng.sample(range(rank), rank)
            return b.let(f"{x}.permute({order})", [shape[n] for n in order])
        case "slice":
            start, step = rng.randrange(min(shape[axis], 4)), rng.choice((1, 2, 3))
            size = len(range(start, shape[axis], step))
            return b.let(f"{x}[{':, ' * axis}{start}::{step}]", with_size(shape, axis, size))
        case "pad":
            widths = [0, 0] * (rank - 1 - axis) + [rng.randint(0, 2), rng.randint(1, 2)]
            return b.let(f"F.pad({x}, {widths})", with_size(shape, axis, shape[axis] + sum(widths)))
        case "cat":
            other = operand(b, with_size(shape, axis, b.small()), depth=1)
            size = shape[axis] + other.shape[axis]
            return b.let(f"torch.cat([{other}, {x}], {axis})", with_size(shape, axis, size))
        case "flatten":
            return b.let(f"{x}.flatten({axis})", (*shape[:axis], math.prod(shape[axis:])))
        case "linear":
            width = b.size(may_be_large=False)
            weight = b.weight((width, shape[-1]), shape[-1])
            return b.let(f"F.linear({x}, {weight})", (*shape[:-1], width))
    return b.let(rng.choice(POINTWISE).format(x), shape)


def _ending(b: Builder, x: Tensor) -> list[Tensor]:
    """Returns the outputs: the result itself, a choice or a cast of it, or an update in place."""
    rng, axis = b.rng, b.rng.randrange(len(x.shape))
    match rng.choice(["plain"] * 9 + ["choice", "cast", "update", "update", "slot"]):
        case "choice":
            forms = (f"argmax({axis})", f"sort({axis}).values", f"topk(1, {axis}).values")
            return [b.let(f"{x}.{rng.choice(forms)}", ())]
        case "cast":
            dtype, limit = rng.choice((("uint8", 255), ("int8", 127), ("int32", 1000)))
            return [b.let(f"({x}.sigmoid() * {limit}).to(torch.{dtype})", ())]
        case "update":
            state = b.normal(x.shape)
            before = [b.let(f"{state}.clone()", x.shape)] if b.chance(0.3) else []
            b.do(f"{state}.{rng.choice(('add_', 'copy_', 'mul_'))}({x})")
            return before if before or b.chance(0.5) else [b.let(f"{state} + 1", x.shape)]
        case "slot":
            cache = b.normal((*x.shape[:axis], 3, *x.shape[axis:]))
            b.do(f"{cache}[{':, ' * axis}{rng.randrange(3)}] = {x}")
            return []
    return [x]
