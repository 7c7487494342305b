"""Instructions with two values to an operand."""

import itertools

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, RDNA, chips_with
from tests.emulator.machine import Waves
from tests.emulator.values import assert_same, from_bits, fused, samples, width
from tests.emulator.vector_meanings import least, most, unless_nan

MEANINGS = {
    "add_f16 add_f32 add_u16 add_i16": lambda a, b: a + b,
    "sub_u16 sub_i16": lambda a, b: a - b,
    "mul_f16 mul_f32 mul_lo_u16": lambda a, b: a * b,
    "fma_f16 fma_f32": fused,
    "mad_u16 mad_i16": lambda a, b, c: a * b + c,
    "min_f16 min_u16 min_i16": lambda a, b: least(a, b),
    "max_f16 max_u16 max_i16": lambda a, b: most(a, b),
    "minimum_f16": lambda a, b: unless_nan(least, a, b),
    "maximum_f16": lambda a, b: unless_nan(most, a, b),
    "minimum3_f16": lambda a, b, c: unless_nan(least, a, b, c),
    "maximum3_f16": lambda a, b, c: unless_nan(most, a, b, c),
    "lshlrev_b16": lambda a, b: b * 2 ** (a % 16),
    "lshrrev_b16 ashrrev_i16": lambda a, b: b // 2 ** (a % 16),
}


def checks():
    """Each plainly, then with its halves crossed and, if they are floats, some negated."""
    for names, function in MEANINGS.items():
        count = function.__code__.co_argcount
        for name, is_crossed in itertools.product(names.split(), (False, True)):
            type = name[-3:].replace("b", "u")
            lists = {"op_sel": [0] * count, "op_sel_hi": [1] * count}
            if is_crossed:
                lists = {"op_sel": [1, 0, 1][:count], "op_sel_hi": [0, 0, 1][:count]}
            if is_crossed and type[0] == "f":
                lists |= {"neg_lo": [0, 1, 0][:count], "neg_hi": [1, 0, 1][:count]}
            operands = [f"v[{n}:{n + 1}]" if type == "f32" else f"v{n}" for n in range(0, 8, 2)]
            modifiers = " ".join(f"{key}:{bits}" for key, bits in lists.items())
            source = f"v_pk_{name} {', '.join(operands[: count + 1])} {modifiers}"
            yield source, (type, function, lists)


CHECKS = dict(checks())
MOVE = "v_pk_mov_b32 v[0:1], v[0:1], v[2:3] op_sel:[1,0]"
MIX_HIGH = "v_fma_mixhi_f16 v0, -v2, v4, |v6| op_sel:[1,0,0] op_sel_hi:[1,1,1]"
SOURCES = [*CHECKS, MOVE, MIX_HIGH]


def halves(waves, register, type):
    low = waves.v[:, register]
    return (low, waves.v[:, register + 1]) if type == "f32" else (low & 0xFFFF, low >> 16)


def filled(chip, type, rng):
    waves = Waves(chip, rng, 2)
    low, high = samples(type, 2 * waves.v.size, rng).reshape(2, *waves.v.shape)
    waves.v[:] = low | high << 16 if width(type) == 16 else low
    return waves


@pytest.mark.parametrize("source", CHECKS)
def test_an_instruction(source, rng):
    type, function, lists = CHECKS[source]
    for chip in chips_with(source):
        waves = filled(chip, type, rng)
        results = halves(waves.after(source), 0, type)
        for result, choice, sign in zip(
            results, ("op_sel", "op_sel_hi"), ("neg_lo", "neg_hi"), strict=True
        ):
            inputs = []
            for n, half in enumerate(lists[choice]):
                factor = -1 if sign in lists and lists[sign][n] else 1
                values = from_bits(halves(waves, 2 * n + 2, type)[half], type)
                inputs.append([factor * value for value in values])
            assert_same(result, list(map(function, *inputs)), type, inputs)


def test_a_packed_move_picks_one_register_of_each_source(rng):
    waves = Waves(CDNA, rng)
    np.testing.assert_array_equal(waves.after(MOVE).v[:, :2], waves.v[:, [1, 2]])


def test_a_mixed_product_into_the_upper_half(rng):
    waves = filled(RDNA, "f16", rng)
    a, b, c = (from_bits(halves(waves, n, "f16")[n == 2], "f16") for n in (2, 4, 6))
    low, high = halves(waves.after(MIX_HIGH), 0, "f16")
    expected = [np.float32(fused(-x, y, abs(z))) for x, y, z in zip(a, b, c, strict=True)]
    assert_same(high, expected, "f16")
    np.testing.assert_array_equal(low, waves.v[:, 0] & 0xFFFF)


def test_a_literal_has_two_halves_of_its_own(rng):
    waves = Waves(RDNA, rng)
    waves.v[:, 1] = 0
    assert (waves.after("v_pk_add_i16 v0, 0x8123, v1").v[:, 0] == 0x8123).all()
