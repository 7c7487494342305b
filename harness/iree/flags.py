"""Parses and validates users' flags, and finds the files that they name."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.core.errors import UsageError, suggestion
from harness.iree.spellings import RETIRED, SPELLINGS, flag_name, respell
from harness.iree.toolchain import Toolchain
from harness.system.files import file_hash, file_stamp, read_text

MAX_FLAGFILE_BYTES = 2**20
# A path may follow `name=`, precede `@entry`, or be an option of a pass.
_PATH_DELIMITER, _MAX_DELIMITERS = re.compile(r"""[\s,=(){}@"']"""), 16

# Users may not pass these: a result would misdescribe what was compiled or executed.
_TARGET_FLAGS = {
    "iree-hal-target-backends",
    "iree-hal-target-device",
    "iree-hal-local-target-device-backends",
    *(name for row in SPELLINGS if row[0].endswith("-target") for name in row),
}
_OWN_COMPILER_FLAGS = {"o", "compile-to", "compile-mode", "output-format", "help", "version"}
_OWN_RUNTIME_FLAGS = {"module", "function", "input", "output", "expected_output", "device"}
_OWN_RUNTIME_FLAGS |= {"flagfile", "help", "list_devices", "dump_devices", "list_drivers"}


def read_flagfile(path: Path) -> list[str]:
    flags = []
    for number, line in enumerate(read_text(path, "flag file", MAX_FLAGFILE_BYTES).split("\n"), 1):
        try:
            flags += parse_flag_line(line)
        except ValueError as error:
            raise UsageError(f"{path}:{number}: {error}. Write --name=value.") from None
    return flags


def parse_flag_line(line: str) -> list[str]:
    """Parses a line of IREE's flagfile format (one unquoted flag) or of a pasted shell script."""
    line = re.sub(r"(^|\s)(#(?![\w.]+<).*|//.*)", "", line.replace("\xa0", " "))
    line = re.sub(r"(^|\s)[\\`^]$", "", line.strip())
    flags = []
    for part in filter(None, re.split(r"\s+(?=[\"']?--[A-Za-z])", line.strip())):
        if re.match(r"([^=]*=)?[\"']", part):
            words = shlex.split(part.replace("\\", "\\\\") if '"' in part else part)
            part = " ".join(words)
        if not re.match(r"--?[A-Za-z][\w.-]*(=|$)", part):
            raise ValueError(f"'{part[:60]}' is not a flag")
        flags.append(part)
    return flags


def compiler_spelling(flags: Iterable[str], toolchain: Toolchain) -> list[str]:
    """Translates flags to this compiler's spelling. Raises UsageError for an unknown flag."""
    spelled = []
    for flag in flags:
        name = _checked_name(flag, "--flag=--iree-opt-level=O3")
        if chooses_target(name):
            raise UsageError(f"--{name} chooses the target. Drop it and use --backend instead.")
        if name in _OWN_COMPILER_FLAGS:
            raise UsageError(f"the harness needs a whole module to execute, so drop {flag}.")
        own = respell(flag, toolchain.compiler_flags)
        if own is None:
            near = suggestion(f"--{name}", (f"--{n}" for n in toolchain.compiler_flags), 0.5)
            hint = f" It was last in IREE {RETIRED[name]}; drop it." if name in RETIRED else near
            raise UsageError(f"IREE {toolchain.version} has no compiler flag --{name}.{hint}")
        spelled.append(own)
    return spelled


def chooses_target(name: str) -> bool:
    return name in _TARGET_FLAGS


def check_runtime_flags(flags: Iterable[str], toolchain: Toolchain) -> None:
    for flag in flags:
        name = _checked_name(flag, "--runtime-flag=--task_worker_stack_size=262144")
        if name in _OWN_RUNTIME_FLAGS:
            remedy = "use --device" if name == "device" else "the harness drives the runtime"
            raise UsageError(f"drop the runtime flag --{name}: {remedy}.")
        if name not in toolchain.runtime_flags:
            near = suggestion(f"--{name}", (f"--{n}" for n in toolchain.runtime_flags), 0.5)
            raise UsageError(f"IREE {toolchain.version} has no runtime flag --{name}.{near}")


def _checked_name(flag: str, example: str) -> str:
    if not flag.startswith("-"):
        raise UsageError(f"'{flag}' is not a flag. Write it with its dashes: {example}")
    return flag_name(flag)


def has_side_effects(flag: str) -> bool:
    """Whether the flag is given for its side effects, which a cached module would lack."""
    return writes_files(flag) or _has_word(flag, "print-ir|timing")


def writes_files(flag: str) -> bool:
    return _has_word(flag, "dump|reproducer|tree-dir")


def _has_word(flag: str, pattern: str) -> bool:
    return re.search(rf"(^|-)({pattern})(-|$)", flag_name(flag)) is not None


def fingerprint(flag: str) -> dict[str, str]:
    """Fingerprints the files, and any program on the PATH, that a flag names."""
    program = flag.partition("=")[2].partition(" ")[0]
    found = shutil.which(program) if _has_word(flag, "with|linker-path") else None
    return named_files(flag) | ({found: file_stamp(Path(found))} if found else {})


def named_files(flag: str) -> dict[str, str]:
    """Returns a fingerprint of each existing file or directory in the flag's value."""
    found = {}
    for word in _paths_in(flag.partition("=")[2]):
        if Path(word).is_file():
            found[word] = file_hash(Path(word))
        elif Path(word).is_dir() and not has_side_effects(flag):
            files = sorted(path for path in Path(word).iterdir() if path.is_file())
            found[word] = " ".join(f"{path.name}:{file_stamp(path)}" for path in files)
    return found


def _paths_in(value: str) -> Iterator[str]:
    """Yields the existing paths in a value. The longest match wins: paths may hold delimiters."""
    marks = [-1, *(mark.start() for mark in _PATH_DELIMITER.finditer(value)), len(value)]
    taken = -1
    for index, before in enumerate(marks):
        if before >= taken:
            ends = [len(value), *reversed(marks[index + 1 : index + _MAX_DELIMITERS + 2])]
            # os.path answers False, where pathlib raises, for text that is too long to be a path.
            found = (end for end in ends if os.path.exists(value[before + 1 : end]))  # noqa: PTH110
            if (end := next(found, None)) is not None:
                yield value[before + 1 : end]
                taken = end


def with_files_copied(flag: str, directory: Path, *, absolute: bool = False) -> str:
    """Copies the flag's files to `directory`/files, and returns the flag pointing at the copies."""
    for name in sorted(named_files(flag), key=len, reverse=True):
        copy = Path("files", re.sub(r"[^\w.-]", "_", Path(name).name))
        (directory / "files").mkdir(exist_ok=True)
        while (directory / copy).exists():
            copy = copy.with_name(f"_{copy.name}")
        (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, directory / copy)
        head, _, value = flag.partition("=")
        flag = f"{head}={value.replace(name, (directory / copy if absolute else copy).as_posix())}"
    return flag


def with_absolute_path(flag: str) -> str:
    """Makes a flag's path absolute, because the runtime runs in a different working directory."""
    head, equals, path = flag.rpartition("=")
    if equals and os.path.exists(path):  # noqa: PTH110
        return f"{head}={Path(path).resolve()}"
    return flag
