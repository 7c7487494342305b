"""IREE's releases and nightly builds, fetched with pip into the cache."""

import base64
import bisect
import csv
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree import index
from harness.system.cache import cache_directory, locked
from harness.system.files import file_hash

LATEST_NIGHTLY = "latest-nightly"
# Compilers that were released without a runtime of the same number.
_RUNTIME_OF = {"3.7.1": "3.7.0"}
_FETCH_SECONDS = 1800
_TOOL_FILES = re.compile(r"iree/(compiler/_mlir_libs|_runtime_libs)/")


def is_release(name: str) -> bool:
    return re.fullmatch(r"v?\d+\.\d+(\.\d+)?(rc\d+)?", name) is not None


def is_nightly(version: str) -> bool:
    """Whether this is a release candidate, such as 3.11.0rc20260210. IREE builds one each night."""
    return is_release(version) and "rc" in version


def full_version(name: str) -> str:
    """Expands a short version: 3.10 becomes 3.10.0."""
    version = name.removeprefix("v")
    return version if _is_dated(version) else re.sub(r"^(\d+\.\d+)(?=rc|$)", r"\1.0", version)


def pinned(name: str) -> str:
    """Replaces `latest-nightly` with the version that it stands for throughout this process."""
    is_latest = name == LATEST_NIGHTLY and not Path(name).is_dir()
    return _latest_nightly(index.named()) if is_latest else name


@cache
def _latest_nightly(_index: str | None) -> str:
    if not (nightlies := list(filter(is_nightly, _offered(nightly=True)))):
        raise UsageError(index.why_no_nightlies())
    return max(nightlies, key=version_key)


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
    nightly = is_nightly(version)
    answer = index.pip("install", *options, *wheels, nightly=nightly, timeout=_FETCH_SECONDS)
    if answer.returncode == 0:
        shutil.rmtree(directory, ignore_errors=True)  # a damaged one
        partial.rename(directory)
        return
    shutil.rmtree(partial, ignore_errors=True)
    if listed := re.search(r"from versions: ([^)]*)\)", answer.output):
        offered = [v for v in listed[1].split(", ") if is_release(v) and is_nightly(v) == nightly]
        if nightly:
            raise UsageError(_no_such_nightly(version, offered))
        if offered:
            known = ", ".join(offered)
            raise UsageError(f"there is no IREE release {version}. The releases: {known}.")
    reason = answer.output.strip().split("\n")[-1]
    raise UsageError(
        f"cannot fetch IREE {version} ({reason}). Check the network, or run `pip install "
        f"--no-deps --target DIR {' '.join(wheels)}` elsewhere and pass --iree DIR."
    )


def _no_such_nightly(version: str, offered: list[str]) -> str:
    if not offered:
        return f"cannot fetch IREE {version}: {index.why_no_nightlies()}"
    place = bisect.bisect(offered, version_key(version), key=version_key)
    nearest = ", ".join(offered[max(place - 2, 0) : place + 2])
    return f"there is no nightly build {version} with both tools. The nearest: {nearest}."


def version_key(version: str) -> tuple[float, ...]:
    """Returns a sort key: dated releases first, an rc before its release, source builds last."""
    match = re.fullmatch(r"v?(\d+)\.(\d+)(?:\.(\d+))?(?:rc(\d+))?", version)
    if not match:
        return (float("inf"),)
    major, minor, patch, candidate = match.groups()
    return not _is_dated(major), int(major), int(minor), int(patch or 0), float(candidate or "inf")


def released(*, with_dated: bool, with_nightlies: bool) -> list[str]:
    """Returns the versions that pip offers or that are already fetched, oldest first."""
    versions = _offered(nightly=with_nightlies)
    if with_nightlies and not any(map(is_nightly, versions)):
        print(f"numerics: {index.why_no_nightlies()}", file=sys.stderr)
    if with_dated:
        versions |= index.versions_of("iree-compiler", nightly=False)
    versions |= {path.name for path in (cache_directory() / "toolchains").glob("*")}
    return sorted(filter(is_release, versions), key=version_key)


def _offered(*, nightly: bool) -> set[str]:
    compilers = index.versions_of("iree-base-compiler", nightly=nightly)
    # On some nights only one of the two tools was built.
    runtimes = index.versions_of("iree-base-runtime", nightly=True) if nightly else set()
    return {version for version in compilers if version in runtimes or not is_nightly(version)}


def github_compare_url(old_commit: str, new_commit: str) -> str:
    return f"https://github.com/iree-org/iree/compare/{old_commit[:12]}...{new_commit[:12]}"
