"""Fingerprints the compiler and runtime binaries, so that an in-place rebuild is detected."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from harness.system import host
from harness.system.cache import key_of
from harness.system.files import file_stamp

# iree-compile is a stub of a few kilobytes. Its libraries and linker are beside it in a wheel,
# and in separate directories in a build tree.
_COMPILER_PARTS = (
    "*IREECompiler*",
    "../lib/*IREECompiler*",
    "iree-lld*",
    "lld*",
    "../llvm-project/bin/lld*",
    "iree_platform_libs/*/*",
    "../lib/iree_platform_libs/*/*",
)
_LINKER_VARIABLES = ("IREE_LLVM_EMBEDDED_LINKER_PATH", "IREE_LLVM_SYSTEM_LINKER_PATH")


def of_compiler(compiler: Path) -> str:
    homes = {compiler.parent, compiler.resolve().parent}
    parts = [part for home in homes for pattern in _COMPILER_PARTS for part in home.glob(pattern)]
    named = [shutil.which(os.environ.get(variable, "")) for variable in _LINKER_VARIABLES]
    return _stamps([*_with_libraries(compiler), *parts, *map(Path, filter(None, named))])


def of_runtime(runtime: Path) -> str:
    return _stamps(_with_libraries(runtime))


def _with_libraries(tool: Path) -> list[Path]:
    """Returns the tool and its shared libraries. Skips the slow ldd call for a wheel."""
    return [tool] if tool.parent.name.endswith("_libs") else [tool, *host.linked_libraries(tool)]


def _stamps(paths: Iterable[Path]) -> str:
    files = {path.resolve() for path in paths if path.is_file()}
    return key_of([(str(file), file_stamp(file)) for file in sorted(files)])
