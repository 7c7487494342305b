"""IREE's released wheels, fetched with pip into the cache."""

import base64
import csv
import re
import shutil
import sys
from pathlib import Path

from harness.core.errors import UsageError
from harness.system import processes
from harness.system.cache import cache_directory, locked
from harness.system.files import file_hash

# Compilers that were released without a runtime of the same number.
_RUNTIME_OF = {"3.7.1": "3.7.0"}
_FETCH_SECONDS = 1800
_PIP = (sys.executable, "-m", "pip")
_TOOL_FILES = re.compile(r"iree/(compiler/_mlir_libs|_runtime_libs)/")


def is_release(name: str) -> bool:
    return re.fullmatch(r"v?\d+\.\d+(\.\d+)?(rc\d+)?", name) is not None


def full_version(name: str) -> str:
    """Expands a short version: 3.10 becomes 3.10.0."""
    version = name.removeprefix("v")
    is_short = not _is_dated(version) and re.fullmatch(r"\d+\.\d+", version)
    return f"{version}.0" if is_short else version


def _is_dated(version: str) -> bool:
    return len(version.split(".")[0]) == len("20240621")


def fetch(name: str) -> Path:
    version = full_version(name)
    directory = cache_directory() / "toolchains" / version
    if _is_intact(directory):
        return directory
    with locked(directory):
        if not _is_intact(directory):
            _install("iree" if _is_dated(version) else "iree-base", version, directory)
    return directory


def _is_intact(directory: Path) -> bool:
    """Checks an install against pip's RECORD. For speed, only files newer than it are hashed."""
    try:
        for record in directory.glob("*.dist-info/RECORD"):
            installed = record.stat().st_mtime_ns
            for name, digest, size in csv.reader(record.read_text("utf-8").splitlines()):
                if _TOOL_FILES.match(name) and digest:
                    status = (directory / name).stat()
                    if status.st_size != int(size):
                        return False
                    if status.st_mtime_ns > installed and _digest(directory / name) != digest:
                        return False
    except (OSError, ValueError, csv.Error):
        return False
    return directory.is_dir()


def _digest(file: Path) -> str:
    encoded = base64.urlsafe_b64encode(bytes.fromhex(file_hash(file)))
    return f"sha256={encoded.decode().rstrip('=')}"


def _install(prefix: str, version: str, directory: Path) -> None:
    print(f"Fetching IREE {version} into {directory} (about 350 MB)", file=sys.stderr)
    partial = directory.with_name(f"{directory.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    runtime_version = _RUNTIME_OF.get(version, version)
    wheels = [f"{prefix}-compiler=={version}", f"{prefix}-runtime=={runtime_version}"]
    options = ["--no-deps", "--no-compile", "--only-binary=:all:", "--target", str(partial)]
    answer = processes.run([*_PIP, "install", *options, *wheels], timeout=_FETCH_SECONDS)
    if answer.returncode == 0:
        shutil.rmtree(directory, ignore_errors=True)  # a damaged one
        partial.rename(directory)
        return
    shutil.rmtree(partial, ignore_errors=True)
    offered = re.search(r"from versions: (\d[^)]*)\)", answer.output)
    if offered:
        raise UsageError(f"there is no IREE release {version}. The releases: {offered[1]}.")
    reason = answer.output.strip().split("\n")[-1]
    raise UsageError(
        f"cannot fetch IREE {version} ({reason}). Check the network, or run `pip install "
        f"--no-deps --target DIR {' '.join(wheels)}` elsewhere and pass --iree DIR."
    )


def version_key(version: str) -> tuple[float, ...]:
    """Returns a sort key: dated releases first, an rc before its release, source builds last."""
    match = re.fullmatch(r"v?(\d+)\.(\d+)(?:\.(\d+))?(?:rc(\d+))?", version)
    if not match:
        return (float("inf"),)
    major, minor, patch, candidate = match.groups()
    return not _is_dated(major), int(major), int(minor), int(patch or 0), float(candidate or "inf")


def released(*, with_dated: bool) -> list[str]:
    """Returns the releases that pip offers or that are already fetched, oldest first."""
    versions = {path.name for path in (cache_directory() / "toolchains").glob("*")}
    for name in ["iree-base-compiler", *["iree-compiler"] * with_dated]:
        answer = processes.run([*_PIP, "index", "versions", name], timeout=60)
        offered = re.search(r"Available versions: (.*)", answer.output)
        versions.update(offered[1].strip().split(", ") if offered else ())
    return sorted(filter(is_release, versions), key=version_key)


def github_compare_url(old_commit: str, new_commit: str) -> str:
    return f"https://github.com/iree-org/iree/compare/{old_commit[:12]}...{new_commit[:12]}"
