"""Runs a few instructions on the emulator, from given registers, and gives the registers back."""

import contextlib
import copy
import ctypes
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from harness.emulator.chips import Family, family_of
from harness.emulator.decoder.code_object import CodeObject, Kernel
from harness.emulator.decoder.decoding import decode
from harness.emulator.decoder.instruction import Context
from harness.emulator.decoder.operands import Constants, Operands
from harness.emulator.decoder.program import program_of
from harness.emulator.decoder.tables import operations_in
from harness.emulator.reports import findings_in
from tests.emulator.assembly import listing
from tests.emulator.tools import required_emulator

VECTORS, SCALARS = 35, 16
VCC, EXEC, SCC, M0 = 16, 18, 20, 21  # places in Waves.s, after s0-s15
MEMORY = "s[42:43]"  # holds the address of Waves.memory
LDS_BYTES, SCRATCH_BYTES = 4096, 64
KEEPS_DENORMALS, IEEE = 15 << 16, 1 << 23  # bits of the kernel's descriptor
_WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def lanes_of(chip):
    return 32 if family_of(chip).is_rdna else 64


class Stopped(Exception):
    """The emulator's report."""


class Waves:
    """v[wave, register, lane] and s[wave, register] start as noise, with every lane active."""

    def __init__(self, chip, rng, count=1, lanes=None):
        self.chip, self.lanes = chip, lanes or lanes_of(chip)
        self.v = rng.integers(2**32, size=(count, VECTORS, self.lanes), dtype="u4")
        self.s = rng.integers(2**32, size=(count, self.lanes), dtype="u4")
        self.s[:, EXEC : EXEC + 2], self.s[:, SCC] = 2**32 - 1, self.s[:, SCC] & 1
        self.memory = rng.integers(256, size=4096, dtype="u1")

    def mask(self, place):
        """Each lane's bit of the scalars from `place` on."""
        words = np.ascontiguousarray(self.s[:, place : place + self.lanes // 32])
        return np.unpackbits(words.view("u1"), axis=1, bitorder="little").astype(bool)

    def set_mask(self, place, bits):
        bits = np.broadcast_to(bits, (len(self.s), self.lanes))
        words = np.packbits(bits, axis=1, bitorder="little").view("u4")
        self.s[:, place : place + self.lanes // 32] = words

    def after(self, source, **options):
        instructions = listing(self.chip, source)
        assert instructions, f"{self.chip} has no {source}"
        return self.after_listing(instructions, **options)

    def after_listing(self, instructions, mode=KEEPS_DENORMALS | IEEE, group=1):
        """`group` waves make a workgroup. The registers are new, and the memory is shared."""
        # A lane's registers lie together, and one more carries a scalar in each lane.
        state = np.concatenate([self.v, self.s[:, None]], axis=1).transpose(0, 2, 1).copy()
        before, after = _wrapping(self.chip, self.lanes, group)
        end = instructions[-1][0] + 4
        placed = [*enumerate(before), *((0x100 + at, text) for at, text in instructions)]
        placed += enumerate(after, 0x100 + end)
        text = "".join(f"\t{text} // {at:012X}:\n" for at, text in placed)
        code = CodeObject(self.chip, b"\0", [_kernel(self.lanes, mode)], False)
        program = program_of(code, text, operations())
        _launch(program, len(state) // group, group * self.lanes, [state, self.memory])
        result = copy.copy(self)
        result.findings = findings_in(_printed(library().emulator_findings()))
        result.v, result.s = state[:, :, :-1].transpose(0, 2, 1).copy(), state[:, :, -1].copy()
        return result


@cache
def operations():
    return operations_in(str(required_emulator().library))


def decoded(text, chip):
    constants, lanes = Constants(), lanes_of(chip)
    operands = Operands(constants, lanes)
    return decode(text, Context(operations(), constants, operands, lanes, family_of(chip)))


def _wrapping(chip, lanes, group):
    """What loads the registers from the first argument, and what stores them there again."""
    each = 4 * (VECTORS + 1)
    scalars = [*(f"s{n}" for n in range(SCALARS)), "vcc_lo", "vcc_hi", "s44", "s45", "s46", "m0"]
    quads = [(f"v[{n}:{n + 3}]", f"s[40:41] offset:{4 * n}") for n in range(0, VECTORS, 4)]
    group_id = "ttmp9" if family_of(chip) is Family.RDNA4 else "s2"
    before = [
        "s_load_b128 s[40:43], s[0:1], 0",
        _WAIT,
        f"s_mul_i32 s2, {group_id}, {group * lanes * each}",
        f"v_mad_u32_u24 v40, v0, {each}, s2",
        *(f"global_load_b128 {quad}, v40, {place}" for quad, place in quads),
        _WAIT,
        *(f"v_readlane_b32 {name}, v{VECTORS}, {n}" for n, name in enumerate(scalars)),
        "s_mov_b64 exec, s[44:45]",
        "s_cmp_lg_u32 s46, 0",
    ]
    after = [
        _WAIT,
        "s_cselect_b32 s46, 1, 0",
        "s_mov_b64 s[44:45], exec",
        "s_mov_b64 exec, -1",
        *(f"v_writelane_b32 v{VECTORS}, {name}, {n}" for n, name in enumerate(scalars)),
        *(f"global_store_b128 v40, {quad}, {place}" for quad, place in quads),
        "s_endpgm",
    ]
    return before, after


def _kernel(lanes, mode):
    pointers = [{".value_kind": "global_buffer", ".offset": at, ".size": 8} for at in (0, 8)]
    metadata = {".name": "trial", ".args": pointers, ".kernarg_segment_size": 16}
    metadata |= {".vgpr_count": 64, ".max_flat_workgroup_size": 1024}
    clamps_nan, group_id_in_s2, arguments_in_s0 = 1 << 21, 1 << 7 | 2 << 1, 1 << 3
    bits = mode | clamps_nan, group_id_in_s2, arguments_in_s0 | (lanes == 32) << 10
    return Kernel(metadata, LDS_BYTES, SCRATCH_BYTES, 16, 0, *bits, 0)


@cache
def library():
    loaded = ctypes.CDLL(str(required_emulator().library))
    for name in ("emulator_load", "emulator_kernel", "emulator_allocate"):
        getattr(loaded, name).restype = ctypes.c_void_p
    loaded.emulator_launch.restype = loaded.emulator_findings.restype = ctypes.c_char_p
    loaded.emulator_counted.restype = ctypes.c_uint64
    return loaded


def _printed(findings):
    return "".join(f"emulator found\t{line}\n" for line in findings.decode().splitlines())


class _Options(ctypes.Structure):
    _fields_ = [
        ("limit", ctypes.c_uint64),
        *((n, ctypes.c_uint32) for n in ("is_weighted", "threads", "is_checked", "is_reversed")),
        *((name, ctypes.c_char_p) for name in ("tried", "poisoned")),
    ]


@contextlib.contextmanager
def configured(**given):
    """Takes the fields of core/emulator.h's Options."""
    usual = {"limit": 2**64 - 1, "threads": 1, "is_checked": 1}
    options = _Options(**usual | given)
    library().emulator_configure(ctypes.byref(options))
    try:
        yield
    finally:
        library().emulator_configure(ctypes.byref(_Options(**usual)))


def _launch(program, groups, threads, arrays):
    emulator, pointer = library(), ctypes.c_void_p
    with tempfile.TemporaryDirectory() as directory:
        # The program is decoded already, so the decoder only hands it over.
        Path(directory, "program").write_bytes(program)
        Path(directory, "decoder").write_text('exec cat "${0%/*}/program"')
        empty_elf = b"\x7fELF".ljust(64, b"\0")
        module = pointer(emulator.emulator_load(empty_elf, os.fsencode(f"{directory}/decoder")))
    addresses = [pointer(array.ctypes.data) for array in arrays]
    for address, array in zip(addresses, arrays, strict=True):
        emulator.emulator_map(address, ctypes.c_size_t(array.nbytes))
    report = emulator.emulator_launch(
        pointer(emulator.emulator_kernel(module, b"trial")),
        *((ctypes.c_uint32 * 3)(count, 1, 1) for count in (groups, threads)),
        0,
        (pointer * len(arrays))(*map(ctypes.addressof, addresses)),
    )
    for address in addresses:
        emulator.emulator_unmap(address)
    emulator.emulator_unload(module)
    if report:
        raise Stopped(report.decode())
