"""Writes a site's directory. A manifest lists the site's files, and no others are touched."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import msgspec

from harness.core.errors import UsageError
from harness.runs.store import writing_to
from harness.system.files import read_text, write_atomically

MANIFEST, FORMAT = ".numerics-site.json", 1


class _Manifest(msgspec.Struct):
    format: int
    files: list[str] = []


@contextlib.contextmanager
def locked(out: Path) -> Iterator[None]:
    """Creates and locks the site's directory, waiting for any other writer."""
    check_site_directory(out)
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(out / ".lock")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def check_site_directory(out: Path) -> None:
    """Raises UsageError unless `out` is a site, or is empty but for hidden files such as .git."""
    if not out.exists():
        return
    # Writers create the manifest first and this checks it last, so a concurrent writer is safe.
    is_empty = out.is_dir() and all(path.name.startswith(".") for path in out.iterdir())
    if not is_empty and not (out / MANIFEST).is_file():
        raise UsageError(f"{out} is neither empty nor a site that numerics wrote. Name another.")


def replace_site(out: Path, files: Mapping[str, str]) -> None:
    old = _read_manifest(out)
    if foreign := [name for name in files if name not in old and (out / name).exists()]:
        raise UsageError(f"{out / foreign[0]} was not written by numerics. Move it, and try again.")
    with writing_to(out):
        _write_manifest(out, old | files.keys())
        write_files(out, files)
        for name in old - files.keys():
            if (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
        _write_manifest(out, set(files))


def write_files(out: Path, files: Mapping[str, str]) -> None:
    """Writes only the files that changed, so that the rest keep their mtime for rsync."""
    for name, text in files.items():
        path = out / name
        if not path.is_file() or path.read_bytes() != text.encode():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, text)


def _read_manifest(out: Path) -> set[str]:
    path = out / MANIFEST
    if not path.exists():
        return set()
    try:
        manifest = msgspec.json.decode(read_text(path, "list of a site's files"), type=_Manifest)
    except msgspec.MsgspecError:
        raise UsageError(f"{path} is damaged. Remove the site, or name another.") from None
    if manifest.format != FORMAT:
        raise UsageError(f"{out} has site format {manifest.format}. Upgrade numerics.")
    return set(manifest.files)


def _write_manifest(out: Path, names: set[str]) -> None:
    write_atomically(out / MANIFEST, json.dumps({"format": FORMAT, "files": sorted(names)}) + "\n")
