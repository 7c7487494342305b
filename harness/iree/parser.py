"""Parses and reprints a user's MLIR with iree-opt."""

import re
import tempfile
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree import diagnostics
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.system import host, processes
from harness.system.files import read_bytes, read_text, relative_to_cwd

MAX_PROGRAM_BYTES = 2**30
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
        return _reprinted(data, path, toolchain, scratch, "--mlir-print-debuginfo")
    del data
    return read_text(shown, "MLIR file", MAX_PROGRAM_BYTES)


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
