"""Serialises a decoded code object in the layout of core/program.h."""

import bisect
import re
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from harness.emulator.chips import ALL_CHIPS, family_of
from harness.emulator.decoder import launch
from harness.emulator.decoder.code_object import CodeObject, Kernel
from harness.emulator.decoder.decoding import decode
from harness.emulator.decoder.instruction import Context, Instruction, Operation
from harness.emulator.decoder.operands import Constants, Operands
from harness.emulator.decoder.syntax import Unknown, instructions_in

_HEAD = struct.Struct("<QIIii")
# Compiled code may load its last argument together with what follows it.
_ARGUMENT_ALIGNMENT = 64
# An atomic, or a call of code that may hold one.
_MAY_ORDER_WORKGROUPS = re.compile(r"\w+_atomic_|s_swappc")


class _Step(NamedTuple):
    instruction: Instruction
    text: int
    tail: bytes


class _Program:
    def __init__(self, code: CodeObject, operations: Mapping[str, Operation]) -> None:
        self._code, self._operations = code, operations
        self._family = family_of(code.chip)
        self._constants = Constants()
        self._text = bytearray(1)
        self._settings: list[launch.Setting] = []
        self._addresses: list[int] = []
        self._steps: list[_Step] = []
        self._index_at: dict[int, int] = {}
        self._serial_entries: set[int] = set()

    def _place_of(self, text: str) -> int:
        place = len(self._text)
        self._text += text.encode() + b"\0"
        return place

    def _refusal(self, what: str) -> Instruction:
        return Instruction(self._operations["refuse"], immediates=(self._place_of(what), 0))

    def _decoded(self, text: str, lanes: int) -> list[_Step]:
        operands = Operands(self._constants, lanes)
        context = Context(self._operations, self._constants, operands, lanes, self._family)
        try:
            found = decode(text, context)
        except Unknown as unknown:
            found = [self._refusal(str(unknown))]
        return [_Step(one, self._place_of(text), one.packed_tail()) for one in found]

    def read(self, listing: str) -> None:
        kernels = sorted(self._code.kernels, key=lambda kernel: kernel.entry)
        entries = [kernel.entry for kernel in kernels]
        known: dict[tuple[str, int], list[_Step]] = {}
        address = 0
        for address, text in instructions_in(listing):
            kernel = kernels[max(bisect.bisect(entries, address) - 1, 0)]
            key = text, launch.lanes(kernel)
            if key not in known:
                known[key] = self._decoded(*key)
            if _MAY_ORDER_WORKGROUPS.match(text):
                self._serial_entries.add(kernel.entry)
            self._index_at[address] = len(self._steps)
            self._steps += known[key]
            self._addresses += [address] * len(known[key])
        end = self._refusal("what lies beyond the last instruction")
        self._steps.append(_Step(end, 0, end.packed_tail()))
        self._addresses.append(address + 4)

    def _instruction(self, index: int) -> bytes:
        (instruction, text, tail), address = self._steps[index], self._addresses[index]
        if instruction.operation.form == "branch":
            target = self._index_at.get(address + 4 + 4 * instruction.immediates[0])
            if target is None:
                instruction = self._refusal("a branch to where no instruction starts")
                tail = instruction.packed_tail()
            else:
                instruction = replace(instruction, immediates=(target - index, 0))
        number = instruction.operation.number
        return _HEAD.pack(number, address, text, *instruction.immediates) + tail

    def _kernel(self, kernel: Kernel) -> bytes:
        refusal, entry, mode, arguments, registers = "", 0, 0, [], []
        try:
            if self._code.chip not in ALL_CHIPS:
                raise Unknown(f"the chip {self._code.chip}")
            if self._code.has_relocations:
                raise Unknown("a code object with relocations")
            if launch.first_address(kernel) not in self._index_at:
                raise Unknown("a kernel that the disassembler did not list")
            entry = self._index_at[launch.first_address(kernel)]
            mode = launch.initial_mode(kernel, self._family)
            arguments = launch.argument_settings(kernel)
            registers = launch.register_settings(kernel, self._family)
        except Unknown as unknown:
            refusal = str(unknown)
        first_setting = len(self._settings)
        self._settings += arguments + registers
        described = kernel.metadata
        argument_bytes = max(kernel.argument_bytes, described[".kernarg_segment_size"])
        return struct.pack(
            "<8x17I4x",
            self._place_of(described[".name"]),
            self._place_of(refusal),
            entry,
            launch.lanes(kernel),
            mode,
            launch.id_dimensions(kernel),
            min(described[".vgpr_count"], 256),
            min(described.get(".agpr_count", 0), 256),
            kernel.lds_bytes,
            kernel.scratch_bytes,
            argument_bytes + -argument_bytes % _ARGUMENT_ALIGNMENT,
            described[".max_flat_workgroup_size"],
            first_setting,
            len(arguments),
            len(registers),
            self._family,
            kernel.entry in self._serial_entries,
        )

    def packed(self) -> bytes:
        kernels = [self._kernel(kernel) for kernel in self._code.kernels]
        instructions = [self._instruction(index) for index in range(len(self._steps))]
        settings = [struct.pack("<4I", *setting) for setting in self._settings]
        chip, constants = self._place_of(self._code.chip), self._constants.data
        counts = len(kernels), len(instructions), len(settings), len(constants) // 4
        header = struct.pack("<7I4x", *counts, len(self._code.image), len(self._text), chip)
        records = b"".join([header, *kernels, *instructions, *settings])
        return records + constants + self._code.image + self._text


def program_of(code: CodeObject, listing: str, operations: Mapping[str, Operation]) -> bytes:
    program = _Program(code, operations)
    program.read(listing)
    return program.packed()
