"""Threads and the limit on instructions."""

import numpy as np
import pytest

from harness.emulator.reports import Kind
from tests.emulator.assembly import RDNA
from tests.emulator.machine import MEMORY, Stopped, Waves, configured, library

GROUPS = 32
# Long enough to be given threads.
LOOP = "s_mov_b32 s0, 6000; v_mad_u32_u24 v0, v0, 5, v1; s_sub_u32 s0, s0, 1; s_cbranch_scc0 -4"
ATOMIC = f"{LOOP}; global_atomic_add_f32 v2, v3, {MEMORY}"
STORE = f"{LOOP}; global_load_b32 v4, v3, {MEMORY}; global_store_b32 v2, v0, {MEMORY}"
SOURCES = [LOOP, ATOMIC, STORE]


@pytest.mark.parametrize("source", [LOOP, ATOMIC])
def test_threads_change_no_bit(source, rng):
    waves, results = Waves(RDNA, rng, GROUPS), set()
    waves.v[:, 2], waves.v[:, 3] = 0, rng.normal(size=(GROUPS, 32)).astype("f4").view("u4")
    for threads in (1, 4):
        waves.memory[:] = 0
        with configured(threads=threads):
            after = waves.after(source)
            results.add((after.v.tobytes(), after.memory.tobytes(), library().emulator_counted()))
    assert len(results) == 1


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("reader", [None, 0, 1, 17, GROUPS - 2])
def test_an_overlap_is_seen_whichever_threads_have_the_two_workgroups(reader, threads, rng):
    waves = Waves(RDNA, rng, GROUPS)
    waves.v[:, 2], waves.v[:, 3] = 4 * np.arange(GROUPS)[:, None], 2048
    if reader is not None:
        waves.v[reader, 3] = waves.v[-1, 2]
    with configured(threads=threads):
        kinds = {finding.kind for finding in waves.after(STORE).findings}
    assert kinds == (set() if reader is None else {Kind.SUSPECT})


@pytest.mark.parametrize("threads", [1, 4])
def test_the_limit_is_exact_and_a_long_dispatch_is_given_up_early(threads, rng):
    waves = Waves(RDNA, rng, GROUPS)
    with configured(is_weighted=1):
        waves.after(LOOP)
        needed = library().emulator_counted()
    with configured(is_weighted=1, limit=needed, threads=threads):
        waves.after(LOOP)
    with configured(is_weighted=1, limit=needed - 1, threads=threads):
        with pytest.raises(Stopped, match=f"^limit\\nabout {needed / 1e9:.3g} billion"):
            waves.after(LOOP)
        assert library().emulator_counted() <= needed / 4
