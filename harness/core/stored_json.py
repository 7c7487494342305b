"""Parses stored JSON, so that an error can name the field at fault."""

import json
import math
from typing import Any


class LaterFormatError(Exception):
    """The text was written by a later version. The argument is its format."""


def parsed(text: str, latest_format: int) -> Any:
    """Raises ValueError for invalid text: JSONDecodeError if it is not JSON at all."""
    try:
        data = json.loads(text)
        stated = data.get("format") if isinstance(data, dict) else None
        if isinstance(stated, int) and stated > latest_format:
            raise LaterFormatError(stated)
        return _strict(data, "$")
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def _strict(value: Any, place: str) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"Expected a finite number, got {value} - at `{place}`")
    if isinstance(value, str):
        # Python writes a non-Unicode file name as lone surrogates, which strict JSON forbids.
        return value.encode(errors="replace").decode()
    if isinstance(value, list):
        return [_strict(item, f"{place}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {_strict(key, place): _strict(item, f"{place}.{key}") for key, item in value.items()}
    return value
