"""The metadata of a case function, read without calling it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.frontend.declare import declaration_of
from harness.frontend.sweep import is_plain

DECLARED_FILE = "declared.json"


@dataclass(frozen=True)
class Declared:
    parameters: list[str]
    defaults: dict[str, Any]
    tags: list[str]
    about: str
    paired: dict[str, Any] | None


def declared(function: Any, module_name: str) -> Declared | None:
    """Returns the metadata of a case defined in that module. An imported case would run twice."""
    declaration = declaration_of(function)
    if declaration is None or function.__module__ != module_name:
        return None
    named = named_parameters(function)
    return Declared(
        parameters=list(named),
        defaults={name: p.default for name, p in named.items() if is_plain(p.default)},
        tags=list(declaration.tags),
        about=(inspect.getdoc(function) or "").partition("\n")[0],
        paired=declaration.paired,
    )


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
