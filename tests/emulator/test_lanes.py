"""Data that moves between lanes. The expected moves are written with numpy's reshapes."""

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, CDNA4, RDNA, chips_with
from tests.emulator.machine import EXEC, M0, Waves

NONE = -1
LANES = np.arange(64)
ROWS = LANES.reshape(4, 16)


def shifted(rows, by):
    padded = np.pad(rows, ((0, 0), (abs(by), abs(by))), constant_values=NONE)
    return padded[:, abs(by) + by :][:, : rows.shape[1]]


def regrouped(size, order):
    return LANES.reshape(-1, size)[:, order]


DPP = {
    "quad_perm:[2,0,3,3]": regrouped(4, [2, 0, 3, 3]),
    "row_shl:3": shifted(ROWS, 3),
    "row_shr:5": shifted(ROWS, -5),
    "row_ror:2": np.roll(ROWS, 2, axis=1),
    "row_mirror": ROWS[:, ::-1],
    "row_half_mirror": LANES.reshape(8, 8)[:, ::-1],
    "row_share:6": regrouped(16, [6] * 16),
    "row_newbcast:6": regrouped(16, [6] * 16),
    "row_xmask:8": np.roll(ROWS, 8, axis=1),
    "row_bcast:15": np.repeat([NONE, 15, 31, 47], 16),
    "row_bcast:31": np.repeat([NONE, 31], 32),
    "wave_shl:1": shifted(LANES[None], 1),
    "wave_shr:1": shifted(LANES[None], -1),
    "wave_rol:1": np.roll(LANES, -1),
    "wave_ror:1": np.roll(LANES, 1),
}
DPP = {f"v_mov_b32_dpp v0, v1 {control}": lanes for control, lanes in DPP.items()}
MOVES = {
    "v_mov_b32_dpp v0, v1 dpp8:[7,0,1,1,2,6,5,4]": regrouped(8, [7, 0, 1, 1, 2, 6, 5, 4]),
    "ds_swizzle_b32 v0, v1 offset:swizzle(QUAD_PERM,1,3,0,0)": regrouped(4, [1, 3, 0, 0]),
    "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4)": regrouped(8, [4, 5, 6, 7, 0, 1, 2, 3]),
    "ds_swizzle_b32 v0, v1 offset:swizzle(REVERSE,8)": LANES.reshape(8, 8)[:, ::-1],
    "ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST,8,3)": regrouped(8, [3] * 8),
    'ds_swizzle_b32 v0, v1 offset:swizzle(BITMASK_PERM,"pp1i0")': regrouped(8, [6, 6, 4, 4] * 2),
    "s_mov_b32 s0, 0x89abcdef; v_permlane16_b32 v0, v1, s0, 0x1234567": ROWS[:, ::-1],
    "s_mov_b32 s0, 0x76543210; v_permlanex16_b32 v0, v1, s0, 0xfedcba98": ROWS[[1, 0, 3, 2]],
    "v_permlane64_b32 v0, v1": np.roll(LANES, 32),
}
PULL, PUSH = "ds_bpermute_b32 v0, v2, v1 offset:8", "ds_permute_b32 v0, v2, v1"
SINGLE = "v_readfirstlane_b32 s0, v1; v_readlane_b32 s1, v1, 7; v_writelane_b32 v0, s2, 9"
COUNT = "v_mbcnt_lo_u32_b32 v0, s0, 0; v_mbcnt_hi_u32_b32 v0, s1, v0"
INDEXED = "v_movrels_b32 v0, v1; v_movreld_b32 v10, v2"
SWAPS = {f"v_permlane{row}_swap_b32 v0, v1": row for row in (16, 32)}
SOURCES = [*SWAPS, *DPP, *MOVES, PULL, PUSH, SINGLE, COUNT, INDEXED]


def with_some_lanes_off(chip, rng, lanes=64):
    waves = Waves(chip, rng, lanes=lanes)
    waves.set_mask(EXEC, rng.random(lanes) < 0.7)
    return waves, waves.v[0], waves.mask(EXEC)[0]


@pytest.mark.parametrize("source", MOVES)
def test_a_move(source, rng):
    for chip in chips_with(source):
        waves = Waves(chip, rng, lanes=64)
        expected = waves.v[0, 1, MOVES[source].ravel()]
        np.testing.assert_array_equal(waves.after(source).v[0, 0], expected)


@pytest.mark.parametrize("source", DPP)
def test_dpp_leaves_a_lane_that_has_no_active_source(source, rng):
    for chip in chips_with(source):
        (waves, v, active), lanes = with_some_lanes_off(chip, rng), DPP[source].ravel()
        expected = np.where(active & (lanes != NONE) & active[lanes], v[1, lanes], v[0])
        np.testing.assert_array_equal(waves.after(source).v[0, 0], expected)


@pytest.mark.parametrize("fetches", [False, True])
def test_dpp_masks_and_bounds(fetches, rng):
    (waves, v, active), lanes = with_some_lanes_off(RDNA, rng), shifted(ROWS, -1).ravel()
    source = "v_sub_nc_u32_dpp v0, v1, v2 row_shr:1 row_mask:0xb bank_mask:0xd bound_ctrl:1"
    written = active & np.outer([1, 1, 0, 1], np.repeat([1, 0, 1, 1], 4)).ravel().astype(bool)
    moved = v[1, lanes] * ((lanes != NONE) & (active[lanes] | fetches))
    actual = waves.after(source + " fi:1" * fetches).v[0, 0]
    np.testing.assert_array_equal(actual, np.where(written, moved - v[2], v[0]))


@pytest.mark.parametrize(("chip", "lanes"), [(CDNA, 64), (RDNA, 32)])
def test_pulling_and_pushing_by_address(chip, lanes, rng):
    waves, v, active = with_some_lanes_off(chip, rng, lanes)
    others = rng.permutation(lanes)
    v[2] = 4 * others
    pulled, pushed = np.roll(v[1] * active, -2)[others], (v[1] * active)[np.argsort(others)]
    for source, moved in ((PULL, pulled), (PUSH, pushed)):
        np.testing.assert_array_equal(waves.after(source).v[0, 0], np.where(active, moved, v[0]))


def test_single_lanes_are_reached_whatever_exec_is(rng):
    waves = Waves(CDNA, rng)
    waves.set_mask(EXEC, LANES >= 40)
    after = waves.after(SINGLE)
    assert list(after.s[0, :2]) == list(waves.v[0, 1, [40, 7]])
    np.testing.assert_array_equal(after.v[0, 0], np.where(LANES == 9, waves.s[0, 2], waves.v[0, 0]))


@pytest.mark.parametrize("source", SWAPS)
def test_a_swap_of_rows(source, rng):
    waves = Waves(CDNA4, rng)
    # The register and the parity of the row change places.
    expected = waves.v[0, :2].reshape(2, -1, 2, SWAPS[source]).transpose(2, 1, 0, 3).reshape(2, 64)
    np.testing.assert_array_equal(waves.after(source).v[0, :2], expected)


def test_counting_the_lanes_below(rng):
    waves = Waves(CDNA, rng)
    bits = waves.mask(0)[0]
    np.testing.assert_array_equal(waves.after(COUNT).v[0, 0], np.cumsum(bits) - bits)


def test_registers_chosen_at_run_time(rng):
    waves = Waves(RDNA, rng)
    waves.s[:, M0] = 3
    np.testing.assert_array_equal(waves.after(INDEXED).v[0, [0, 13]], waves.v[0, [4, 2]])
