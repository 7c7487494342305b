"""Notices that the user has a module named `harness` too, and says so."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from numerics_harness import OURS

# Where the user's module is the one imported, only these show that ours was meant.
_PUBLIC = ("assert_matches", "case", "dynamic", "per_step")


def if_hidden() -> str | None:
    """Returns a message if `import harness` gives the user's module."""
    theirs = _users(_imported())
    return _message(theirs, "yours") if theirs else None


def behind(error: BaseException | None) -> str | None:
    """Returns a message if the error, or its cause, came of importing the other `harness`."""
    if error is None or (name := _missing_name(error)) is None:
        return behind(error.__cause__) if error else None
    if hidden := if_hidden():
        return hidden if name in _PUBLIC else None
    places = (_users(PathFinder.find_spec("harness", [entry])) for entry in sys.path)
    theirs = next(filter(None, places), None)
    return _message(theirs, "numerics'") if theirs else None


def _missing_name(error: BaseException) -> str | None:
    """Returns what was asked of `harness` in vain, if that is the error."""
    if isinstance(error, AttributeError) and error.obj is sys.modules.get("harness", error):
        return error.name
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "harness":
        return str(error).partition("'")[2].partition("'")[0]  # no field has it before 3.12
    return None


def _imported() -> ModuleSpec | None:
    module = sys.modules.get("harness")
    return module.__spec__ if module else find_spec("harness")


def _users(spec: ModuleSpec | None) -> Path | None:
    """Returns the module's file or directory, unless it is a copy of ours or holds no code."""
    if spec is None or spec.submodule_search_locations is None:
        return Path(spec.origin) if spec and spec.origin else None
    for place in map(Path, spec.submodule_search_locations):
        if any(place.glob("*.py")) and not (place / "frontend" / "declare.py").is_file():
            return place
    return None


def _message(theirs: Path, winner: str) -> str:
    return (
        f"two modules are named `harness`: yours ({theirs}) and numerics' ({OURS}). "
        f"`import harness` gives {winner} here. Rename yours."
    )
