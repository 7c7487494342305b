"""The operations that a generated program is built around."""

import math
from collections.abc import Callable

from harness.hunt.tensors import MAGNITUDES, Builder, Shape, Tensor, with_size
from harness.hunt.views import POINTWISE, operand


def _rows(b: Builder) -> Shape:
    leading = (b.free(b.small()) for _ in range(b.rng.choice((0, 1, 1, 2))))
    return *leading, b.free(b.size(may_be_large=False)), b.size()


def _matmul(b: Builder) -> Tensor:
    *batch, m, k = _rows(b)
    n, x = b.size(), operand(b, (*batch, m, k))
    if b.chance(0.4):
        bias = f", {b.weight((n,))}" if b.chance(0.5) else ""
        return b.let(f"F.linear({x}, {b.weight((n, k), k)}{bias})", (*batch, m, n))
    other = operand(b, (*batch[b.rng.randint(0, len(batch)) :], k, n), 1 / math.sqrt(k))
    return b.let(f"{x} @ {other}", (*batch, m, n))


def _conv(b: Builder) -> Tensor:
    rng = b.rng
    rank, groups = rng.choice((1, 2, 2, 2, 2, 3)), rng.choice((1, 1, 1, 2, 8))
    inner, outer = (b.small() if groups > 1 else b.size(may_be_large=False) for _ in range(2))
    kernel = [rng.choice((1, 2, 3, 3)) for _ in range(rank)]
    stride, padding, dilation = rng.choice((1, 1, 2, 3)), rng.choice((0, 1)), rng.choice((1, 1, 2))
    spans = [dilation * (k - 1) + 1 for k in kernel]
    sizes = [span + rng.choice((0, 1, 4, 7, 14)[: 6 - rank]) for span in spans]
    x = operand(b, (b.free(rng.choice((1, 1, 2, 3))), inner * groups, *sizes))
    options = f"stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
    pairs, terms = list(zip(sizes, spans, strict=True)), inner * math.prod(kernel)
    grown = [(size - 1) * stride - 2 * padding + span for size, span in pairs]
    if b.chance(0.2) and min(grown) > 0:
        name, weight, result = "conv_transpose", (inner * groups, outer, *kernel), grown
    else:
        name, weight = "conv", (outer * groups, inner, *kernel)
        result = [(size + 2 * padding - span) // stride + 1 for size, span in pairs]
    bias = f"{b.weight((outer * groups,))}, " if b.chance(0.5) else ""
    call = f"F.{name}{rank}d({x}, {b.weight(weight, terms)}, {bias}{options})"
    return b.let(call, (x.shape[0], outer * groups, *result))


def _attention(b: Builder) -> Tensor:
    rng, width = b.rng, b.size()
    width = width if width <= 512 else 160
    batch, heads, group = rng.choice((1, 1, 2)), rng.choice((1, 2, 3)), rng.choice((1, 1, 1, 2))
    tokens, keys = b.size(may_be_large=False), b.free(b.size())
    std, value_width = rng.choice((1, 1, 1, 8)), width if b.chance(0.8) else b.size()
    q = operand(b, (batch, heads * group, tokens, width), std)
    k, v = (
        operand(b, (batch, heads, keys, width), std),
        operand(b, (batch, heads, keys, value_width)),
    )
    options = ", enable_gqa=True" * (group > 1) + ", scale=0.1" * b.chance(0.2)
    mask = (batch, rng.choice((1, heads * group)), rng.choice((1, tokens, tokens)), keys)
    match rng.choice(("none", "none", "causal", "boolean", "rows", "additive")):
        case "causal":
            options += ", is_causal=True"
        case "boolean":
            options = f", {b.given(f'torch.rand({list(mask)}) < 0.7', mask)}{options}"
        case "rows":  # as padding masks them: some entirely
            rows = f"(torch.rand({[*mask[:3], 1]}) < 0.8).repeat(1, 1, 1, {keys})"
            options = f", {b.given(rows, mask)}{options}"
        case "additive":
            options = f", {b.normal(mask)}{options}"
    call = f"F.scaled_dot_product_attention({q}, {k}, {v}{options})"
    return b.let(call, (*q.shape[:3], value_width))


def _indices(b: Builder, count: int, limit: int, *, may_be_negative: bool) -> Tensor:
    """Returns distinct indices, so that the order of writes does not matter."""
    shift = f" - {limit}" * (may_be_negative and b.chance(0.3))
    return b.given(f"torch.randperm({limit})[:{count}]{shift}", (count,))


def _scatter(b: Builder) -> Tensor:
    rng, shape = b.rng, _rows(b)
    axis = rng.randrange(len(shape))
    count = rng.randint(1, min(shape[axis], 17))
    kind = rng.choice(("assign", "assign", "index_copy", "index_add", "scatter", "scatter_add"))
    index = _indices(b, count, shape[axis], may_be_negative=kind == "assign")
    rows = operand(b, with_size(shape, axis, count))
    in_place = b.chance(0.5)
    target = b.normal(shape) if in_place else b.let(f"{operand(b, shape)}.clone()", shape)
    if kind == "assign":
        b.do(f"{target}[{':, ' * axis}{index}] = {rows}")
    else:
        along = list(with_size((1,) * len(shape), axis, count))
        spread = f".view({along}).expand_as({rows})" * kind.startswith("scatter")
        b.do(f"{target}.{kind}_({axis}, {index}{spread}, {rows})")
    return b.let(f"{target} * 2", shape) if in_place else target


def _gather(b: Builder) -> Tensor:
    x = operand(b, _rows(b))
    axis, count = b.rng.randrange(len(x.shape)), b.size(may_be_large=False)
    is_subscript, limit = b.chance(0.6), x.shape[axis]
    low = -limit if is_subscript and b.chance(0.3) else 0
    index = b.given(f"torch.randint({low}, {limit}, [{count}])", (count,))
    call = f"[{':, ' * axis}{index}]" if is_subscript else f".index_select({axis}, {index})"
    return b.let(f"{x}{call}", with_size(x.shape, axis, count))


def _pool(b: Builder) -> Tensor:
    rng = b.rng
    kernel, stride, padding = rng.choice((2, 3)), rng.choice((1, 2, 3)), rng.choice((0, 1))
    sizes, is_ceil = [rng.choice((3, 4, 7, 8, 16, 17)) for _ in range(2)], b.chance(0.3)
    x = operand(b, (b.free(b.small()), b.size(may_be_large=False), *sizes))
    if b.chance(0.3):
        result = [rng.choice((1, 2, 5, 2 * size)) for size in sizes]
        mode = rng.choice(("nearest", "nearest-exact", "bilinear", "bicubic", "area"))
        return b.let(f"F.interpolate({x}, {result}, mode={mode!r})", (*x.shape[:2], *result))
    steps = [(size + 2 * padding - kernel + is_ceil * (stride - 1)) // stride for size in sizes]
    # A window may not start in the padding on the right.
    result = [n + (n * stride < size + padding) for n, size in zip(steps, sizes, strict=True)]
    name = rng.choice(("max", "avg"))
    options = f"ceil_mode={is_ceil}" + ", count_include_pad=False" * (
        name == "avg" and b.chance(0.5)
    )
    call = f"F.{name}_pool2d({x}, {kernel}, {stride}, {padding}, {options})"
    return b.let(call, (*x.shape[:2], *result))


def normalized(b: Builder, x: Tensor) -> Tensor:
    axis, last = b.rng.randrange(len(x.shape)), x.shape[-1]
    calls = [f"{x}.softmax({axis})", f"{x}.log_softmax({axis})", f"F.normalize({x}, dim={axis})"]
    if len(x.shape) - 1 in x.static_axes:
        calls += [f"F.layer_norm({x}, [{last}])", f"F.rms_norm({x}, [{last}])"] * 2
    if len(x.shape) > 2 and 1 in x.static_axes and x.shape[-1] > 1:
        calls.append(f"F.group_norm({x}, {math.gcd(x.shape[1], 4)})")
    return b.let(b.rng.choice(calls), x.shape)


def reduced(b: Builder, x: Tensor) -> Tensor:
    rng, rank = b.rng, len(x.shape)
    axes = sorted(rng.sample(range(rank), min(rank, rng.choice((1, 1, 2)))))
    name = rng.choice(("sum", "mean", "amax", "amin", "sum", "std", "cumsum"))
    if name == "cumsum":
        return b.let(f"{x}.cumsum({axes[0]})", x.shape)
    keeps = len(axes) == rank or b.chance(0.5)
    shape = [1 if n in axes else size for n, size in enumerate(x.shape) if keeps or n not in axes]
    options = ", correction=0" * (name == "std") + ", keepdim=True" * keeps
    return b.let(f"{x}.{name}({axes}{options})", shape)


def _norm(b: Builder) -> Tensor:
    return normalized(b, operand(b, _rows(b), b.rng.choice(MAGNITUDES)))


def _reduction(b: Builder) -> Tensor:
    return reduced(b, operand(b, _rows(b), b.rng.choice((1, 1, 8))))


def _pointwise(b: Builder) -> Tensor:
    x = operand(b, _rows(b), b.rng.choice(MAGNITUDES), depth=3)
    return b.let(b.rng.choice(POINTWISE).format(x), x.shape)


ANCHORS: tuple[Callable[[Builder], Tensor], ...] = (
    *(_matmul, _conv, _attention, _scatter, _norm) * 2,
    *(_gather, _pool, _reduction, _pointwise),
)
