"""Random quantised programs of one to three layers, which can be made to compute with a fault.

A program's number fixes its layers and shapes, and the cell's seed its values.
"""

import random

import torch
import torch.nn.functional as F

import harness
from benchmarks.proof.places import Places

ROWS, WIDTHS = (1, 3, 8, 20, 32), (16, 32, 48, 64, 128, 256)
FP8 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz)
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
BETWEEN = (
    *(lambda x: x, torch.relu, F.gelu, F.silu, torch.tanh),
    lambda x: x * (x.float().pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt().to(x.dtype),
)


class Steps:
    """The steps of quantising that can go wrong."""

    def __init__(self, places):
        self.at = places.at

    def scale(self, scale):
        return self.at("wrong scale", scale, lambda factor: scale * factor)

    def zero(self, values):
        return self.at("wrong zero point", values, lambda more: values + more)

    def signed(self, codes):
        return self.at("no sign extension", codes, lambda _: codes.view(torch.uint8))

    def clamped(self, values, low, high):
        high = self.at("wrong clamp", high, lambda share: int(high * share))
        return values.clamp(low, high)

    def rounded(self, values):
        return self.at("wrong rounding", torch.round, lambda _: torch.trunc)(values)

    def nibbles(self, packed):
        both = [packed.int().bitwise_and(15), packed.int() // 16]
        return torch.stack(self.at("wrong nibble order", both, lambda _: both[::-1]), -1).flatten(
            -2
        )


def _scale_of(x, largest, form):
    """A fixed scale clips the largest values, and one that is computed for each row does not."""
    wide = x.float() if form.in_f32 else x
    if form.is_dynamic:
        return wide, wide.abs().amax(-1, keepdim=True).clamp(min=1e-2) / largest
    return wide, torch.full((), 2.1 / largest, dtype=wide.dtype)


def _int8_codes(x, form, places):
    """Returns the codes and their scale."""
    x, scale = _scale_of(x, 110 if form.zero else 127, form)
    scale = places.scale(scale)  # both ways, so that the codes are only coarser or finer
    steps = x / places.scale(scale) if form.divides else x * places.scale(scale).reciprocal()
    steps = places.zero(places.rounded(steps) + form.zero if form.zero else places.rounded(steps))
    return places.clamped(steps, -128, 127).to(torch.int8), scale


def _int8_sums(codes, w, form, places):
    codes, w = places.signed(codes), places.signed(w)
    if form.taps:
        sums = F.conv1d(codes.float().T[None] - form.zero, w.float(), padding=form.taps // 2)[0].T
        return sums.int()
    if form.in_integers and codes.dtype == w.dtype:
        sums = torch._int_mm(codes, w.T)
    else:
        sums = F.linear(codes.float(), w.float()).int()
    return sums - form.zero * w.int().sum(1, dtype=torch.int32) if form.zero else sums


def w8a8(form, places, x, w, w_scale):
    codes, scale = _int8_codes(x, form, places)
    sums = _int8_sums(codes, w, form, places).float()
    return (sums * places.scale(scale.float()) * places.scale(w_scale.float())).to(x.dtype)


def fp8(form, places, x, w, w_scale):
    largest = min(torch.finfo(w.dtype).max, 448)
    wide, scale = _scale_of(x, largest, form)
    scale = places.scale(scale.float())
    codes = places.clamped(wide.float() / places.scale(scale), -largest, largest).to(w.dtype)
    sums = F.linear(codes.float(), w.float())
    return (sums * places.scale(scale) * places.scale(w_scale.float())).to(x.dtype)


def simulated(form, places, x, w):
    """As in quantisation-aware training: rounded, and at once scaled back."""
    largest = 2 ** (form.bits - 1) - 1
    wide, scale = _scale_of(x, largest, form)
    steps = places.zero(places.rounded(wide / places.scale(scale)))
    codes = places.clamped(steps, -largest, largest)
    return F.linear((codes * places.scale(scale)).to(x.dtype), w)


def int4(form, places, x, packed, scales, zeros):
    codes = places.nibbles(packed)
    if form.zero:
        values = codes.to(x.dtype) - places.zero(zeros)
    else:
        extended = torch.where(codes > 7, codes - 16, codes)
        values = places.at("no sign extension", extended, lambda _: codes).to(x.dtype)
    return F.linear(x, (values * places.scale(scales)).flatten(1))


def mxfp4(_, places, x, packed, exponents, values):
    scales = (places.zero(exponents.float() - 127)).exp2().to(x.dtype)
    return F.linear(x, (values[places.nibbles(packed).long()] * places.scale(scales)).flatten(1))


def requantised(form, places, x):
    return _int8_codes(x, form, places)[0]


def integer_product(form, places, x, w, _):
    return _int8_sums(_int8_codes(x, form, places)[0], w, form, places)


class Form:
    def __init__(self, rng, layer):
        self.is_dynamic, self.in_f32, self.divides = (rng.random() < 0.5 for _ in range(3))
        self.zero, self.bits = rng.choice([0, 0, -17, 9]), rng.choice([4, 8])
        self.taps = rng.choice([0, 0, 0, 3]) * (layer is w8a8)
        self.in_integers = rng.random() < 0.4 and not self.taps
        self.is_dynamic &= not self.taps  # a convolution adds up several rows
        self.fp8 = rng.choice(FP8)


def _weights(layer, form, width, out):
    if layer is requantised:
        return ()
    groups = out, width // 16
    packed = torch.randint(256, (*groups, 8), dtype=torch.uint8)
    if layer is int4:
        scales = (torch.rand(*groups, 1) + 0.5) * width**-0.5 / 4
        return packed, scales, torch.randint(6, 10, (*groups, 1)).float()
    if layer is mxfp4:
        exponents = torch.randint(121, 124, (*groups, 1), dtype=torch.uint8)
        return packed, exponents, torch.tensor([*E2M1, *(-value for value in E2M1)])
    w = torch.randn(out, width, *[form.taps] * bool(form.taps))
    w /= w[0].numel() ** 0.5
    if layer is simulated:
        return (w,)
    scale = w.flatten(1).abs().amax(1) / 127
    steps = (w.movedim(0, -1) / scale).movedim(-1, 0).contiguous()
    return steps.to(form.fp8) if layer is fp8 else steps.round().to(torch.int8), scale


def _layers(number):
    rng = random.Random(f"quantised {number}")
    kinds = rng.choices([w8a8, fp8, simulated, int4, mxfp4], [5, 3, 2, 2, 1], k=rng.randint(1, 3))
    kinds[-1] = rng.choice([*[kinds[-1]] * 8, requantised, integer_product])
    widths = rng.choices(WIDTHS, k=len(kinds) + 1)
    forms = [(Form(rng, kind), rng.choice(BETWEEN)) for kind in kinds]
    return rng.choice(ROWS), list(zip(kinds, forms, widths, widths[1:], strict=False))


def multiplies_integers(number):
    """On vulkan that is the known fault int8_matmul_unsigned."""
    layers = _layers(number)[1]
    return any(kind in (w8a8, integer_product) and f.in_integers for kind, (f, _), *_ in layers)


def computed(number, places, x, *weights):
    for (layer, (form, before), *_), own in zip(_layers(number)[1], weights, strict=True):
        x = layer(form, Steps(places), before(x), *own)
    return x


@harness.case
def quantised_layers(number=0):
    rows, layers = _layers(number)
    weights = [_weights(layer, form, *sizes) for layer, (form, _), *sizes in layers]
    x = torch.randn(rows, layers[0][2])
    return lambda *inputs: computed(number, Places(), *inputs), (x, *weights)
