"""A stretch of f32 instructions gives the bits that they give one at a time."""

import ctypes

import numpy as np
import pytest

from tests.emulator.assembly import RDNA
from tests.emulator.machine import EXEC, IEEE, KEEPS_DENORMALS, Waves
from tests.emulator.values import assert_same, from_bits


def instruction(rng):
    def source():
        return rng.choice(
            [*(f"v{n}" for n in range(4)), "-v1", "s0", "0.5"], p=[0.2] * 4 + [0.1, 0.05, 0.05]
        )

    d, name = f"v{rng.integers(2)}", rng.choice(["mix", "mix", "fma", "mul", "add", "sub"])
    if name in ("mul", "add", "sub"):
        return f"v_{name}_f32_e64 {d}, {source()}, v{rng.integers(4)}"
    if name == "fma":
        return f"v_fma_f32 {d}, {source()}, v3, {source()}"
    is_half = rng.random(3) < [0.6, 0.6, 0.2]
    sources = [f"v{rng.integers(4, 6)}" if half else f"v{rng.integers(4)}" for half in is_half]
    lists = [(is_half & (rng.random(3) < 0.5)).astype(int).tolist(), is_half.astype(int).tolist()]
    return f"v_fma_mix_f32 {d}, {', '.join(sources)} op_sel:{lists[0]} op_sel_hi:{lists[1]}"


def stretch(seed):
    rng = np.random.default_rng(seed)
    return [instruction(rng) for _ in range(24)]


def entered_at(skipped, lines):
    return "; ".join([f"s_branch {2 * skipped}", *lines])


SOURCES = [entered_at(seed, stretch(seed)) for seed in range(8)]


@pytest.mark.parametrize("mode", [KEEPS_DENORMALS | IEEE, 12 << 16 | IEEE, IEEE])
@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_a_stretch(source, lanes, mode, rng):
    waves = Waves(RDNA, rng, 6, lanes)
    scales = np.array([1, 1, 1, 1e-13, 1e-20, 1e-39])[:, None, None]  # some reach denormals
    waves.v[:, :4] = (rng.normal(size=(6, 4, lanes)) * scales).astype("f4").view("u4")
    waves.v[:, 4:6] = rng.normal(size=(6, 2, 2 * lanes)).astype("f2").view("u4")
    waves.s[:, 0] = np.float32(0.75).view("u4")
    quick = waves.after(source, mode=mode).v[:, :2, 1:]
    waves.set_mask(EXEC, np.arange(lanes) > 0)  # a lane that is off rules the shortcut out
    assert_same(quick, from_bits(waves.after(source, mode=mode).v[:, :2, 1:], "f32"), "f32")


def test_exp2_is_rounded_as_the_c_library_rounds_it(rng):
    waves = Waves(RDNA, rng, 600)
    x = rng.uniform(-130, 130, waves.v[:, 1].shape).astype("f4")
    waves.v[:, 1] = x.view("u4")
    exp2f = ctypes.CDLL("libm.so.6").exp2f
    exp2f.restype, exp2f.argtypes = ctypes.c_float, [ctypes.c_float]
    expected = [y if (y := exp2f(value)) >= 2**-126 else 0 for value in x.ravel().tolist()]
    assert_same(waves.after("v_exp_f32 v0, v1").v[:, 0], expected, "f32", [x.ravel()])
