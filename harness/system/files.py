"""File helpers: reading user files, atomic writes, hashes and project paths."""

import codecs
import contextlib
import hashlib
import os
import tomllib
import uuid
from functools import cache
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError

PACKAGE = Path(__file__).parents[1]
MAX_TEXT_BYTES = 32 * 2**20


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise UsageError(f"the {what} {path} is over the limit of {limit // 2**20} MiB.")
    return data


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, or UTF-16 with a BOM as PowerShell writes it, and normalises newlines."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, what: str, limit: int = MAX_TEXT_BYTES) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in (text := decode_text(read_bytes(path, what, limit))):
            return text
    raise UsageError(f"the {what} {path} is not UTF-8 text. Save it as UTF-8.")


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, what))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"the {what} {path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise UsageError(f"the {what} {path} nests too deeply to be read.") from None


def write_atomically(path: Path, text: str) -> None:
    path = path.resolve()
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path) -> str:
    """Returns `file_hash(path)`, memoised until the file changes."""
    status = path.stat()
    return _hash_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _hash_of_version(path: Path, *_version: int) -> str:
    return file_hash(path)


def code_hashes(*packages: str) -> dict[str, str]:
    """Hashes the harness's source files in `packages`, for use in cache keys."""
    hashes: dict[str, str] = {}
    for package in packages:
        files = [file for file in (PACKAGE / package).rglob("*") if file.suffix in (".py", ".toml")]
        assert files, f"there is no package {package}, so its code would never look changed"
        hashes |= {file.relative_to(PACKAGE).as_posix(): file_hash(file) for file in files}
    return {name: digest for name, digest in hashes.items() if not name.startswith("shipped/")}


def file_stamp(path: Path) -> str:
    """Returns size and mtime: a cheap substitute for hashing large or numerous files."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def shipped(name: str) -> Path:
    """Locates `cases` or `golden`: beside the package in a checkout, inside it in a wheel."""
    inside = PACKAGE / "shipped" / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def project_root(start: Path) -> Path | None:
    """Returns the nearest enclosing directory with a pyproject.toml or a .git."""
    for directory in (start, *start.parents):
        if (directory / "pyproject.toml").is_file() or (directory / ".git").exists():
            return directory
    return None


def id_of_path(path: Path) -> str:
    """Returns the path from the project root, which identifies a case in baselines and history."""
    root = project_root(Path.cwd()) or Path.cwd()
    return Path(os.path.relpath(path.resolve(), root.resolve())).as_posix()


def relative_to_cwd(path: Path | str) -> str:
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
