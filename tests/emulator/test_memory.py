"""Loads, stores and atomics in every address space, and what happens beyond their bounds."""

import ctypes

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, CDNA4, RDNA, RDNA4, chips_with
from tests.emulator.machine import (
    EXEC,
    LDS_BYTES,
    M0,
    MEMORY,
    SCRATCH_BYTES,
    Stopped,
    Waves,
    library,
)

POISON = 0x7FFF7FFF
SLOT, OFFSET = 32, 8  # each lane works OFFSET bytes into a slot of its own
# v20 holds the slot's offset, v[22:23] its address, and s[8:11] describes the whole memory.
SPACES = {
    "global": ("{data}, v20, " + MEMORY, "v20, {data}, " + MEMORY),
    "flat": ("{data}, v[22:23]", "v[22:23], {data}"),
    "buffer": ("{data}, v20, s[8:11], 0 offen",) * 2,
    "scratch": ("{data}, v21, off", "v21, {data}, off"),
    "ds": ("{data}, v20", "v20, {data}"),
}
# Both chips' names, and the type in memory.
LOADS = {"u8": "ubyte", "i8": "sbyte", "u16": "ushort", "i16": "sshort"}
STORES = {"b8": "byte", "b16": "short"}
DWORDS = {"b32": "dword", "b64": "dwordx2", "b96": "dwordx3", "b128": "dwordx4"}


def registers(first, size):
    return f"v[{first}:{first + size // 4 - 1}]" if size > 4 else f"v{first}"


