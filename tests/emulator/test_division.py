"""The sequences that LLVM emits for a division must round as IEEE does, over the whole range."""

import numpy as np
import pytest

from tests.emulator.assembly import CDNA
from tests.emulator.machine import Waves
from tests.emulator.values import assert_same, from_bits, samples

# Each leaves v[2:3] / v[4:5] in v[0:1].
SEQUENCES = {
    "f16": """v_cvt_f32_f16 v6, v2; v_cvt_f32_f16 v7, v4; v_rcp_f32 v8, v7; v_mul_f32 v9, v6, v8;
        v_fma_f32 v10, -v7, v9, v6; v_fma_f32 v9, v10, v8, v9; v_cvt_f16_f32 v9, v9;
        v_div_fixup_f16 v0, v9, v4, v2""",
    "f32": """v_div_scale_f32 v6, s[0:1], v4, v4, v2; v_rcp_f32 v7, v6;
        v_div_scale_f32 v8, vcc, v2, v4, v2; v_fma_f32 v9, -v6, v7, 1.0; v_fmac_f32 v7, v9, v7;
        v_mul_f32 v9, v8, v7; v_fma_f32 v10, -v6, v9, v8; v_fmac_f32 v9, v10, v7;
        v_fma_f32 v6, -v6, v9, v8; v_div_fmas_f32 v6, v6, v7, v9; v_div_fixup_f32 v0, v6, v4, v2""",
    "f64": """v_div_scale_f64 v[6:7], s[0:1], v[4:5], v[4:5], v[2:3]; v_rcp_f64 v[8:9], v[6:7];
        v_fma_f64 v[10:11], -v[6:7], v[8:9], 1.0; v_fma_f64 v[8:9], v[8:9], v[10:11], v[8:9];
        v_div_scale_f64 v[10:11], vcc, v[2:3], v[4:5], v[2:3]; v_mul_f64 v[12:13], v[10:11], v[8:9];
        v_fma_f64 v[6:7], -v[6:7], v[12:13], v[10:11];
        v_div_fmas_f64 v[6:7], v[6:7], v[8:9], v[12:13];
        v_div_fixup_f64 v[0:1], v[6:7], v[4:5], v[2:3]""",
}
SEQUENCES = {type: " ".join(text.split()) for type, text in SEQUENCES.items()}
SOURCES = list(SEQUENCES.values())


@pytest.mark.parametrize("type", SEQUENCES)
def test_a_quotient(type, rng):
    waves, inputs = Waves(CDNA, rng, 400), []
    for register in (2, 4):
        bits = samples(type, waves.v[:, 0].size, rng).reshape(-1, waves.lanes)
        waves.v[:, register], waves.v[:, register + 1] = bits & 0xFFFFFFFF, bits >> 32
        inputs.append(from_bits(bits, type))
    after = waves.after(SEQUENCES[type])
    quotients = after.v[:, 0] | after.v[:, 1].astype("u8") << 32
    assert_same(quotients, np.divide(*inputs), type, inputs)
