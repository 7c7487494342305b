"""Reads run.json. The types here say what any command may rely on in it."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from harness.core.errors import UsageError
from harness.core.stored_json import LaterFormatError, parsed
from harness.system.files import read_text

RUN_FORMAT = 1
MAX_SHARDS = 10_000
_Count = Annotated[int, msgspec.Meta(ge=0)]
_ShardNumber = Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)]


class _Iree(msgspec.Struct):
    version: str
    commit: str | None = None


class _Host(msgspec.Struct):
    name: str = ""
    cpu: str = ""


class Device(msgspec.Struct):
    device: str | None = None
    driver: str | None = None
    executed_on: str | None = None


class _WholeHost(msgspec.Struct):
    name: str


class _WholeDevice(msgspec.Struct):
    device: str | None
    executed_on: Literal["hardware", "software", "emulated"] | None


class _Shard(msgspec.Struct):
    index: _ShardNumber
    count: _ShardNumber
    whole: dict[str, str]
    positions: list[_Count]


class Record(msgspec.Struct):
    """What a history needs."""

    format: Literal[1]
    started: datetime
    iree: _Iree
    finished: datetime | None = None
    require: str | None = None
    cells: _Count | None = None  # pytest knows it only at the end
    command: str = ""
    versions: dict[str, str | None] = {}
    machine: _Host = msgspec.field(default_factory=_Host)
    backends: dict[str, Device] = {}


class _Versions(msgspec.Struct):
    torch: str | None


class _Rest(msgspec.Struct):
    """What the commands that open one run need as well."""

    finished: datetime | None
    versions: _Versions
    machine: _WholeHost
    backends: dict[str, _WholeDevice]
    record_command: str | None = None
    shard: _Shard | None = None


def read_record(path: Path) -> Record:
    with _naming(path):
        return msgspec.convert(_read(path), Record)


def read_whole_record(path: Path) -> dict[str, Any]:
    """Returns the record as it is stored, once its types are checked."""
    with _naming(path):
        data: dict[str, Any] = _read(path)
        for part in (Record, _Rest):
            msgspec.convert(data, part)
    return data


def _read(path: Path) -> Any:
    return parsed(read_text(path, "run record"), RUN_FORMAT)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except LaterFormatError as later:
        raise UsageError(f"{path} has run format {later}. Upgrade numerics.") from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Fix it, restore it, or run again.") from None
