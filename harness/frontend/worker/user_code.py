"""Finds the user's frames, as opposed to torch's and the harness's, in stacks and tracebacks."""

import contextlib
import functools
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

import harness.frontend
import harness.system
from harness.core.errors import CellError
from harness.core.status import Status
from numerics_harness import clash

_NOT_THE_USERS = (
    f"{Path(torch.__file__).parent.as_posix()}/",
    f"{Path(harness.frontend.__file__).parent.as_posix()}/",
    f"{Path(harness.system.__file__).parent.as_posix()}/",
    "<",
)
_STDLIB = sysconfig.get_path("stdlib")
_INSTALLED = tuple(
    f"{place}{os.sep}" for place in (_STDLIB, *site.getsitepackages(), site.getusersitepackages())
)
_MAX_MESSAGE = 300
_overrides: list[tuple[list[tuple[str, int]], str]] = []


def is_installed(filename: str) -> bool:
    return filename.startswith(_INSTALLED)


@functools.cache
def _is_users(filename: str) -> bool:
    is_stdlib = filename.startswith(_STDLIB) and "-packages" not in filename
    return not is_stdlib and not Path(filename).as_posix().startswith(_NOT_THE_USERS)


@contextlib.contextmanager
def override_origin(lines: list[tuple[str, int]], module: str) -> Iterator[None]:
    """Overrides the current lines and module, for a saved graph, which has no Python stack."""
    _overrides.append((lines, module))
    try:
        yield
    finally:
        _overrides.pop()


def user_lines() -> list[tuple[str, int]]:
    """Returns the user's frames of the current stack, outermost first."""
    if _overrides:
        return _overrides[-1][0]
    lines = [(f.f_code.co_filename, line) for f, line in traceback.walk_stack(sys._getframe())]
    return [(file, line) for file, line in reversed(lines) if _is_users(file)]


def current_line() -> str | None:
    lines = user_lines()
    return f"{Path(lines[-1][0]).name}:{lines[-1][1]}" if lines else None


def current_place(operation: str) -> str:
    """Says where an operation of a file or a saved graph is, for a message."""
    module, line = current_module({}), current_line()
    return operation + f" in {module}" * bool(module) + f" at {line}" * bool(line)


def current_module(paths: Mapping[int, str]) -> str:
    """Returns the path of the innermost module whose `forward` is running. `paths` is by id."""
    if _overrides:
        return _overrides[-1][1]
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    owners = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "forward")
    return next((paths[id(owner)] for owner in owners if id(owner) in paths), "")


@contextlib.contextmanager
def as_cell_error(status: Status, prefix: str = "") -> Iterator[None]:
    """Converts any exception, even SystemExit, to a one-line CellError at the user's line."""
    try:
        yield
    except CellError:
        raise
    except BaseException as error:
        raise cell_error(error, status, prefix) from error


def cell_error(error: BaseException, status: Status, prefix: str) -> CellError:
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{f.filename}:{f.lineno}" for f in frames if _is_users(f.filename)]
    own = [place for place in places if "-packages" not in place] or places
    message = str(error).strip().split("\n")[0][:_MAX_MESSAGE]
    if isinstance(error, SyntaxError) and error.filename:
        own, message = [f"{error.filename}:{error.lineno}"], error.msg
    cause = f"{prefix}{type(error).__name__}: {message}".removesuffix(": ")
    told = "; ".join(filter(None, [cause, clash.behind(error)]))
    return CellError(status, told, source=own[-1] if own else None, signature_text=cause)


def is_fault_of_a_mode(error: BaseException) -> bool:
    """Returns whether the worker's own code raised it, while it stood in for an operation."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == Path(__file__).parent]
    is_in_a_mode = any(frame.name == "__torch_dispatch__" for frame in own)
    return is_in_a_mode and own[-1] is frames[-1] and not isinstance(error, CellError)
