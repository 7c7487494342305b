"""Whatever the decoder does not understand, it refuses by name."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.emulator.decoder.syntax import Unknown, parse
from tests.emulator import test_lanes, test_matrix, test_memory, test_modifiers, test_packed
from tests.emulator.assembly import CDNA, CDNA4, RDNA, RDNA4, lines_of
from tests.emulator.machine import Stopped, Waves, decoded

MODULES = (test_lanes, test_matrix, test_memory, test_modifiers, test_packed)
SOURCES = [source for module in MODULES for source in module.SOURCES]
REFUSED = [
    (CDNA, "v_cubeid_f32 v0, v1, v2, v3", "the instruction v_cubeid_f32"),
    (CDNA, "v_mfma_f32_16x16x4_f32 v[0:3], v4, v5, v[0:3] blgp:1", "the modifier blgp:1"),
    (CDNA, "v_pk_add_u16 v0, v1, v2 clamp", "the modifier clamp of v_pk_add_u16"),
    (CDNA, "v_mad_u32_u24 v0, v1, v2, v3 clamp", "the modifier clamp of v_mad_u32_u24"),
    (CDNA, "buffer_load_dword v0, v1, s[0:3], 0 idxen", "the modifier idxen"),
    (CDNA, "v_mov_b32 v0, ttmp3", "the operand ttmp3"),
    (RDNA, "v_add_f64 v[0:1], v[2:3], v[4:5] mul:2", "the modifier mul:2"),
    (RDNA, "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[8:15], v[0:7] neg_hi:[1,0,0]", "neg_hi"),
    (RDNA, "s_sendmsg sendmsg(MSG_INTERRUPT)", r"the message sendmsg\(MSG_INTERRUPT\)"),
    (CDNA4, "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:15], 0 cbsz:4", r"the operand v\[4:7"),
    (RDNA4, "s_barrier_signal 3", "a barrier other than the workgroup's"),
    (RDNA, ".long 0xffffffff", r"the instruction \.long"),
]
WORDS = st.from_regex(r"[a-z][a-z0-9_]{0,6}", fullmatch=True)


@pytest.fixture(scope="module")
def any_line(assembled):
    return st.sampled_from(lines_of(SOURCES))


@pytest.mark.parametrize(("chip", "source", "named"), REFUSED)
def test_what_is_unknown_is_named(chip, source, named, rng):
    with pytest.raises(Stopped, match=f"^unsupported at .*\n.*{named}.*, in trial"):
        Waves(chip, rng).after(source)


def test_what_is_never_reached_does_no_harm(rng):
    source = "s_branch 2; v_cubeid_f32 v0, v1, v2, v3; s_mov_b32 s0, 7"
    assert Waves(CDNA, rng).after(source).s[0, 0] == 7


@given(WORDS, st.lists(WORDS, min_size=1), st.dictionaries(WORDS, st.sampled_from(["", "[0,1]"])))
def test_a_statement_is_read_as_it_was_written(mnemonic, operands, modifiers):
    written = [f"{name}:{value}" if value else name for name, value in modifiers.items()]
    statement = parse(" ".join([mnemonic, ", ".join(operands), *written]))
    assert vars(statement) == {"mnemonic": mnemonic, "operands": operands, "modifiers": modifiers}


@settings(max_examples=150)
@given(st.data(), WORDS, st.sampled_from(["", ":1", ":[1,0]"]))
def test_no_modifier_is_passed_over(any_line, data, name, value):
    text, chip = data.draw(any_line)
    if decoded(text, chip):  # a hint has no effect to modify
        with pytest.raises(Unknown):
            decoded(f"{text} x{name}{value}", chip)


@settings(max_examples=400)
@given(
    st.data(), st.integers(0, 200), st.integers(0, 4), st.text("vsa0129[]:,.-|() lhx_", max_size=4)
)
def test_damaged_text_is_refused_or_stays_within_the_registers(any_line, data, at, cut, put):
    text, chip = data.draw(any_line)
    at %= len(text)
    with contextlib.suppress(Unknown):
        for instruction in decoded(text[:at] + put + text[at + cut :], chip):
            assert len(instruction.packed_tail()) == 80
            assert all(o.register + o.width <= 513 for o in instruction.operands)
