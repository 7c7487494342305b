"""Tells the user's lines from torch's and the harness's, in stacks and in exceptions."""

import contextlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from harness.values.errors import CellError
from harness.values.status import Status

_HARNESS = Path(__file__).parents[2]
_NOT_THE_USERS = (
    f"{Path(torch.__file__).parent.as_posix()}/",
    f"{_HARNESS.as_posix()}/programs/",
    f"{_HARNESS.as_posix()}/system/",
    "<",
)
_MAX_MESSAGE = 300


def _is_users(filename: str) -> bool:
    is_stdlib = filename.startswith(sysconfig.get_path("stdlib")) and "-packages" not in filename
    return not is_stdlib and not Path(filename).as_posix().startswith(_NOT_THE_USERS)


def user_frames() -> list[FrameType]:
    """The user's part of the current stack, outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    return [frame for frame in reversed(frames) if _is_users(frame.f_code.co_filename)]


def current_line() -> str | None:
    frames = user_frames()
    return f"{Path(frames[-1].f_code.co_filename).name}:{frames[-1].f_lineno}" if frames else None


@contextlib.contextmanager
def blamed_on_the_case(status: Status, prefix: str = "") -> Iterator[None]:
    """Turns any exception, `exit()` included, into one line that names the user's own."""
    try:
        yield
    except CellError:
        raise
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{f.filename}:{f.lineno}" for f in frames if _is_users(f.filename)]
        own = [place for place in places if "-packages" not in place] or places
        message = str(error).strip().split("\n")[0][:_MAX_MESSAGE]
        if isinstance(error, SyntaxError) and error.filename:
            own, message = [f"{error.filename}:{error.lineno}"], error.msg
        cause = f"{prefix}{type(error).__name__}: {message}".removesuffix(": ")
        raise CellError(status, cause, source=own[-1] if own else None) from error
