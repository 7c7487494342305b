"""Each scalar instruction against Python's arithmetic."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, chips_with
from tests.emulator.machine import EXEC, SCC, Waves
from tests.emulator.values import assert_same, binary, from_bits, samples, signed, width

SAMPLES = 96
MEANINGS = {}


def means(mnemonics, types, value=None, flag=None, immediate=None):
    """Both functions see d, a, b and scc, and `flag` also the `exact` and the stored `result`.

    An instruction with no `value` has only the sources a and b.
    """
    operands = dict(zip("dab" if value else "ab", types.split(), strict=False))
    names = [
        f"s[{place_of(name)}:{place_of(name) + 1}]" if width(type) == 64 else f"s{place_of(name)}"
        for name, type in operands.items()
    ]
    for mnemonic in mnemonics.split():
        source = f"s_{mnemonic} {', '.join(names + [immediate] * bool(immediate))}"
        MEANINGS[source] = operands, value, flag


def place_of(name):
    return 2 * "dab".index(name)


def nonzero(x):
    return x.result != 0


def overflows(x):
    return x.result != x.exact


def extracted(x, bits, is_signed):
    count, rest = x.b >> 16 & 127, x.a // 2 ** (x.b % bits)
    return count and (signed(rest, count) if is_signed else rest % 2**count)


LOGIC = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~a | ~b,
    "nor": lambda a, b: ~a & ~b,
    "xnor": lambda a, b: ~a ^ b,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
}


def of_width(n):
    u, i = f"u{n}", f"i{n}"
    means(f"mov_b{n}", f"{u} {u}", lambda x: x.a)
    means(f"cmov_b{n}", f"{u} {u}", lambda x: (x.d, x.a)[x.scc])
    means(f"cselect_b{n}", f"{u} {u} {u}", lambda x: (x.b, x.a)[x.scc])
    means(f"not_b{n}", f"{u} {u}", lambda x: -1 - x.a, nonzero)
    for name, function in LOGIC.items():
        means(f"{name}_b{n}", f"{u} {u} {u}", lambda x, f=function: f(x.a, x.b), nonzero)
    means(f"lshl_b{n}", f"{u} {u} u32", lambda x: x.a * 2 ** (x.b % n), nonzero)
    means(f"lshr_b{n}", f"{u} {u} u32", lambda x: x.a // 2 ** (x.b % n), nonzero)
    means(f"ashr_i{n}", f"{i} {i} u32", lambda x: x.a // 2 ** (x.b % n), nonzero)
    means(f"bfe_u{n}", f"{u} {u} u32", lambda x: extracted(x, n, False), nonzero)
    means(f"bfe_i{n}", f"{i} {i} u32", lambda x: extracted(x, n, True), nonzero)
    means(f"bfm_b{n}", f"{u} u32 u32", lambda x: int("0" + "1" * (x.a % n) + "0" * (x.b % n), 2))
    means(f"brev_b{n}", f"{u} {u}", lambda x: int(binary(x.a, n)[::-1], 2))
    means(f"bitset0_b{n}", f"{u} u32", lambda x: x.d & ~(2 ** (x.a % n)))
    means(f"bitset1_b{n}", f"{u} u32", lambda x: x.d | 2 ** (x.a % n))
    means(f"bitcmp0_b{n}", f"{u} u32", flag=lambda x: binary(x.a, n)[~(x.b % n)] == "0")
    means(f"bitcmp1_b{n}", f"{u} u32", flag=lambda x: binary(x.a, n)[~(x.b % n)] == "1")
    means(f"bcnt1_i32_b{n}", f"u32 {u}", lambda x: x.a.bit_count(), nonzero)
    means(f"ff1_i32_b{n}", f"i32 {u}", lambda x: binary(x.a, n)[::-1].find("1"))
    means(f"flbit_i32_b{n}", f"i32 {u}", lambda x: binary(x.a, n).find("1"))


def of_type(t):
    three = f"{t} {t} {t}"
    means(f"add_{t}", three, lambda x: x.a + x.b, overflows)
    means(f"sub_{t}", three, lambda x: x.a - x.b, overflows)
    means(f"mul_hi_{t}", three, lambda x: x.a * x.b // 2**32)
    means(f"min_{t}", three, lambda x: min(x.a, x.b), lambda x: x.a < x.b)
    means(f"max_{t}", three, lambda x: max(x.a, x.b), lambda x: x.a >= x.b)
    k = -1 if t == "i32" else 0xFFFF
    for name in ("eq", "lg", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name.replace("lg", "ne"))
        means(f"cmp_{name}_{t}", f"{t} {t}", flag=lambda x, f=holds: f(x.a, x.b))
        means(f"cmpk_{name}_{t}", t, flag=lambda x, f=holds: f(x.a, k), immediate="0xffff")
        means(f"cmpk_{name}_{t}", t, flag=lambda x, f=holds: f(x.a, 1), immediate="1")


of_width(32)
of_width(64)
of_type("u32")
of_type("i32")
THREE = "u32 u32 u32"
means("cmp_eq_u64", "u64 u64", flag=lambda x: x.a == x.b)
means("cmp_lg_u64", "u64 u64", flag=lambda x: x.a != x.b)
means("addc_u32", THREE, lambda x: x.a + x.b + x.scc, overflows)
means("subb_u32", THREE, lambda x: x.a - x.b - x.scc, overflows)
means("add_nc_u64", "u64 u64 u64", lambda x: x.a + x.b)
means("sub_nc_u64", "u64 u64 u64", lambda x: x.a - x.b)
means("mul_u64", "u64 u64 u64", lambda x: x.a * x.b)
means("mul_i32", THREE, lambda x: x.a * x.b)
means("movk_i32", "i32", lambda x: -32767, immediate="0x8001")
means("addk_i32", "i32", lambda x: x.d - 32767, overflows, "0x8001")
means("mulk_i32", "i32", lambda x: x.d * -32767, immediate="0x8001")
means("abs_i32", "i32 i32", lambda x: abs(x.a), nonzero)
means("absdiff_i32", "i32 i32 i32", lambda x: abs(signed(x.a - x.b, 32)), nonzero)
means("flbit_i32", "i32 i32", lambda x: binary(x.a, 32).find("0" if x.a < 0 else "1"))
means("sext_i32_i8", "i32 i32", lambda x: signed(x.a, 8))
means("sext_i32_i16", "i32 i32", lambda x: signed(x.a, 16))
for shift in range(1, 5):
    means(f"lshl{shift}_add_u32", THREE, lambda x, n=shift: x.a * 2**n + x.b, overflows)
HALF = {"l": lambda word: word % 65536, "h": lambda word: word // 65536}
for low, high in ("ll", "lh", "hl", "hh"):
    means(
        f"pack_{low}{high}_b32_b16",
        THREE,
        lambda x, low=low, high=high: HALF[low](x.a) + 65536 * HALF[high](x.b),
    )

SAVES_EXEC = {
    f"s_{name}_saveexec_b{bits} {operands}": (LOGIC[name], bits // 32)
    for name in ("and", "or", "xor", "andn2", "orn2")
    for bits, operands in ((32, "s0, s2"), (64, "s[0:1], s[2:3]"))
}
SOURCES = [*MEANINGS, *SAVES_EXEC]


@pytest.mark.parametrize("source", MEANINGS)
def test_an_instruction(source, rng):
    operands, value, flag = MEANINGS[source]
    for chip in chips_with(source):
        waves, inputs = Waves(chip, rng, SAMPLES), {}
        for name, type in operands.items():
            bits, at = samples(type, SAMPLES, rng), place_of(name)
            waves.s[:, at], waves.s[:, at + 1] = bits & 0xFFFFFFFF, bits >> 32
            inputs[name] = from_bits(bits, type)
        inputs["scc"] = waves.s[:, SCC].tolist()
        after = waves.after(source)
        rows = [SimpleNamespace(**{k: v[n] for k, v in inputs.items()}) for n in range(SAMPLES)]
        if value:
            stored = after.s[:, 0] | after.s[:, 1].astype("u8") << 32
            assert_same(stored, list(map(value, rows)), operands["d"], inputs.values())
            for row, result in zip(rows, from_bits(stored, operands["d"]), strict=True):
                row.exact, row.result = value(row), result
        flags = list(map(flag, rows)) if flag else inputs["scc"]
        assert_same(after.s[:, SCC], flags, "u32", inputs.values())


@pytest.mark.parametrize("source", SAVES_EXEC)
def test_saving_exec(source, rng):
    function, words = SAVES_EXEC[source]
    waves = Waves(CDNA if words == 2 else chips_with(source)[0], rng, SAMPLES)
    old, given = waves.s[:, EXEC : EXEC + words], waves.s[:, 2 : 2 + words]
    for masks in (old, given):
        masks[:] = samples("u32", masks.size, rng).reshape(masks.shape)
    after, new = waves.after(source), function(given, old)
    np.testing.assert_array_equal(after.s[:, :words], old)
    np.testing.assert_array_equal(after.s[:, EXEC : EXEC + words], new)
    np.testing.assert_array_equal(after.s[:, SCC], new.any(axis=1))
