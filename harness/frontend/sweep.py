"""Parses parameter sweeps: `--set NAME=VALUE[,VALUE...]`."""

import ast
import math
from collections.abc import Iterable
from typing import Any

from harness.core.errors import UsageError

MAX_VALUES = 1000
MAX_NESTING = 8
_WORDS = {"true": True, "false": False, "none": None}


def parse_assignments(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the values to try for each parameter."""
    sweeps: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not equals or not name.isidentifier():
            raise UsageError(f"--set takes NAME=VALUE or NAME=A,B,C, not '{text}'.")
        try:
            known = {repr(value): value for value in [*sweeps.get(name, ()), *parse_values(values)]}
        except ValueError as error:
            raise UsageError(f"--set {text[:80]}: {error}.") from None
        sweeps[name] = list(known.values())
    return sweeps


def parse_values(text: str) -> list[Any]:
    """Parses comma-separated Python literals, bare words, and ranges such as 127..130."""
    values: list[Any] = []
    for word in _split(text):
        first, dots, last = word.partition("..")
        is_range = dots and first.isdecimal() and last.isdecimal()
        if is_range and int(first) > int(last):
            raise ValueError(f"the range {word} runs backwards")
        more = range(int(first), int(last) + 1)[: MAX_VALUES + 1] if is_range else [_value(word)]
        values += more
        if len(values) > MAX_VALUES:
            raise ValueError(f"a sweep has at most {MAX_VALUES} values")
    return values


def _split(text: str) -> list[str]:
    words, depth, quote, escaped = [""], 0, "", False
    for character in text:
        if quote:
            quote = "" if character == quote and not escaped else quote
            escaped = character == "\\" and not escaped
        elif character in "'\"":
            quote = character
        else:
            depth += (character in "([") - (character in ")]")
            if depth > MAX_NESTING:
                raise ValueError(f"values nest at most {MAX_NESTING} deep")
            if character == "," and depth == 0:
                words.append("")
                continue
        words[-1] += character
    if depth or quote:
        raise ValueError('a bracket or a quote is not closed; write a tuple as "shape=(2,3)"')
    return [word.strip() for word in words]


def _value(word: str) -> Any:
    if not word:
        raise ValueError("a value is empty")
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if word[0] in "(['\"":
            raise ValueError(f"{word} is not a Python literal") from None
        return word
    if not is_plain(value):
        raise ValueError(f"{word} is not a finite number, a string, or a tuple of those")
    return value


def is_plain(value: object) -> bool:
    """Returns whether a parameter's value can be stored as JSON."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, bool | int | str)
