"""Operands, modifiers and modes, one at a time, on values worked out by hand."""

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, RDNA
from tests.emulator.machine import EXEC, IEEE, KEEPS_DENORMALS, Stopped, Waves

OLD, NAN, DENORMAL = 0xAAAABBBB, float("nan"), 0x100
SDWA = "dst_sel:{} dst_unused:UNUSED_{} src0_sel:{} src1_sel:DWORD".format
FLUSHES = {"mode": IEEE}
# The chip, the source, v1 and v2, and then v0, which was OLD. A float is an f32.
CHECKS = [
    (CDNA, "v_add_f32_e64 v0, -|v1|, |v2|", (-3.0, -1.0), -2.0),
    (CDNA, "v_add_f32_e64 v0, v1, v2 clamp", (3.0, 1.0), 1.0),
    (CDNA, "v_add_f32_e64 v0, v1, v2 clamp", (-3.0, 1.0), 0.0),
    (CDNA, "v_add_f32_e64 v0, v1, v2 clamp", (NAN, 1.0), 0.0),
    (CDNA, "v_add_f16_e64 v0, v1, -v2 clamp", (0x4400, 0x3C00), 0x3C00),
    (CDNA, "v_pk_add_f16 v0, v1, v2 clamp", (0x4400_B800, 0x3C00_3400), 0x3C00_0000),
    (CDNA, "v_add_f32_e64 v0, v1, v2 mul:2", (3.0, 1.0), 8.0, {"mode": 0}),
    (CDNA, "v_add_f32_e64 v0, v1, v2 mul:4", (3.0, 1.0), 16.0, {"mode": 0}),
    (CDNA, "v_add_f32_e64 v0, v1, v2 clamp div:2", (0.5, 1.0), 0.75, {"mode": 0}),
    (CDNA, "s_mov_b64 vcc, 0; v_cndmask_b32_e64 v0, -v1, v2, vcc", (3.0, 1.0), -3.0),
    (CDNA, "v_cvt_f32_f16_e64 v0, -v1", (0x1234_3C00, 0), -1.0),
    # Constants take the type of their operand.
    (CDNA, "v_add_f32 v0, -0.5, v1", (2.0, 0), 1.5),
    (CDNA, "v_mul_f32 v0, 0.15915494, v1", (1.0, 0), 0x3E22F983),
    (CDNA, "v_mul_f16 v0, 0.15915494, v1", (0x3C00, 0), 0x3118),
    (CDNA, "v_add_f32 v0, 3, v1", (0, 0), 3),
    (CDNA, "v_add_u32 v0, 1.0, v1", (1, 0), 0x3F800001),
    (CDNA, "v_cvt_f32_f64 v0, 0x40080000", (0, 0), 3.0),
    (CDNA, "v_cvt_f32_f64 v0, -4.0", (0, 0), -4.0),
    (CDNA, "v_lshrrev_b64 v[0:1], v2, -2", (0, 33), 0x7FFFFFFF),
    (CDNA, "v_max_i16 v0, 0xff00, v1", (0xFE00, 0), 0xFF00),
    (CDNA, "v_pk_mul_f16 v0, v1, 2.0 op_sel_hi:[1,0]", (0x4200_3C00, 0), 0x4600_4000),
    (CDNA, "s_mov_b32 s3, 5; v_add_u32 v0, s3, v1", (1, 0), 6),
    (CDNA, "v_accvgpr_write_b32 a1, v2; v_accvgpr_read_b32 v0, a1", (1, 2), 2),
    (CDNA, "v_fmamk_f32 v0, v1, 0x40400000, v2", (2.0, 1.0), 7.0),
    (CDNA, "v_fmaak_f32 v0, v1, v2, 0x40400000", (2.0, 1.0), 5.0),
    (CDNA, "v_mov_b32 v0, 4.0; v_fmac_f32 v0, v1, v2", (2.0, 3.0), 10.0),
    (CDNA, "v_mov_b32 v0, 1.0; v_dot2c_f32_f16 v0, v1, v2", (0x4000_3C00, 0x4200_4400), 11.0),
    # What a 16-bit result does to the rest of its register.
    (CDNA, "v_add_u16 v0, v1, v2", (0x1_0001, 0x2_0002), 3),
    (CDNA, "v_mad_legacy_u16 v0, v1, v2, v2", (2, 3), 9),
    (CDNA, "v_mad_u16 v0, v1, v2, v2", (2, 3), 0xAAAA_0009),
    (CDNA, "v_mad_u16 v0, v1, v2, v2 op_sel:[1,0,0,1]", (0x2_0001, 3), 0x9_BBBB),
    (CDNA, "v_fma_mixlo_f16 v0, v1, v2, 0", (2.0, 1.0), 0xAAAA_4000),
    (CDNA, "v_pack_b32_f16 v0, v1, -v2 op_sel:[1,0,0]", (0x3C00_0000, 0x4000), 0xC000_3C00),
    (RDNA, "v_add_f16 v0, v1, v2", (0x3C00, 0x3C00), 0xAAAA_4000),
    (RDNA, "v_add_nc_u16 v0, v1, v2 op_sel:[0,1,1]", (0x1_0002, 0x4_0008), 0x6_BBBB),
    (RDNA, "v_add_f16 v0.h, v1.h, v2.l", (0x3C00_0000, 0x4000), 0x4200_BBBB),
    (RDNA, "v_add_f16_e64 v0.h, v1.l, -v2.h", (0x4000, 0x3C00_0000), 0x3C00_BBBB),
    (RDNA, "v_mov_b16 v0.h, v2.l", (0, 0x1_0002), 0x2_BBBB),
    (RDNA, "v_mov_b16 v0.h, 0x3c00; v_fmac_f16 v0.h, v1.l, v2.l", (0x4000, 0x4000), 0x4500_BBBB),
    (CDNA, f"v_add_u32_sdwa v0, v1, v2 {SDWA('DWORD', 'PAD', 'BYTE_2')}", (0x81_0000, 1), 0x82),
    (CDNA, f"v_or_b32_sdwa v0, sext(v1), v2 {SDWA('DWORD', 'PAD', 'BYTE_1')}", (0xFE00, 0), -2),
    (CDNA, f"v_or_b32_sdwa v0, v1, v2 {SDWA('WORD_1', 'PAD', 'WORD_1')}", (0x7_0000, 0), 0x7_0000),
    (CDNA, f"v_or_b32_sdwa v0, v1, v2 {SDWA('BYTE_1', 'PRESERVE', 'DWORD')}", (7, 0), 0xAAAA07BB),
    (CDNA, f"v_or_b32_sdwa v0, v1, v2 {SDWA('BYTE_1', 'SEXT', 'DWORD')}", (0xFF, 0), -256),
    # Denormals follow the mode, which a kernel can switch.
    (CDNA, "v_mul_f32 v0, v1, v2", (DENORMAL, 2.0), 2 * DENORMAL),
    (CDNA, "v_mul_f32 v0, v1, v2", (DENORMAL, 2.0**40), 0, FLUSHES),
    (CDNA, "v_mul_f32 v0, v1, v2", (-(2.0**-100), 2.0**-30), -0.0, FLUSHES),
    (CDNA, "v_mul_f16 v0, v1, v2", (DENORMAL, 0x7000), 0, FLUSHES),
    (CDNA, "v_mov_b32 v0, v1", (DENORMAL, 0), DENORMAL, FLUSHES),
    (RDNA, "s_denorm_mode 12; v_add_f32 v0, v1, v2", (DENORMAL, 0), 0),
    (RDNA, "s_round_mode 0; v_add_f32 v0, v1, v2", (1.0, 2.0**-24), 1.0),
    (
        CDNA,
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3; v_add_f32 v0, v1, v2",
        (1, 1),
        2,
        FLUSHES,
    ),
    # Both halves of a dual instruction read before either writes.
    (RDNA, "v_dual_mov_b32 v1, v2 :: v_dual_add_nc_u32 v0, v1, v1", (1, 5), 2),
    (RDNA, "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0; v_xor_b32 v0, v0, v1", (1, 0), OLD ^ 1),
    (RDNA, "v_swap_b32 v0, v1; v_sub_nc_u32 v0, v1, v0", (1, 0), OLD - 1),
    (RDNA, "v_swap_b16 v0.l, v0.h", (0, 0), 0xBBBB_AAAA),
]
SOURCES = [check[1] for check in CHECKS]


