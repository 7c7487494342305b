"""Races and missing waits, in a few instructions each."""

import copy

import numpy as np
import pytest

from harness.emulator.reports import Kind
from harness.emulator.trials import Trial, race_in
from tests.emulator.assembly import CDNA, CDNA4, RDNA, RDNA4
from tests.emulator.machine import MEMORY, Waves, configured

# v20 is each thread's own offset, v21 that of a thread in another wave, and v22 is one for all.
LOAD, LOAD_1 = (f"global_load_b32 v{n}, v20, {MEMORY}" for n in (0, 1))
OLD_LOAD = f"global_load_dword v0, v20, {MEMORY}"
USE, LDS_DONE, ALL_DONE = (
    "v_mov_b32 v2, v0",
    "s_waitcnt lgkmcnt(0)",
    "s_waitcnt vmcnt(0) lgkmcnt(0)",
)
WRITE, READ, BARRIER = "ds_write_b32 v20, v0", "ds_read_b32 v1, v21", f"{LDS_DONE}; s_barrier"
INTO_LDS = f"s_mov_b32 m0, s9; global_load_lds_dword v20, {MEMORY}"
# The chip, the source, and the place that is used too early, if any is.
WAITS = [
    (RDNA, f"{LOAD}; {USE}", "v0"),
    (RDNA, f"{LOAD}; v_mov_b32 v0, 0", "v0"),
    (RDNA, f"{LOAD}; {LDS_DONE}; {USE}", "v0"),
    (RDNA, f"{LOAD}; {LOAD_1}; s_waitcnt vmcnt(1); {USE}", None),
    (RDNA, f"{LOAD_1}; {LOAD}; s_waitcnt vmcnt(1); {USE}", "v0"),
    (RDNA, f"{LOAD}; {LOAD}; s_waitcnt vmcnt(0); {USE}", None),
    (RDNA, f"{LOAD}; ds_load_b32 v0, v20", "v0"),
    # A store counts with the loads on CDNA alone.
    (RDNA, f"{LOAD}; global_store_b32 v20, v1, {MEMORY}; s_waitcnt vmcnt(1); {USE}", "v0"),
    (CDNA, f"{OLD_LOAD}; global_store_dword v20, v1, {MEMORY}; s_waitcnt vmcnt(1); {USE}", None),
    # A counter holds 63 accesses, or 15 to CDNA's LDS, and then the wave stalls.
    *((RDNA, f"{LOAD}; {f'{LOAD_1}; ' * n}{USE}", "v0" if n < 63 else None) for n in (62, 63)),
    *(
        (CDNA, f"ds_read_b32 v0, v20; {f'{READ}; ' * n}{USE}", "v0" if n < 15 else None)
        for n in (14, 15)
    ),
    (
        RDNA,
        f"{LOAD}; {f'{LOAD_1}; ' * 63}s_getpc_b64 s[0:1]; {USE}; s_branch 1; s_setpc_b64 s[0:1]",
        None,
    ),
    # Scalar loads finish in any order.
    (
        RDNA,
        f"s_load_b32 s0, {MEMORY}; s_load_b32 s1, {MEMORY}; s_waitcnt lgkmcnt(1); s_not_b32 s2, s0",
        "s0",
    ),
    (RDNA, f"global_load_d16_hi_b16 v0, v20, {MEMORY}; v_mov_b16 v2.l, v0.l", None),
    (RDNA, f"global_load_d16_hi_b16 v0, v20, {MEMORY}; v_mov_b16 v2.l, v0.h", "v0"),
    (RDNA, f"global_load_d16_hi_b16 v0, v20, {MEMORY}; v_mov_b16 v0.l, 0", "v0"),
    (RDNA, "ds_load_u16_d16 v0, v20; ds_load_u16_d16_hi v0, v20", None),
    (RDNA4, f"{LOAD}; {LOAD}", "v0"),
    (RDNA, f"ds_bpermute_b32 v0, v20, v1; {USE}", "v0"),
    # Only the path that is taken counts, also around a loop.
    (RDNA, f"{LOAD}; s_cmp_eq_u32 0, 1; s_cbranch_scc1 1; {ALL_DONE}; {USE}", None),
    (RDNA, f"{LOAD}; s_cmp_eq_u32 0, 0; s_cbranch_scc1 1; {ALL_DONE}; {USE}", "v0"),
    (RDNA, f"s_mov_b32 s0, 1; {USE}; {LOAD}; s_sub_u32 s0, s0, 1; s_cbranch_scc0 -5", "v0"),
    (RDNA4, f"{LOAD}; s_wait_dscnt 0; s_wait_kmcnt 0; {USE}", "v0"),
    (RDNA4, f"{LOAD}; {LOAD_1}; s_wait_loadcnt_dscnt 0x100; {USE}", None),
    (RDNA4, f"{LOAD}; global_inv scope:SCOPE_SE; s_wait_loadcnt 1; {USE}", None),
    (RDNA4, f"{LOAD}; s_wait_storecnt_dscnt 0; {USE}", "v0"),
    (CDNA, f"{WRITE}; {BARRIER}; {READ}", None),
    (CDNA, f"{WRITE}; s_barrier; {READ}", "LDS"),
    (CDNA, f"{WRITE}; s_barrier; {LDS_DONE}; {READ}", "LDS"),
    (CDNA, f"{READ}; s_barrier; {WRITE}", "LDS"),
    (CDNA, f"{WRITE}; s_barrier; ds_read_b32 v1, v20", None),
    (RDNA4, f"{WRITE}; s_barrier_signal -1; s_wait_dscnt 0; s_barrier_wait -1; {READ}", "LDS"),
    (CDNA4, f"{INTO_LDS}; {BARRIER}; {READ}", "LDS"),
    (CDNA4, f"{INTO_LDS}; ds_read_b32 v1, v20", "LDS"),
    (CDNA4, f"{INTO_LDS}; {ALL_DONE}; s_barrier; {READ}", None),
]


