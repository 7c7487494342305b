"""Logs each step of a cell, with its commands, its use of the cache and its time. -v shows it."""

import contextlib
import logging
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from harness.core.errors import CellError

logger = logging.getLogger("harness")


@dataclass
class _Step:
    name: str
    commands: list[str] = field(default_factory=list)
    cache: str = "not cached"


_current: ContextVar[_Step | None] = ContextVar("step", default=None)
# On a cluster worker, lines are collected here and returned to the client with the result.
collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    own, started, outcome = _Step(name), time.monotonic(), "done"
    token = _current.set(own)
    try:
        yield
    except BaseException as error:
        outcome = error.status if isinstance(error, CellError) else "stopped"
        raise
    finally:
        _current.reset(token)
        _log(f"{name}: {outcome} in {time.monotonic() - started:.2f} s, {own.cache}")


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Sends the log to standard error."""
    handler, level = logging.StreamHandler(), logger.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def note_command(command: str) -> None:
    """Logs a command. Call it before running the command, so that a hung step shows it."""
    if (own := _current.get()) and command not in own.commands:
        own.commands.append(command)
        _log(f"{own.name}: $ {command}")


def note_cache(*, hit: bool) -> None:
    """Records a cache lookup. A step counts as a hit only if all its lookups hit."""
    if (own := _current.get()) and own.cache != "cache miss":
        own.cache = "cache hit" if hit else "cache miss"


def _log(line: str) -> None:
    lines = collected.get()
    logger.info("%s", line) if lines is None else lines.append(line)
