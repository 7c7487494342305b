"""Conversions of 8-bit floats, against ml_dtypes: every code, and every boundary between two."""

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.assembly import CDNA, CDNA4, RDNA4
from tests.emulator.machine import Waves, lanes_of
from tests.emulator.values import assert_same

CODES = np.arange(256, dtype="u1")
FORMS = [(chip, name) for chip in (CDNA, CDNA4, RDNA4) for name in ("fp8", "bf8")]


def dtype_of(chip, name):
    ocp, fnuz = ("e4m3fn", "e4m3fnuz") if name == "fp8" else ("e5m2", "e5m2fnuz")
    return np.dtype(getattr(ml_dtypes, f"float8_{fnuz if chip == CDNA else ocp}"))


def widening(chip, name):
    """v0 gets byte 0 of v8, v1 byte 2, v[2:3] its lower half and v[4:5] its upper."""
    one, two = f"v_cvt_f32_{name}", f"v_cvt_pk_f32_{name}"
    if chip == RDNA4:
        return f"{one} v0, v8; {one} v1, v8 byte_sel:2; {two} v[2:3], v8.l; {two} v[4:5], v8.h"
    return (
        f"{one} v0, v8; {one}_sdwa v1, v8 src0_sel:BYTE_2;"
        f"{two} v[2:3], v8; {two}_sdwa v[4:5], v8 src0_sel:WORD_1"
    )


def narrowing(chip, name):
    if chip == RDNA4:
        return f"v_cvt_pk_{name}_f32 v0.l, v1, v2; v_cvt_pk_{name}_f32 v0.h, v3, -v4"
    return f"v_cvt_pk_{name}_f32 v0, v1, v2; v_cvt_pk_{name}_f32 v0, v3, -v4 op_sel:[0,0,1]"


SOURCES = [source(*form) for form in FORMS for source in (widening, narrowing)]


@pytest.mark.parametrize(("chip", "name"), FORMS)
def test_every_code_is_widened(chip, name, rng):
    waves = Waves(chip, rng, 256 // lanes_of(chip))
    codes = np.stack([rng.permutation(CODES) for _ in range(4)], axis=1)
    waves.v[:, 8] = codes.view("u4").reshape(-1, waves.lanes)
    after = waves.after(widening(chip, name))
    for register, byte in enumerate([0, 2, 0, 1, 2, 3]):
        assert_same(after.v[:, register], codes[:, byte].view(dtype_of(chip, name)), "f32")


@pytest.mark.parametrize(("chip", "name"), FORMS)
def test_rounding_and_overflow(chip, name, rng):
    dtype = dtype_of(chip, name)
    exact = CODES.view(dtype).astype("f4")
    exact = np.unique(np.abs(exact[np.isfinite(exact)]))
    exact = np.append(exact, 2 * exact[-1] - exact[-2])
    middles = (exact[1:] + exact[:-1]) / 2
    near = [np.nextafter(middles, np.float32(towards)) for towards in (0, np.inf)]
    sizes = np.concatenate([exact, middles, *near, [1e-40, 1e30, np.inf, np.nan]], dtype="f4")
    values = np.resize([*sizes, *-sizes], 17 * 64)
    values = np.stack([rng.permutation(values) for _ in range(4)], axis=1)
    waves = Waves(chip, rng, len(values) // lanes_of(chip))
    waves.v[:, 1:5] = values.view("u4").reshape(-1, waves.lanes, 4).transpose(0, 2, 1)
    codes = waves.after(narrowing(chip, name)).v[:, 0].ravel().view(dtype)
    expected = (values * np.float32([1, 1, 1, -1])).astype(dtype).ravel()
    assert_same(codes.astype("f4").view("u4"), expected, "f32", [values.ravel()])
