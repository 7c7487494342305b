"""Parses a tensor given on the command line: a file name, or iree-run-module's syntax."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.number_types import BY_MLIR
from harness.system.files import relative_to_cwd

_TYPED = re.compile(r"((?:\d{1,18}[x×])*)([a-z]+\d\w*)(?:\s*=\s*(.*))?", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ELEMENTS = {name.lower(): name for name in BY_MLIR}


@dataclass(frozen=True)
class TensorSpec:
    path: Path | None = None
    name: str | None = None  # of one tensor in a file of several
    shape: tuple[int, ...] = ()
    element: str | None = None  # MLIR's type name; it and `shape` are set only if stated
    values: str = ""  # in place of a file; with no type, one number for a scalar

    def spelled(self, spell_path: Callable[[Path], str]) -> str:
        """Formats the spec so that `parse_spec` reads it back."""
        stated = "x".join([*map(str, self.shape), self.element]) if self.element else ""
        if self.path is None:
            return "=".join(filter(None, [stated, self.values]))
        file = spell_path(self.path) + (f"::{self.name}" if self.name else "")
        return f"{stated}=@{file}" if stated else file

    def __str__(self) -> str:
        return self.spelled(relative_to_cwd)


def parse_spec(text: str, directory: Path) -> TensorSpec:
    """Parses a spec, with paths relative to `directory`. An existing file's name always wins."""

    def is_file(name: str) -> bool:
        # os.path answers False, where pathlib raises, for text that is too long to be a path.
        return os.path.isfile(directory / name)  # noqa: PTH113

    def file(words: str) -> tuple[Path, str | None]:
        name, _, member = (words, "", "") if is_file(words) else words.partition("::")
        return directory / os.path.expanduser(name), member or None  # noqa: PTH111

    if not text.strip() or "\0" in text:
        raise UsageError("a tensor is named as in x.npy or 2x3xf16=@raw.bin, and this one is not.")
    if is_file(text.partition("::")[0]):
        return TensorSpec(*file(text))
    if _NUMBER.fullmatch(text.strip()):
        return TensorSpec(values=text.strip())
    typed = _TYPED.fullmatch(text.strip())
    if typed is None or not (typed[1] or typed[3] or typed[2].lower() in _ELEMENTS):
        return TensorSpec(*file(text[1:] if text[0] in "@*" else text))
    element, rest = _ELEMENTS.get(typed[2].lower(), typed[2]), typed[3] or ""
    if element not in BY_MLIR:
        raise UsageError(f"{text[:80]}: unknown type {element}. The types: {', '.join(BY_MLIR)}.")
    shape = tuple(map(int, re.findall(r"\d+", typed[1])))
    if rest.startswith("@") or is_file(rest):
        return TensorSpec(*file(rest.removeprefix("@")), shape, element)
    return TensorSpec(None, None, shape, element, rest)