def store(address, data="v0"):
    return f"global_store_dword {address}, {data}, {MEMORY}"


def load(address):
    return f"global_load_dword v1, {address}, {MEMORY}; {ALL_DONE}"


DISCARD = "v_mov_b32 v1, 0"
READS, WRITES = Kind.RACING_READ, Kind.RACING_WRITE
# The source, the waves in a workgroup, and any race: its kind and its two instructions.
RACES = [
    (f"{WRITE}; {BARRIER}; {READ}", 2, None),
    (f"{WRITE}; {READ}", 2, (READS, "ds_write", "ds_read")),
    (
        f"{WRITE}; {BARRIER}; {READ}; {LDS_DONE}; ds_write_b32 v20, v2",
        2,
        (READS, "ds_write_b32 v20, v2", "ds_read"),
    ),
    (f"{WRITE}; {READ}; {LDS_DONE}; {DISCARD}", 2, None),
    (f"{WRITE}; {READ}", 1, None),  # each workgroup has its own
    ("ds_write_b32 v22, v23; ds_read_b32 v1, v22", 2, None),  # all store the same value
    ("ds_write_b32 v22, v0; ds_read_b32 v1, v22", 2, (READS, "ds_write", "ds_read")),
    (f"{store('v22', 'v23')}", 1, None),
    (f"{store('v22')}", 2, (WRITES, "global_store", "global_store")),
    (f"{store('v22')}", 1, (WRITES, "global_store", "global_store")),
    (f"{store('v22')}; {store('v22', 'v23')}", 1, None),  # the last is the same for all
    (f"{load('v20')}; v_add_u32 v1, 1, v1; {store('v20', 'v1')}", 1, None),
    (
        f"{load('v22')}; v_add_u32 v1, 1, v1; {store('v22', 'v1')}; {DISCARD}",
        2,
        (READS, "global_store", "global_load"),
    ),
    (f"{store('v20')}; s_barrier; {load('v21')}", 2, None),
    (f"{store('v20')}; s_barrier; {load('v21')}", 1, (READS, "global_store", "global_load")),
    (f"{load('v21')}; {store('v20')}", 1, (READS, "global_store", "global_load")),
    (f"{store('v20')}; s_load_dword s0, {MEMORY}", 1, (READS, "global_store", "s_load")),
    (f"global_atomic_add_f32 v22, v0, {MEMORY}", 1, None),
    (
        f"{store('v22', 'v23')}; global_atomic_add v22, v0, {MEMORY}",
        1,
        (READS, "global_store", "global_atomic"),
    ),
    # A barrier orders a load only if its wait came first.
    (f"{load('v21')}; s_barrier; {store('v20')}", 2, None),
    (
        f"global_load_dword v1, v21, {MEMORY}; s_barrier; {store('v20')}",
        2,
        (READS, "global_store", "global_load"),
    ),
    (f"{OLD_LOAD}; s_barrier; {store('v20', 'v23')}", 2, None),
    # Of two racing reads, the one that matters is named.
    (
        f"{WRITE}; ds_read_b32 v3, v21; {READ}; {LDS_DONE}; v_mov_b32 v3, 0",
        2,
        (READS, "ds_write", "ds_read_b32 v1"),
    ),
]
SOURCES = [*(source for _, source, _ in WAITS), *(source for source, _, _ in RACES)]


def two_waves(chip, rng):
    waves = Waves(chip, rng, 2)
    waves.v[:, 0] = rng.normal(size=(2, waves.lanes)).astype("f4").view("u4")
    waves.v[:, 20] = 4 * np.arange(2 * waves.lanes).reshape(2, -1)
    waves.v[:, 21], waves.v[:, 22], waves.v[:, 23] = waves.v[::-1, 20], 0, 7
    waves.s[:, 9] = waves.v[:, 20, 0]
    return waves


@pytest.mark.parametrize(("chip", "source", "place"), WAITS)
def test_a_wait(chip, source, place, rng):
    found = two_waves(chip, rng).after(source, group=2).findings
    missing = {f.place.split()[-1] for f in found if f.kind is Kind.MISSING_WAIT}
    assert missing == {place} - {None}


def test_waves_that_repeat_the_same_stores_need_no_trial(rng):
    source = "s_barrier; " + store("v22", "{}") + "; s_barrier"
    assert not two_waves(CDNA, rng).after(source.format("v23"), group=2).findings
    assert two_waves(CDNA, rng).after(source.format("v0"), group=2).findings


@pytest.mark.parametrize(("source", "group", "expected"), RACES)
def test_a_race(source, group, expected, rng):
    waves = two_waves(CDNA, rng)

    def execute(env):
        given = {name.rpartition("_")[2].lower(): value.encode() for name, value in env.items()}
        with configured(is_reversed=int(given.pop("reversed", 0)), **given):
            after = copy.deepcopy(waves).after(source, group=group)
        return Trial((after.v.tobytes(), after.s.tobytes(), after.memory.tobytes()), after.findings)

    race = race_in(execute({}), execute)
    if expected:
        kind, first, second = expected
        assert (race.kind, race.first[: len(first)], race.second[: len(second)]) == (
            kind,
            first,
            second,
        )
    else:
        assert race is None