def access(space, verb, suffix, chip, first=0, offset=OFFSET):
    data = registers(first, int(suffix[1:]) // 8)
    operands = SPACES[space][verb == "store"].format(data=data)
    if chip == CDNA and space == "ds":
        verb = {"load": "read", "store": "write"}[verb]
    elif chip == CDNA:
        suffix = (LOADS | STORES | DWORDS)[suffix]
    return f"{space}_{verb}_{suffix} {operands} offset:{offset}"


def through_memory(space, chip, source):
    """LDS and scratch get a copy of the memory first, and give it back afterwards."""
    if space not in ("ds", "scratch"):
        return source

    def copy(origin, to):
        steps = ((origin, "load"), (to, "store"))
        return [access(s, verb, "b128", chip, 24, at) for at in (0, 16) for s, verb in steps]

    return "; ".join([*copy("global", space), source, *copy(space, "global")])


def moves(verb, suffixes):
    return {
        through_memory(space, chip, access(space, verb, suffix, chip)): (space, chip, suffix)
        for space in SPACES
        for suffix in suffixes
        for chip in (CDNA, RDNA)
    }


def halves_added(old, a, _):
    return (old.view("f2") + a.view("f2")).view("u4")


def as_type(type, function):
    return lambda old, a, _: function(old.view(type), a.view(type)).view("u4")


UPDATES = {
    "add_u32": as_type("u4", np.add),
    "add_f32": as_type("f4", np.add),
    "min_u32": as_type("u4", np.minimum),
    "max_u32": as_type("u4", np.maximum),
    "min_i32": as_type("i4", np.minimum),
    "max_i32": as_type("i4", np.maximum),
    "and_b32": as_type("u4", np.bitwise_and),
    "or_b32": as_type("u4", np.bitwise_or),
    "xor_b32": as_type("u4", np.bitwise_xor),
    "swap_b32": lambda old, a, _: a,
    "cmpswap_b32": lambda old, a, b: np.where(old == b, a, old),
    "pk_add_f16": halves_added,
}


def atomics():
    """Each leaves the old value in v0."""
    for name, update in UPDATES.items():
        chip, returns = (CDNA, "sc0") if name == "pk_add_f16" else (RDNA, "glc")
        data, end = "v[0:1]" if "cmp" in name else "v0", f"offset:{OFFSET} {returns}"
        yield f"global_atomic_{name} v0, v20, {data}, {MEMORY} {end}", (chip, update)
        yield f"buffer_atomic_{name} {data}, v20, s[8:11], 0 offen {end}", (chip, update)
        if "swap" not in name and chip == RDNA:
            source = f"ds_{name.replace('_', '_rtn_')} v0, v20, v0 offset:{OFFSET}"
            yield through_memory("ds", chip, source), (chip, update)


LOAD_SOURCES, STORE_SOURCES = moves("load", LOADS | DWORDS), moves("store", STORES | DWORDS)
ATOMICS = dict(atomics())
PAIRS = {
    (
        f"ds_write2{stride}_b{8 * size} v20, {registers(0, size)}, {registers(2, size)} offset1:3; "
        f"ds_read_b{8 * size} {registers(4, size)}, v20 offset:{3 * size * step}; "
        f"ds_read2{stride}_b{8 * size} {registers(8, 2 * size)}, v20 offset0:3"
    ): size // 4
    for stride, step in (("", 1), ("st64", 64))
    for size in (4, 8)
}
SCALAR_LOADS = {
    f"s_load_b{32 * n} {f's[0:{n - 1}]' if n > 1 else 's0'}, {MEMORY}, s15 offset:8": n
    for n in (1, 2, 3, 4, 8, 16)
}
NARROW_SCALAR_LOADS = {f"s_load_{suffix} s0, {MEMORY}, 6": suffix for suffix in LOADS}
INTO_LDS = {
    f"{load} offset:{OFFSET}{' lds' * ('buffer' in load)}; ds_read_b128 v[0:3], v24": size
    for name, size in {"ubyte": 1, "ushort": 2, "dword": 4, "dwordx3": 12, "dwordx4": 16}.items()
    for load in (
        f"global_load_lds_{name} v20, {MEMORY}",
        f"buffer_load_{name} v20, s[8:11], 0 offen",
    )
}
TRANSPOSED = {
    through_memory("ds", CDNA, f"ds_read_b64_tr_b{8 * size} v[0:1], v20 offset:{OFFSET}"): size
    for size in (1, 2)
}
SOURCES = [*LOAD_SOURCES, *STORE_SOURCES, *ATOMICS, *PAIRS, *SCALAR_LOADS, *NARROW_SCALAR_LOADS]
SOURCES += [*INTO_LDS, *TRANSPOSED]


def addressed(chip, rng):
    """Waves, and a view of the bytes that each lane works on."""
    waves = Waves(chip, rng)
    start, offsets = waves.memory.ctypes.data, SLOT * np.arange(waves.lanes)
    waves.v[0, 20], waves.v[0, 21] = offsets, 0
    waves.v[0, 22], waves.v[0, 23] = (start + offsets) % 2**32, (start + offsets) >> 32
    checks_offsets = 3 << 28 if chip in (RDNA, RDNA4) else 0
    waves.s[0, 8:12] = start % 2**32, start >> 32, waves.memory.size, 0x27000 | checks_offsets
    return waves, waves.memory.reshape(-1, SLOT)[: waves.lanes, OFFSET:]


def some_off(waves, rng):
    waves.set_mask(EXEC, rng.random(waves.lanes) < 0.8)
    return waves.mask(EXEC)[0]


@pytest.mark.parametrize("source", LOAD_SOURCES, ids=map("-".join, LOAD_SOURCES.values()))
def test_a_load(source, rng):
    _, chip, suffix = LOAD_SOURCES[source]
    (waves, slots), size = addressed(chip, rng), int(suffix[1:]) // 8
    active, expected = some_off(waves, rng), waves.v[0, :5].copy()
    loaded = slots[:, :size].copy().view("u4" if size > 2 else f"{suffix[0]}{size}").astype("u4")
    expected[: loaded.shape[1], active] = loaded[active].T
    np.testing.assert_array_equal(waves.after(source).v[0, :5], expected)


@pytest.mark.parametrize("source", STORE_SOURCES, ids=map("-".join, STORE_SOURCES.values()))
def test_a_store(source, rng):
    _, chip, suffix = STORE_SOURCES[source]
    (waves, slots), size = addressed(chip, rng), int(suffix[1:]) // 8
    active, expected = some_off(waves, rng), slots.copy()
    expected[active, :size] = waves.v[0, :4].T.copy().view("u1")[active, :size]
    waves.after(source)
    np.testing.assert_array_equal(slots, expected)


@pytest.mark.parametrize("source", ATOMICS)
def test_an_atomic(source, rng):
    chip, update = ATOMICS[source]
    waves, slots = addressed(chip, rng)
    old, waves.v[0, 0] = rng.normal(size=(2, 2 * waves.lanes)).astype("f2").view("u4")
    slots[:, :4], waves.v[0, 1, ::2] = old.view("u1").reshape(-1, 4), old[::2]
    np.testing.assert_array_equal(waves.after(source).v[0, 0], old)
    np.testing.assert_array_equal(slots[:, :4].ravel().view("u4"), update(old, *waves.v[0, :2]))


def test_every_lane_of_an_atomic_counts(rng):
    waves, _ = addressed(CDNA, rng)
    expected = (int(waves.memory.view("u4")[0]) + int(waves.v[0, 0].sum())) % 2**32
    waves.after("v_mov_b32 v20, 0; global_atomic_add v20, v0, " + MEMORY)
    assert waves.memory.view("u4")[0] == expected


@pytest.mark.parametrize("source", PAIRS)
def test_two_places_of_lds_at_once(source, rng):
    count = PAIRS[source]
    for chip in chips_with(source):
        waves, _ = addressed(chip, rng)
        waves.set_mask(EXEC, np.arange(waves.lanes) < 8)
        before, after = waves.v[0, :, :8], waves.after(source).v[0, :, :8]
        first, second = before[:count], before[2 : 2 + count]
        np.testing.assert_array_equal(after[4 : 4 + count], second)
        np.testing.assert_array_equal(after[8 : 8 + 2 * count], [*second, *first])


@pytest.mark.parametrize("source", SCALAR_LOADS)
def test_a_scalar_load(source, rng):
    waves, count = Waves(chips_with(source)[-1], rng), SCALAR_LOADS[source]
    waves.s[0, 15] = 12
    expected = [*waves.memory.view("u4")[5 : 5 + count], *waves.s[0, count:16]]
    np.testing.assert_array_equal(waves.after(source).s[0, :16], expected)


@pytest.mark.parametrize("source", NARROW_SCALAR_LOADS)
def test_a_narrow_scalar_load(source, rng):
    waves, suffix = Waves(RDNA4, rng), NARROW_SCALAR_LOADS[source]
    waves.memory |= 0x80
    loaded = waves.memory[6:8].view(f"{suffix[0]}{int(suffix[1:]) // 8}")[0]
    assert waves.after(source).s[0, 0] == int(loaded) % 2**32


@pytest.mark.parametrize("source", INTO_LDS)
def test_a_load_straight_into_lds(source, rng):
    (waves, slots), size = addressed(CDNA4, rng), INTO_LDS[source]
    waves.s[0, M0], waves.s[0, 10] = 256, 60 * SLOT
    waves.v[0, 24] = 256 + OFFSET + (16 if size > 4 else 4) * np.arange(64)
    expected = np.zeros((64, max(size, 4)), "u1")
    in_range = 60 if "buffer" in source else 64
    expected[:in_range, :size] = slots[:in_range, :size]
    actual = waves.after(source).v[0, :4].T.copy().view("u1")
    np.testing.assert_array_equal(actual[:, : max(size, 4)], expected)


@pytest.mark.parametrize("source", TRANSPOSED)
def test_a_transposing_load(source, rng):
    (waves, slots), type = addressed(CDNA4, rng), f"u{TRANSPOSED[source]}"
    matrices = slots[:, :8].copy().view(type).reshape(4, -1, 16)
    actual = waves.after(source).v[0, :2].T.copy().view(type)
    np.testing.assert_array_equal(actual, matrices.transpose(0, 2, 1).reshape(64, -1))


def test_a_load_may_overwrite_its_own_address(rng):
    waves, slots = addressed(RDNA, rng)
    for first in (19, 20):
        pair = f"ds_load_2addr_b32 v[{first}:{first + 1}], v20 offset0:2 offset1:3"
        after = waves.after(
            f"global_load_b64 v[0:1], v20, {MEMORY} offset:8;"
            f"ds_store_b64 v20, v[0:1] offset:8; {pair}"
        )
        np.testing.assert_array_equal(
            after.v[0, first : first + 2].T, slots[:, :8].copy().view("u4")
        )


def test_the_lanes_of_a_flat_access_may_lie_in_different_spaces(rng):
    waves, slots = addressed(RDNA, rng)
    waves.v[0, 22, ::2], waves.v[0, 23, ::2] = waves.v[0, 20, ::2], 0xFFF10000  # LDS
    after = waves.after(f"ds_store_b32 v20, v1 offset:8; {access('flat', 'load', 'b32', RDNA)}")
    np.testing.assert_array_equal(after.v[0, 0, ::2], waves.v[0, 1, ::2])
    np.testing.assert_array_equal(after.v[0, 0, 1::2], slots[1::2, :4].ravel().view("u4"))


def test_halves_of_registers(rng):
    waves, slots = addressed(RDNA, rng)
    low, old = slots[:, :2].ravel().view("u2").astype("u4"), waves.v[0]
    after = waves.after(
        f"global_load_d16_b16 v0, v20, {MEMORY} offset:8;"
        f"global_load_d16_hi_b16 v1, v20, {MEMORY} offset:8;"
        f"global_store_d16_hi_b16 v20, v2, {MEMORY} offset:8"
    ).v[0]
    np.testing.assert_array_equal(after[0], old[0] & 0xFFFF0000 | low)
    np.testing.assert_array_equal(after[1], old[1] & 0xFFFF | low << 16)
    np.testing.assert_array_equal(slots[:, :2].ravel().view("u2"), old[2] >> 16)


@pytest.mark.parametrize("chip", [CDNA, RDNA])
def test_a_buffer_masks_each_dword_beyond_its_range(chip, rng):
    waves, slots = addressed(chip, rng)
    waves.s[0, 10], before = SLOT + OFFSET + 8, slots.copy()
    waves.v[0, 20, 2] = 2**32 - OFFSET  # wraps to the start
    source = (
        f"{access('buffer', 'load', 'b128', chip, 4)}; {access('buffer', 'store', 'b32', chip)}"
    )
    expected = np.zeros((waves.lanes, 16), "u1")
    expected[0], expected[1, :8], expected[2] = slots[0, :16], slots[1, :8], waves.memory[:16]
    np.testing.assert_array_equal(waves.after(source).v[0, 4:8].T.copy().view("u1"), expected)
    np.testing.assert_array_equal(slots[2:], before[2:])


@pytest.mark.parametrize("verb", ["load", "store"])
@pytest.mark.parametrize(
    ("space", "size", "place"),
    [
        ("global", 4096, "a buffer"),
        ("buffer", 4096, "a buffer"),
        ("ds", LDS_BYTES, "an LDS"),
        ("scratch", SCRATCH_BYTES, "a lane's scratch"),
    ],
)
def test_one_byte_too_far(space, size, place, verb, rng):
    (waves, _), source = addressed(RDNA, rng), access(space, verb, "b32", RDNA)
    waves.s[0, 10] = 2**20
    waves.v[0, 20:22, 5] = size - OFFSET - 4
    waves.after(source)
    waves.v[0, 20:22, 5] += 1
    with pytest.raises(Stopped, match=rf"^fault at \w+: {space}_{verb}_b32 .*\nout-of-bounds") as e:
        waves.after(source)
    # The registers' own buffer may be the nearer one.
    assert place in str(e.value)
    assert str(e.value).endswith(", in trial")
    waves.set_mask(EXEC, np.arange(32) != 5)
    waves.after(source)


def test_fresh_registers_lds_and_scratch_are_poisoned(rng):
    waves, _ = addressed(RDNA, rng)
    source = (
        "v_mov_b32 v0, v50; v_mov_b32 v1, s60; ds_load_b32 v2, v20; scratch_load_b32 v3, v21, off"
    )
    assert (waves.after(source).v[0, :4] == POISON).all()


def test_fresh_memory_is_nan_in_every_type():
    address = library().emulator_allocate(ctypes.c_size_t(64))
    fresh = ctypes.string_at(address, 64)
    library().emulator_free(ctypes.c_void_p(address))
    assert all(np.isnan(np.frombuffer(fresh, type)).all() for type in ("f2", "f4", "f8"))
