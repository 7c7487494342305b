"""RDNA 4's scalar floats, against what the vector instructions of the same name mean."""

import re

import numpy as np
import pytest

from tests.emulator.assembly import RDNA4
from tests.emulator.machine import SCC, Waves
from tests.emulator.values import assert_same, from_bits, samples
from tests.emulator.vector_meanings import MEANINGS, Meaning

SAMPLES = 96
ALIKE = {
    r"v_((add|sub|mul|min|max|minimum|maximum|floor|ceil|trunc|rndne)_f(16|32))": "s_",
    r"v_(cmp_(?!class)\w+_f(16|32))": "s_",
    r"v_(cvt_(f32_[iu]32|[iu]32_f32|f16_f32|f32_f16|pk_rtz_f16_f32))": "s_",
    r"v_((rcp|rsq|sqrt|exp|log)_f(16|32))": "v_s_",
}


def checks():
    """Operand n is in s[n]."""
    for meaning in MEANINGS:
        for pattern, prefix in ALIKE.items():
            if found := re.fullmatch(pattern, meaning.mnemonic):
                operands = range(meaning.results == ["m1"], len(meaning.sources) + 1)
                yield f"{prefix}{found[1]} {', '.join(f's{n}' for n in operands)}", meaning
        if meaning.mnemonic in ("v_fma_f16", "v_fma_f32"):
            yield f"s_mov_b32 s0, s3; s_fmac_{meaning.sources[0]} s0, s1, s2", meaning
    yield "v_s_rcp_f32 s0, -|s1|", Meaning("", ["f32"], ["f32"], negated_reciprocal, "", {})
    high_half = Meaning("", ["f32"], ["u32"], lambda a: from_bits(a >> 16, "f16")[0], "", {})
    yield "s_cvt_hi_f32_f16 s0, s1", high_half


def negated_reciprocal(a):
    tiny = np.finfo("f4").tiny
    return -np.inf if abs(a) < tiny else -0.0 if 1 / abs(a) < tiny else -1 / abs(a)


CHECKS = dict(checks())
SOURCES = list(CHECKS)


@pytest.mark.parametrize("source", CHECKS)
def test_an_instruction(source, rng):
    meaning, waves, inputs = CHECKS[source], Waves(RDNA4, rng, SAMPLES), []
    for n, type in enumerate(meaning.sources, 1):
        waves.s[:, n] = bits = samples(type, SAMPLES, rng)
        inputs.append(from_bits(bits, type))
    after, expected = waves.after(source), list(map(meaning.function, *inputs))
    if meaning.results == ["m1"]:
        assert_same(after.s[:, SCC], expected, "u32", inputs)
    else:
        assert_same(after.s[:, 0], expected, meaning.results[0], inputs, **meaning.tolerance)
        np.testing.assert_array_equal(after.s[:, SCC], waves.s[:, SCC])
