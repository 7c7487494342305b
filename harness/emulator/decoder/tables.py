"""Reads the instruction table from the built library."""

import ctypes
import itertools

from harness.emulator.decoder.instruction import Operation


def operations_in(library: str) -> dict[str, Operation]:
    describe = ctypes.CDLL(library).emulator_operation
    describe.restype = ctypes.c_char_p
    operations = {}
    for number, line in enumerate(itertools.takewhile(bool, map(describe, itertools.count()))):
        name, form, *signature = line.decode().split()
        operations[name] = Operation(number, form, tuple(signature))
    return operations
