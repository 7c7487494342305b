import subprocess
from pathlib import Path

from harness.backends import emulated
from tests.conftest import require


def required_emulator():
    try:
        return emulated.emulator()
    except emulated.Unavailable as reason:
        return require(False, f"the emulator, but {reason}")


def disassembly(module: bytes, scratch: Path) -> str:
    """Of the first code object in a module of IREE's."""
    start = module.index(b"\x7fELF")
    (scratch / "code.hsaco").write_bytes(module[start:])
    command = [emulated.find_disassembler(), "--disassemble", scratch / "code.hsaco"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