def word(value):
    return int(np.float32(value).view("u4")) if isinstance(value, float) else value % 2**32


@pytest.mark.parametrize("check", CHECKS, ids=SOURCES)
def test_a_value(check, rng):
    chip, source, given, expected, *options = check
    waves = Waves(chip, rng)
    waves.v[0, :3] = [[word(value)] for value in (OLD, *given)]
    result = waves.after(source, **dict(*options)).v[0, 0]
    assert {hex(value) for value in result} == {hex(word(expected))}


@pytest.mark.parametrize("lanes", [32, 64])
def test_a_comparison_into_exec(lanes, rng):
    waves = Waves(RDNA, rng, lanes=lanes)
    waves.s[:, EXEC : EXEC + 2] = waves.s[:, :2]
    expected = waves.mask(EXEC) & (waves.v[:, 1] < waves.v[:, 2])
    np.testing.assert_array_equal(waves.after("v_cmpx_lt_u32 v1, v2").mask(EXEC), expected)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("v_add_f32_e64 v0, v1, v2 mul:2", "an output scale in IEEE mode"),
        ("s_round_mode 3", "this floating-point mode"),
    ],
)
def test_a_mode_that_is_not_emulated_is_refused(source, named, rng):
    with pytest.raises(Stopped, match=f"^unsupported.*\n{named}"):
        Waves(RDNA, rng).after(source, mode=KEEPS_DENORMALS | IEEE)
