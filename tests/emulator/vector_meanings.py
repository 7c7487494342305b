"""What each vector instruction does to one lane, under the mnemonics of all chips."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.emulator.values import binary, clipped, fused, fused_f64, signed, width


class Meaning(NamedTuple):
    mnemonic: str
    results: list[str]
    sources: list[str]
    function: Callable
    modifier: str
    tolerance: dict


MEANINGS = []
BF16 = ml_dtypes.bfloat16


def means(mnemonics, types, function, modifier="", **tolerance):
    """`types` is "RESULTS < SOURCES", or one type for them all."""
    results, _, sources = types.partition(" < ")
    sources = sources.split() or [results] * function.__code__.co_argcount
    for name in mnemonics.split():
        meaning = Meaning(f"v_{name}", results.split(), sources, function, modifier, tolerance)
        MEANINGS.append(meaning)


def ranked(*values):
    """NaNs are left out, and -0 comes before +0."""
    numbers = sorted((v for v in values if v == v), key=lambda v: (v, math.copysign(1, v)))
    return numbers or [math.nan]


def least(*values):
    return ranked(*values)[0]


def most(*values):
    return ranked(*values)[-1]


def middle(*values):
    return ranked(*values)[1] if all(v == v for v in values) else least(*values)


def unless_nan(choose, *values):
    return choose(*values) if all(v == v for v in values) else math.nan


def ieee_ordering(t):
    low, high = partial(unless_nan, least), partial(unless_nan, most)
    means(f"minimum_{t}", t, lambda a, b: low(a, b))
    means(f"maximum_{t}", t, lambda a, b: high(a, b))
    means(f"minimum3_{t}", t, lambda a, b, c: low(a, b, c))
    means(f"maximum3_{t}", t, lambda a, b, c: high(a, b, c))
    means(f"minimummaximum_{t}", t, lambda a, b, c: high(low(a, b), c))
    means(f"maximumminimum_{t}", t, lambda a, b, c: low(high(a, b), c))


def ordering(t):
    means(f"min_{t}", t, lambda a, b: least(a, b))
    means(f"max_{t}", t, lambda a, b: most(a, b))
    if width(t) < 64:
        means(f"min3_{t}", t, lambda a, b, c: least(a, b, c))
        means(f"max3_{t}", t, lambda a, b, c: most(a, b, c))
        means(f"med3_{t}", t, lambda a, b, c: middle(a, b, c))
    if width(t) == 32 or t == "f16":
        means(f"minmax_{t}", t, lambda a, b, c: most(least(a, b), c))
        means(f"maxmin_{t}", t, lambda a, b, c: least(most(a, b), c))


def class_of(value, t):
    """Its bit in the mask of v_cmp_class."""
    if value != value:
        return 1
    size = abs(value)
    is_denormal = size < np.finfo(f"f{width(t) // 8}").tiny
    rank = 0 if size == 0 else 1 if is_denormal else 3 if size == math.inf else 2
    return 5 - rank if math.copysign(1, value) < 0 else 6 + rank


def floats(t):
    exponent, info = "i16" if t == "f16" else "i32", np.finfo(f"f{width(t) // 8}")
    ordering(t)
    means(f"add_{t}", t, lambda a, b: a + b)
    means(f"mul_{t}", t, lambda a, b: a * b)
    means(f"fma_{t}", t, fused_f64 if t == "f64" else fused)
    means(f"floor_{t}", t, lambda a: np.floor(a))
    means(f"ceil_{t}", t, lambda a: np.ceil(a))
    means(f"trunc_{t}", t, lambda a: np.trunc(a))
    means(f"rndne_{t}", t, lambda a: np.round(a))
    means(f"ldexp_{t}", f"{t} < {t} {exponent}", np.ldexp)
    means(f"fract_{t}", t, lambda a: np.minimum(a - np.floor(a), 1 - float(info.epsneg)))
    means(f"frexp_mant_{t}", t, lambda a: math.frexp(a)[0])
    means(f"frexp_exp_{exponent}_{t}", f"{exponent} < {t}", lambda a: math.frexp(a)[1])
    means(f"cmp_class_{t}", f"m1 < {t} u32", lambda a, b: b >> class_of(a, t) & 1)

    def flushed(x):
        return x * 0 if t == "f32" and abs(x) < info.tiny else x

    def approximates(name, function):
        means(name, t, lambda a: flushed(function(flushed(a))), last_places=1)

    approximates(f"rcp_{t}" + " rcp_iflag_f32" * (t == "f32"), lambda a: 1 / a)
    approximates(f"rsq_{t}", lambda a: 1 / np.sqrt(a))
    approximates(f"sqrt_{t}", np.sqrt)
    if t != "f64":
        ieee_ordering(t)
        means(f"sub_{t}", t, lambda a, b: a - b)
        means(f"subrev_{t}", t, lambda a, b: b - a)
        approximates(f"exp_{t}", np.exp2)
        approximates(f"log_{t}", np.log2)
        close = {"last_places": 1, "absolute": 1e-12}
        means(f"sin_{t}", t, lambda a: np.sin(2 * np.pi * np.fmod(a, 1)), **close)
        means(f"cos_{t}", t, lambda a: np.cos(2 * np.pi * np.fmod(a, 1)), **close)

    relations = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
    relations |= {"lg": lambda a, b: a < b or a > b, "o": lambda a, b: a <= b or a > b}
    for name, holds in relations.items():
        opposite = "u" if name == "o" else f"n{name}"
        means(f"cmp_{name}_{t}", f"m1 < {t} {t}", holds)
        means(f"cmp_{opposite}_{t}", f"m1 < {t} {t}", lambda a, b, holds=holds: not holds(a, b))


def integers(t):
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        means(f"cmp_{name}_{t}", f"m1 < {t} {t}", getattr(operator, name))
    if width(t) == 64:
        return
    ordering(t)
    for name, function in (("add", operator.add), ("sub", operator.sub)):
        both, types = f"{name}_{t} {name}_nc_{t}", f"{t} < {t} {t}"
        means(both, types, function)
        means(both, types, lambda a, b, f=function: clipped(f(a, b), t), "clamp")


def shifts(bits):
    amount, u, i = f"u{min(bits, 32)}", f"u{bits}", f"i{bits}"
    means(f"lshlrev_b{bits}", f"{u} < {amount} {u}", lambda a, b: b * 2 ** (a % bits))
    means(f"lshrrev_b{bits}", f"{u} < {amount} {u}", lambda a, b: b // 2 ** (a % bits))
    means(f"ashrrev_i{bits}", f"{i} < {amount} {i}", lambda a, b: b // 2 ** (a % bits))


def logic(bits):
    t = f"u{bits}"
    means(f"not_b{bits}", t, lambda a: -1 - a)
    means(f"and_b{bits}", t, lambda a, b: a & b)
    means(f"or_b{bits}", t, lambda a, b: a | b)
    means(f"xor_b{bits}", t, lambda a, b: a ^ b)
    means(f"cndmask_b{bits}", f"{t} < {t} {t} m1", lambda a, b, c: (a, b)[c])


def conversions(integer, floating):
    means(f"cvt_{floating}_{integer}", f"{floating} < {integer}", float)
    means(
        f"cvt_{integer}_{floating}",
        f"{integer} < {floating}",
        lambda a: int(clipped(a, integer)) if a == a else 0,
    )


def permuted(a, b, choices):
    data = (a << 32 | b).to_bytes(8, "little")
    table = [*data, *(255 * (data[n] > 127) for n in (1, 3, 5, 7)), 0]
    chosen = (table[c] if c < 13 else 255 for c in choices.to_bytes(4, "little"))
    return int.from_bytes(bytes(chosen), "little")


def half_towards_zero(x):
    near = np.float16(x)
    return np.nextafter(near, np.float16(0)) if abs(float(near)) > abs(x) else near


def pair_of_halves(low, high):
    return int(np.array([low, high], "f2").view("u4")[0])


def parts(word, type):
    return np.array([word], "u4").view(type).tolist()


def dot(first, second):
    return lambda a, b, c: sum(map(operator.mul, parts(a, first), parts(b, second))) + c


for type in ("f16", "f32", "f64"):
    floats(type)
for bits in (16, 32, 64):
    integers(f"u{bits}")
    integers(f"i{bits}")
    shifts(bits)
for bits in (16, 32):
    logic(bits)
for pair in ("u16 f16", "i16 f16", "u32 f32", "i32 f32", "u32 f64", "i32 f64"):
    conversions(*pair.split())
for pair in ("f32_f16", "f16_f32", "f64_f32", "f32_f64", "i32_i16", "u32_u16"):
    means(f"cvt_{pair}", pair.replace("_", " < "), lambda a: a)
for byte in range(4):
    means(f"cvt_f32_ubyte{byte}", "f32 < u32", lambda a, byte=byte: parts(a, "u1")[byte])
means("pack_b32_f16", "u32 < u16 u16", lambda a, b: a + b * 65536)
means(
    "cvt_pkrtz_f16_f32 cvt_pk_rtz_f16_f32",
    "u32 < f32 f32",
    lambda a, b: pair_of_halves(half_towards_zero(a), half_towards_zero(b)),
)
means("cvt_pk_f16_f32", "u32 < f32 f32", lambda a, b: pair_of_halves(a, b))
means("cvt_pk_bf16_f32", "u32 < f32 f32", lambda a, b: int(np.array([a, b], BF16).view("u4")[0]))
means("cvt_f32_bf16", "f32 < u16", lambda a: parts(a, BF16)[0])
for to, of in (("u16", "u32"), ("i16", "i32")):
    means(
        f"cvt_pk_{to}_{of}",
        f"u32 < {of} {of}",
        lambda a, b, to=to: clipped(a, to) % 65536 + clipped(b, to) * 65536,
    )

means("mov_b32", "u32", lambda a: a)
means("mov_b64", "u64", lambda a: a)
means("subrev_u16", "u16", lambda a, b: b - a)
means("subrev_u32 subrev_nc_u32", "u32", lambda a, b: b - a)
means("subrev_u32 subrev_nc_u32", "u32", lambda a, b: max(b - a, 0), "clamp")
means("add3_u32", "u32", lambda a, b, c: a + b + c)
means("xad_u32", "u32", lambda a, b, c: (a ^ b) + c)
means("sad_u32", "u32", lambda a, b, c: abs(a - b) + c)
for names, exact in (
    ("add_co_u32 addc_co_u32 add_co_ci_u32", lambda a, b, c=0: a + b + c),
    ("sub_co_u32 subb_co_u32 sub_co_ci_u32", lambda a, b, c=0: a - b - c),
    ("subrev_co_u32 subbrev_co_u32 subrev_co_ci_u32", lambda a, b, c=0: b - a - c),
):

    def with_carry(*sources, exact=exact):
        return exact(*sources), not 0 <= exact(*sources) < 2**32

    plain, chained = names.split(maxsplit=1)
    means(plain, "u32 m1 < u32 u32", with_carry)
    means(chained, "u32 m1 < u32 u32 m1", with_carry)

means("mul_lo_u16", "u16", lambda a, b: a * b)
means("mul_lo_u32", "u32", lambda a, b: a * b)
means("mad_u16 mad_legacy_u16", "u16", lambda a, b, c: a * b + c)
means("mad_i16", "i16", lambda a, b, c: a * b + c)
for kind, low_24 in (("u", lambda x: x % 2**24), ("i", lambda x: signed(x, 24))):
    t, half, wide = f"{kind}32", f"{kind}16", f"{kind}64"
    two, three = f"{t} < {t} {t}", f"{t} < {t} {t} {t}"
    means(f"mul_hi_{t}", t, lambda a, b: a * b // 2**32)
    means(f"mul_{t}_{kind}24", two, lambda a, b, f=low_24: f(a) * f(b))
    means(f"mul_hi_{t}_{kind}24", two, lambda a, b, f=low_24: f(a) * f(b) // 2**32)
    means(f"mad_{t}_{kind}24", three, lambda a, b, c, f=low_24: f(a) * f(b) + c)
    means(f"mad_{t}_{half}", f"{t} < {half} {half} {t}", lambda a, b, c: a * b + c)
    means(
        f"mad_{wide}_{t}",
        f"{wide} m1 < {t} {t} {wide}",
        lambda a, b, c: (a * b + c, (a * b + c) >> 64 & 1),
    )

means("xnor_b32", "u32", lambda a, b: ~a ^ b)
means("or3_b32", "u32", lambda a, b, c: a | b | c)
means("xor3_b32", "u32", lambda a, b, c: a ^ b ^ c)
means("and_or_b32", "u32", lambda a, b, c: a & b | c)
means("bfi_b32", "u32", lambda a, b, c: c ^ (a & (b ^ c)))
for t in ("u16", "u32"):  # a table is its expression's value for a = 0xF0, b = 0xCC and c = 0xAA
    for function in (lambda a, b, c: a ^ (b & ~c), lambda a, b, c: ~a | (b & c)):
        means(f"bitop3_b{t[1:]}", t, function, f"bitop3:{function(0xF0, 0xCC, 0xAA) % 256}")
means("lshl_add_u32", "u32", lambda a, b, c: a * 2 ** (b % 32) + c)
means("add_lshl_u32", "u32", lambda a, b, c: (a + b) * 2 ** (c % 32))
means("lshl_or_b32", "u32", lambda a, b, c: a * 2 ** (b % 32) | c)
means("lshl_add_u64", "u64 < u64 u32 u64", lambda a, b, c: a * 2 ** (b % 8) + c)
means("alignbit_b32", "u32", lambda a, b, c: (a * 2**32 + b) // 2 ** (c % 32))
means("alignbyte_b32", "u32", lambda a, b, c: (a * 2**32 + b) // 256 ** (c % 4))
means("bfe_u32", "u32", lambda a, b, c: a // 2 ** (b % 32) % 2 ** (c % 32))
means("bfe_i32", "i32", lambda a, b, c: c % 32 and signed(a // 2 ** (b % 32), c % 32))
means("bfm_b32", "u32", lambda a, b: int("0" + "1" * (a % 32) + "0" * (b % 32), 2))
means("bfrev_b32", "u32", lambda a: int(binary(a, 32)[::-1], 2))
means("bcnt_u32_b32", "u32", lambda a, b: a.bit_count() + b)
means("clz_i32_u32 ffbh_u32", "u32", lambda a: binary(a, 32).find("1"))
means("ctz_i32_b32 ffbl_b32", "u32", lambda a: binary(a, 32)[::-1].find("1"))
means("cls_i32 ffbh_i32", "i32", lambda a: binary(a, 32).find("0" if a < 0 else "1"))
means("perm_b32", "u32", permuted)

means("dot2_f32_f16", "f32 < u32 u32 f32", dot("f2", "f2"), last_places=1)
means("dot2_f32_bf16", "f32 < u32 u32 f32", dot(BF16, BF16), last_places=1)
means("dot2_i32_i16", "u32", dot("i2", "i2"))
means("dot2_u32_u16", "u32", dot("u2", "u2"))
means("dot4_i32_i8", "u32", dot("i1", "i1"))
means("dot4_u32_u8", "u32", dot("u1", "u1"))
means("dot4_i32_iu8", "u32", dot("i1", "u1"), "neg_lo:[1,0,0]")
means("dot4_i32_iu8", "u32", dot("u1", "i1"), "neg_lo:[0,1,0]")
means("fma_mix_f32", "f32 < f16 f32 f16", fused, "op_sel_hi:[1,0,1]")
means("fma_mixlo_f16", "f16 < f32 f16 f32", lambda *x: np.float32(fused(*x)), "op_sel_hi:[0,1,0]")
