"""Finds the torch operation that IREE failed to lower, where its error blames an argument.

An operation that no pattern lowers keeps its constants and lists alive. The compiler reports the
first operation that is left, which is one of those. The IR after the failure shows the real one.
"""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.iree import diagnostics
from harness.iree.dispatches import split_location

_PRINT_FLAGS = (
    "--mlir-print-ir-after-failure",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=16",
    "--mlir-elide-resource-strings-if-larger=64",
)
_ARGUMENT = re.compile(
    r"torch_c\.|torch\.(constant\.|prim\.(List|Tuple)Construct|derefine|v?tensor\.literal"
    r"|tensor_static_info_cast|symbolic_int|bind_symbolic_shape)"
)
_TORCH_OPERATION = re.compile(r'^ +(?:%[^=\n]+ = )?"?(torch\.[\w.]+).*', re.MULTILINE)


@dataclass(frozen=True)
class Unlowered:
    operation: str
    source: str | None  # the line of Python
    program_line: int | None  # the line of MLIR, if it has no location of its own


def blames_an_argument(log: str) -> bool:
    error = diagnostics.first_diagnostic(log)
    return bool(error and "legalize" in error.message and _ARGUMENT.match(error.operation or ""))


def find(compile_with: Callable[[Sequence[str]], object], scratch: Path) -> Unlowered | None:
    """Compiles again, as far as the failure. The IR goes to files: logs are cut short."""
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        compile_with([*_PRINT_FLAGS, f"--mlir-print-ir-tree-dir={directory}"])
        dumps = sorted(Path(directory).rglob("*.mlir"), key=lambda path: -len(path.parts))
        return unlowered_in(dumps[0].read_text("utf-8", "replace")) if dumps else None


def unlowered_in(ir: str) -> Unlowered | None:
    left = [line for line in _TORCH_OPERATION.finditer(ir) if not _ARGUMENT.match(line[1])]
    if not left:
        return None
    # Arithmetic on sizes, like a constant, is left only because something needs its result.
    first = next((line for line in left if "tensor<" in line[0].rpartition("->")[2]), left[0])
    location = split_location(first[0])[1]
    python = re.search(r'"([^"]+\.py)":(\d+)', location)
    mlir = re.search(r'program\.mlir":([1-9]\d*)', location)
    source = f"{_unescaped(python[1])}:{python[2]}" if python else None
    return Unlowered(first[1], source, int(mlir[1]) if mlir else None)


def _unescaped(text: str) -> str:
    """MLIR prints each byte of a string that is not plain ASCII as \\XX."""
    raw = re.sub(rb"\\([0-9A-F]{2}|\\)", _byte, text.encode())
    return raw.decode(errors="replace")


def _byte(escape: re.Match[bytes]) -> bytes:
    return escape[1] if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
