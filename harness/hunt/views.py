"""Operands that reach an operation through views, slices and pads, which a compiler fuses in.

Each is built backwards from the shape that is needed, so the program is always valid.
"""

import math

from harness.hunt.tensors import Builder, Shape, Tensor, static_axes, with_size

# None of these is much larger than its operand, so a program stays finite.
POINTWISE = (
    *("F.relu({})", "F.gelu({})", "F.silu({})", "F.leaky_relu({})", "F.softplus({})"),
    *("F.hardswish({})", "F.mish({})", "F.elu({})", "{}.tanh()", "{}.sigmoid()", "{}.abs()"),
    *("-{}", "{} * 0.3", "{} + 1", "{} / 3", "{}.clamp(-1, 2)", "{}.erf()"),
    *("{}.clamp(max=2).exp()", "({}.abs() + 1).rsqrt()", "({}.abs() + 2).log()"),
    *("torch.where({0} > 0, {0}, 0.5)", "{0}.float().mul(0.5).to({0}.dtype)"),
)


def operand(b: Builder, shape: Shape, std: float = 1.0, depth: int = 2) -> Tensor:
    if b.is_bare or not (depth and static_axes(shape) and b.chance(0.2 * depth + 0.1)):
        return b.normal(shape, std)
    rng, axis = b.rng, b.rng.choice(static_axes(shape))
    size, rank = shape[axis], len(shape)

    def inner(own: Shape) -> Tensor:
        return operand(b, own, std, depth - 1)

    kinds = ["slice", "slice", "permute", "permute", "select", "flip", "pointwise", "roll"]
    kinds += ["pad", "pad", "cat", "repeat"] * (size > 1)
    kinds += ["reshape", "expand"] * (len(static_axes(shape)) == rank)
    match rng.choice(kinds):
        case "slice":
            start, step = rng.choice((0, 1, 3)), rng.choice((1, 1, 2, 3))
            end = start + (size - 1) * step + 1
            whole = inner(with_size(shape, axis, end + rng.choice((0, 1, 2))))
            text = f"{whole}[{':, ' * axis}{start}:{end}{f':{step}' * (step > 1)}]"
        case "permute":
            order = rng.sample(range(rank), rank)
            text = f"{inner(tuple(shape[order.index(n)] for n in range(rank)))}.permute({order})"
        case "select":
            count = rng.choice((2, 3))
            whole = inner((*shape[:axis], count, *shape[axis:]))
            text = f"{whole}.select({axis}, {rng.randrange(-1, count)})"
        case "flip":
            text = f"{inner(shape)}.flip({axis})"
        case "roll":
            text = f"{inner(shape)}.roll({rng.choice((1, -1, 3))}, {axis})"
        case "pad":
            added = rng.randint(1, min(3, size - 1))
            before = rng.randint(0, added)
            widths = [0, 0] * (rank - 1 - axis) + [before, added - before]
            value = rng.choice(("", "", ", value=0.5"))
            text = f"F.pad({inner(with_size(shape, axis, size - added))}, {widths}{value})"
        case "cat":
            first = rng.randint(1, size - 1)
            one, other = (inner(with_size(shape, axis, n)) for n in (first, size - first))
            text = f"torch.cat([{one}, {other}], {axis})"
        case "repeat":
            times = next(n for n in range(2, size + 1) if size % n == 0)
            short = inner(with_size(shape, axis, size // times))
            text = f"{short}.repeat_interleave({times}, {axis})"
        case "reshape":
            merged = (*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :])
            text = f"{inner(rng.choice((merged, shape[::-1])))}.reshape({list(shape)})"
        case "expand":
            text = f"{inner(with_size(shape, axis, 1))}.expand({list(shape)})"
        case _:
            text = rng.choice(POINTWISE).format(inner(shape))
    return b.let(text, shape)
