"""Each vector instruction, on edge cases and noise, against Python's arithmetic."""

import numpy as np
import pytest

from tests.emulator.assembly import CDNA, CHIPS, is_worth_running
from tests.emulator.machine import EXEC, VCC, Waves, lanes_of
from tests.emulator.values import assert_same, from_bits, samples, width
from tests.emulator.vector_meanings import MEANINGS

SAMPLES = 256


def source_of(meaning, chip):
    """Operand n is in v[2n] and the next, or else in VCC."""
    names = []
    for n, type in enumerate(meaning.results + meaning.sources):
        vector = f"v[{2 * n}:{2 * n + 1}]" if width(type) == 64 else f"v{2 * n}"
        names.append(vector if type != "m1" else "vcc_lo" if lanes_of(chip) == 32 else "vcc")
    return f"{meaning.mnemonic} {', '.join(names)} {meaning.modifier}"


SOURCES = [source_of(meaning, chip) for meaning in MEANINGS for chip in CHIPS]


def put(waves, n, type, bits):
    """Noise stays in the upper half of a narrow operand."""
    bits = bits.reshape(-1, waves.lanes)
    if type == "m1":
        waves.set_mask(VCC, bits.astype(bool))
    elif width(type) == 16:
        waves.v[:, 2 * n] = waves.v[:, 2 * n] & 0xFFFF0000 | bits
    else:
        waves.v[:, 2 * n], waves.v[:, 2 * n + 1] = bits & 0xFFFFFFFF, bits >> 32


def taken(waves, n, type):
    if type == "m1":
        return waves.mask(VCC)
    return waves.v[:, 2 * n] | waves.v[:, 2 * n + 1].astype("u8") << 32


@pytest.mark.parametrize("meaning", MEANINGS, ids=lambda m: f"{m.mnemonic} {m.modifier}".strip())
def test_an_instruction(meaning, rng):
    chips = [chip for chip in CHIPS if is_worth_running(chip, source_of(meaning, chip))]
    if meaning.mnemonic == "v_dot4_i32_i8":  # on RDNA, LLVM takes it for the unsigned product
        chips = [CDNA]
    assert chips
    operands = [samples(type, SAMPLES, rng) for type in meaning.sources]
    inputs = list(map(from_bits, operands, meaning.sources))
    expected = list(map(meaning.function, *inputs))
    columns = list(zip(*expected, strict=True)) if len(meaning.results) > 1 else [expected]
    for chip in chips:
        # The second half of the waves repeats the first, with some lanes off.
        waves = Waves(chip, rng, 2 * SAMPLES // lanes_of(chip))
        half = len(waves.s) // 2
        waves.s[half:, EXEC : EXEC + 2] = waves.s[half:, :2]
        for n, (type, bits) in enumerate(zip(meaning.sources, operands, strict=True)):
            put(waves, len(meaning.results) + n, type, np.tile(bits, 2))
        after, active = waves.after(source_of(meaning, chip)), waves.mask(EXEC)[half:]
        for n, (type, column) in enumerate(zip(meaning.results, columns, strict=True)):
            whole, partial = np.split(taken(after, n, type), 2)
            assert_same(whole, column, type, inputs, **meaning.tolerance)
            old = taken(waves, n, type)[half:] * (type != "m1")
            kept = np.uint64(2 ** width(type) - 1)
            assert (partial & kept == np.where(active, whole, old) & kept).all()
