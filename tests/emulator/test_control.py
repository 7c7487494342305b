"""Branches, calls, barriers, and instructions that change nothing."""

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, RDNA, RDNA4, chips_with
from tests.emulator.machine import EXEC, SCC, VCC, Stopped, Waves
from tests.emulator.test_memory import POISON

BRANCHES = {
    "branch": lambda waves: np.ones(len(waves.s), bool),
    "cbranch_scc0": lambda waves: waves.s[:, SCC] == 0,
    "cbranch_scc1": lambda waves: waves.s[:, SCC] == 1,
    "cbranch_vccz": lambda waves: ~waves.mask(VCC).any(axis=1),
    "cbranch_vccnz": lambda waves: waves.mask(VCC).any(axis=1),
    "cbranch_execz": lambda waves: ~waves.mask(EXEC).any(axis=1),
    "cbranch_execnz": lambda waves: waves.mask(EXEC).any(axis=1),
}
BRANCHES = {f"s_{name} 1; s_mov_b32 s0, 7": taken for name, taken in BRANCHES.items()}
IDLE = [
    *("s_nop 3", "v_nop", "s_sleep 1", "s_setprio 1", "s_clause 1", "s_waitcnt vmcnt(0)"),
    *("s_delay_alu instid0(VALU_DEP_1)", "s_waitcnt_vscnt null, 0", "s_waitcnt_depctr 0xfff"),
    *("s_set_inst_prefetch_distance 1", "buffer_gl0_inv", "buffer_gl1_inv", "buffer_inv sc1"),
    *("buffer_wbl2 sc1", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"),
    *("s_wait_alu 0xfffe", "global_inv scope:SCOPE_SE", "global_wb scope:SCOPE_DEV"),
    *(f"s_wait_{counter}cnt 0" for counter in ("store", "sample", "bvh", "exp")),
]
CALL = (
    "s_getpc_b64 s[0:1]; s_add_u32 s0, s0, 20; s_addc_u32 s1, s1, 0; s_swappc_b64 s[2:3], s[0:1];"
    "s_mul_i32 s4, s4, 3; s_branch 2; s_add_u32 s4, s4, 1; s_setpc_b64 s[2:3]"
)
EXCHANGE = "ds_write_b32 v1, v0; s_barrier; ds_read_b32 v0, v2"
SPLIT = EXCHANGE.replace("s_barrier", "s_barrier_signal -1; s_barrier_wait -1")
TRAP, END = "s_trap 2", "s_endpgm; s_trap 2"
SOURCES = [*BRANCHES, *IDLE, CALL, EXCHANGE, SPLIT, TRAP, END]


@pytest.mark.parametrize("source", BRANCHES)
def test_a_branch(source, rng):
    for chip in chips_with(source):
        waves = Waves(chip, rng, 32)
        waves.s[:, VCC : EXEC + 2] = rng.integers(2, size=(32, 4)) << 31
        expected = np.where(BRANCHES[source](waves), waves.s[:, 0], 7)
        np.testing.assert_array_equal(waves.after(source).s[:, 0], expected)


def test_a_loop(rng):
    source = (
        "s_mov_b32 s0, 0; s_mov_b32 s1, 10;"
        "s_add_u32 s0, s0, s1; s_sub_u32 s1, s1, 1; s_waitcnt 0; s_cbranch_scc0 -4"
    )
    assert Waves(CDNA, rng).after(source).s[0, 0] == 55


def test_a_call_and_its_return(rng):
    waves = Waves(CDNA, rng)
    waves.s[0, 4] = 4
    assert waves.after(CALL).s[0, 4] == (4 + 1) * 3


@pytest.mark.parametrize("source", IDLE)
def test_an_instruction_that_changes_nothing(source, rng):
    waves = Waves(chips_with(source)[-1], rng)
    after = waves.after(source)
    np.testing.assert_array_equal(after.v, waves.v)
    np.testing.assert_array_equal(after.s, waves.s)


def test_a_barrier_orders_waves_and_its_absence_shows(rng):
    waves = Waves(RDNA, rng, 2)
    waves.v[:, 1] = 4 * np.arange(64).reshape(2, 32)
    waves.v[:, 2] = waves.v[::-1, 1]
    np.testing.assert_array_equal(waves.after(EXCHANGE, group=2).v[:, 0], waves.v[::-1, 0])
    assert (waves.after(EXCHANGE.replace("s_barrier;", ""), group=2).v[0, 0] == POISON).all()


def test_a_barrier_in_two_halves(rng):
    waves = Waves(RDNA4, rng, 4)
    waves.v[:, 1] = 4 * np.arange(64).reshape(2, 32)[[0, 1, 0, 1]]
    waves.v[:, 2] = waves.v[::-1, 1]
    np.testing.assert_array_equal(waves.after(SPLIT, group=2).v[:, 0], waves.v[[1, 0, 3, 2], 0])
    with pytest.raises(Stopped, match="never signalled"):
        waves.after(SPLIT.replace("s_barrier_signal -1;", ""), group=2)


def test_a_trap_is_a_fault_unless_the_wave_has_ended(rng):
    Waves(CDNA, rng).after(END)
    with pytest.raises(Stopped, match=r"^fault.*\na trap, in trial"):
        Waves(CDNA, rng).after(TRAP)
