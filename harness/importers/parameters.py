"""Parameter archives that come with an MLIR file."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree import diagnostics
from harness.iree.toolchain import Toolchain
from harness.system import host, processes
from harness.system.files import relative_to_cwd

_SUFFIXES = (".irpa", ".safetensors", ".gguf")
_SECONDS = 120


def parse_archive(text: str, directory: Path) -> tuple[str, Path]:
    """Parses `[SCOPE=]FILE`, with FILE relative to `directory`."""
    scoped = re.fullmatch(r"([^=/\\]*)=(.+)", text)
    is_whole = scoped is None or os.path.isfile(directory / text)  # noqa: PTH113
    scope, name = scoped.groups() if scoped and not is_whole else ("", text)
    path = directory / os.path.expanduser(name)  # noqa: PTH111
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{name} is no parameter archive. Give one of {', '.join(_SUFFIXES)}.")
    return scope, path


def spell_archive(scope: str, path: str) -> str:
    return f"{scope}={path}" if scope else path


def copy_archives(
    archives: Sequence[tuple[str, Path]], directory: Path, toolchain: Toolchain
) -> tuple[tuple[str, str], ...]:
    """Copies and validates archives, so damage is not blamed on IREE. Returns (scope, name)s."""
    copies = []
    lister = toolchain.runtime.with_name(f"iree-dump-parameters{host.EXECUTABLE_SUFFIX}")
    for index, (scope, path) in enumerate(archives):
        name = f"parameters_{index}{path.suffix.lower()}"
        shutil.copyfile(path, directory / name)
        copies.append((scope, name))
        if lister.is_file():  # a build need not have every tool
            command = [str(lister), f"--parameters={name}"]
            listed = processes.run(command, timeout=_SECONDS, cwd=directory)
            if listed.returncode != 0:
                raise UsageError(
                    f"{relative_to_cwd(path)} is not a whole parameter archive "
                    f"({diagnostics.runtime_error_message(listed)}). Copy or write it again."
                )
    return tuple(copies)
