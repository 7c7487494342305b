"""Parses and reprints a user's MLIR with iree-opt."""

import re
import tempfile
from pathlib import Path

import numpy as np

from harness.core.errors import UsageError
from harness.core.mlir_text import STRING
from harness.iree import diagnostics
from harness.iree.spellings import flag_name
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.system import host, processes
from harness.system.files import read_bytes, read_text, relative_to_cwd

MAX_PROGRAM_BYTES = 2**30
MAX_NESTING = 200  # MLIR's parser recurses, and has no limit of its own
_STEPS = bytes([1] * 4 + [255] * 4)
_KEEP_TYPES = ("--iree-input-demote-f64-to-f32=false", "--iree-input-demote-i64-to-i32=false")
_BYTECODE = b"ML\xefR"
_SECONDS = 600
_GENERIC = (
    "--mlir-print-op-generic",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=16",
    "--mlir-elide-resource-strings-if-larger=64",
)


def program_text(path: Path, toolchain: Toolchain, scratch: Path) -> str:
    """Reads an MLIR file. Bytecode is converted to text, which more releases can read."""
    shown = Path(relative_to_cwd(path))
    data = read_bytes(shown, "MLIR file", MAX_PROGRAM_BYTES)
    if data.startswith(_BYTECODE):
        text = _reprinted(data, path, toolchain, scratch, "--mlir-print-debuginfo")
    else:
        del data
        text = read_text(shown, "MLIR file", MAX_PROGRAM_BYTES)
    if _nesting(text) > MAX_NESTING:
        raise UsageError(
            f"{shown} nests its brackets over the limit of {MAX_NESTING} deep. Flatten it."
        )
    return text


def _nesting(text: str) -> int:
    bare = re.sub(rf"{STRING}|//.*|->|[<>]=", "", text).encode()
    brackets = bare.translate(None, bytes(set(range(256)) - set(b"([{<>}])")))
    steps = np.frombuffer(brackets.translate(bytes.maketrans(b"([{<>}])", _STEPS)), np.int8)
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def lower(text: str, output: Path, toolchain: Toolchain) -> None:
    """Writes the program as linalg, in its own types and with its lines. Raises CellError."""
    source = output.with_name("source.mlir")
    source.write_text(text, "utf-8")
    flags = [flag for flag in _KEEP_TYPES if flag_name(flag) in toolchain.compiler_flags]
    flags += ["--compile-to=input", "--mlir-print-debuginfo", "--mlir-disable-threading"]
    finished = toolchain.compile([str(source), *flags, "-o", str(output)], _SECONDS)
    source.unlink()
    if finished.returncode != 0 or finished.timed_out or not output.is_file():
        raise diagnostics.compile_failure(finished, _SECONDS)


def generic_form(text: str, path: Path, toolchain: Toolchain, scratch: Path) -> str:
    """Reprints MLIR in generic form, without aliases, comments or large constants."""
    return _reprinted(text.encode(), path, toolchain, scratch, *_GENERIC)


def _reprinted(data: bytes, path: Path, toolchain: Toolchain, scratch: Path, *flags: str) -> str:
    name = f"iree-opt{host.EXECUTABLE_SUFFIX}"
    if not toolchain.compiler.with_name(name).is_file():  # a build need not have every tool
        toolchain = find_toolchain(None)
    command = [str(toolchain.compiler.with_name(name)), "program.mlir", "-o", "printed.mlir"]
    command += ["--mlir-disable-threading", "--mlir-print-op-on-diagnostic=false", *flags]
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        Path(directory, "program.mlir").write_bytes(data)
        finished = processes.run(command, timeout=_SECONDS, cwd=Path(directory))
        if finished.returncode == 0:
            return Path(directory, "printed.mlir").read_text("utf-8", "replace")
    cause = diagnostics.compile_failure(finished, _SECONDS).cause
    place = re.search(r"^program\.mlir(:[1-9]\d*:\d+): error", finished.output, re.MULTILINE)
    raise UsageError(
        f"{relative_to_cwd(path)}{place[1] if place else ''} does not parse with IREE "
        f"{toolchain.version}: {cause}. Fix it, or name the release that it is for with --iree."
    )
