"""Reads the JSON of IREE's test suites, which may have comments and trailing commas."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.core.errors import UsageError
from harness.system.files import read_text, relative_to_cwd

_MAX_BYTES = 2**23
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_Shape = TypeVar("_Shape")


def read_json(path: Path, what: str, shape: type[_Shape]) -> _Shape:
    path = Path(relative_to_cwd(path))
    try:
        return msgspec.json.decode(plain_json(read_text(path, what, _MAX_BYTES)), type=shape)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UsageError(f"the {what} {path} is not valid: {error}. Mend it.") from None


def plain_json(text: str) -> str:
    for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*+[\]}])"):
        text = re.sub(f"{_STRING}|{extra}", lambda found: found[1] or " ", text, flags=re.DOTALL)
    return text
