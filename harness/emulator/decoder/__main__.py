"""Decoder entry point. Arguments: the library and a code object. Stdin: its disassembly."""

import sys
from pathlib import Path

from harness.emulator.decoder.code_object import read_code_object
from harness.emulator.decoder.program import program_of
from harness.emulator.decoder.tables import operations_in

library, code_object = sys.argv[1:]
code = read_code_object(Path(code_object).read_bytes())
sys.stdout.buffer.write(program_of(code, sys.stdin.read(), operations_in(library)))
