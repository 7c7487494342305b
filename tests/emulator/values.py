"""Operands as Python's own numbers. A type is a letter, u, i or f, and its bits; m1 is a flag."""

import math
from fractions import Fraction

import numpy as np


def width(type):
    return int(type[1:])


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def clipped(value, type):
    bits = width(type)
    low, high = (0, 2**bits - 1) if type[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return min(max(value, low), high)


def binary(value, bits):
    """Its digits, the highest first."""
    return format(value % 2**bits, f"0{bits}b")


def fused(a, b, c):
    """Rounded to odd, so that rounding it again, to a narrower type, is as good as once."""
    near = fused_f64(a, b, c)
    if not math.isfinite(near) or np.float64(near).view("u8") & 1:
        return near
    error = Fraction(a) * Fraction(b) + Fraction(c) - Fraction(near)
    return math.nextafter(near, math.inf if error > 0 else -math.inf) if error else near


def fused_f64(a, b, c):
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return a * b + c
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def from_bits(bits, type):
    """Floats come as numpy's float64, which divides by zero as IEEE does."""
    narrow = np.asarray(bits).astype(f"u{max(width(type) // 8, 1)}").ravel()
    if type[0] == "f":
        return list(narrow.view(f"f{narrow.itemsize}").astype("f8"))
    return (narrow.view(f"i{narrow.itemsize}") if type[0] == "i" else narrow).tolist()


def to_bits(values, type):
    """Floats are rounded, and integers wrap."""
    if type[0] == "f":
        size = width(type) // 8
        return np.array(values, "f8").astype(f"f{size}").view(f"u{size}").astype("u8")
    return np.array([int(value) % 2 ** width(type) for value in values], "u8")


def samples(type, count, rng):
    """Bits: a third each of edge cases, small numbers, and any pattern but a signalling NaN."""
    bits = width(type)
    noise = rng.integers(2**bits, size=count, dtype="u8")
    if type[0] == "f":
        info = np.finfo(f"f{bits // 8}")
        sizes = [0, 0.5, 1, 1.5, 2.5, math.inf, info.max, info.tiny, info.smallest_subnormal]
        edges = [*sizes, *(-size for size in sizes), math.nan]
        small = rng.normal(size=count) * 8
        noise = np.where(np.isnan(from_bits(noise, type)), to_bits([math.nan], type), noise)
    else:
        edges = [0, 1, -1, 2 ** (bits - 1), 2 ** (bits - 1) - 1]
        small = rng.integers(-8, 70, size=count)
    kinds = rng.choice(to_bits(edges, type), count), to_bits(small, type), noise
    return np.choose(rng.integers(3, size=count), kinds)


def assert_same(actual_bits, expected, type, inputs=(), last_places=0, absolute=0.0):
    """Any NaN is as good as another. `inputs` only explain a failure."""
    wanted = to_bits(expected, type)
    actual = np.asarray(actual_bits, "u8").ravel() & np.uint64(2 ** width(type) - 1)
    same = actual == wanted
    if type[0] == "f":
        ours, theirs = (np.array(from_bits(bits, type)) for bits in (actual, wanted))
        same |= (np.isnan(ours) & np.isnan(theirs)) | (np.abs(ours - theirs) < absolute)
        same |= np.maximum(actual, wanted) - np.minimum(actual, wanted) <= last_places
    for n in np.flatnonzero(~same):
        got, should = (from_bits(bits[n], type)[0] for bits in (actual, wanted))
        raise AssertionError(f"{[column[n] for column in inputs]} gives {got}, not {should}")
