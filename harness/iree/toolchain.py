"""One IREE compiler with its own runtime: the installed one, a release, or a directory."""

import importlib.util
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree import builds, releases
from harness.system import host, processes
from harness.system.files import file_stamp
from harness.system.processes import Finished

# Where to find the binaries. bin/ comes last: in a `pip install --target` directory it holds
# wrappers that run the environment's version instead.
_COMPILER_PLACES = ("iree/compiler/_mlir_libs", "tools", ".", "bin")
_RUNTIME_PLACES = ("iree/_runtime_libs", "tools", ".", "bin")
_QUERY_SECONDS = 120


@dataclass(frozen=True)
class Toolchain:
    """The harness's interface to IREE: `compile`, `run` and the flags that each tool accepts."""

    compiler: Path
    runtime: Path
    version: str
    commit: str | None
    fingerprint: str  # changes when the compiler is rebuilt in place
    launcher: tuple[str, ...] = ()

    def compile(self, arguments: Sequence[str], timeout: float) -> Finished:
        command = [str(self.compiler), *arguments]
        return processes.run(command, timeout=timeout, env=host.shell_safe_tmpdir_env())

    def run(
        self,
        arguments: Sequence[str],
        timeout: float,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Finished:
        command = [*self.runtime_command(env), *arguments]
        return processes.run(command, timeout=timeout, env=env, cwd=cwd)

    def runtime_command(self, env: Mapping[str, str] | None = None) -> list[str]:
        """Returns the runtime command. A launcher may drop the environment, so it gets `env`."""
        told = env_prefix(env or {}) if self.launcher else []
        return [*self.launcher, *told, str(self.runtime)]

    @property
    def compiler_flags(self) -> frozenset[str]:
        return _listed_flags(self.compiler, "--help-list-hidden", self.fingerprint)

    @property
    def text_flags(self) -> frozenset[str]:
        """The compiler's flags whose value is free text, and so can be a path or a command."""
        listing = _listing(self.compiler, "--help-list-hidden", self.fingerprint)
        return frozenset(re.findall(r"--([\w.-]+)=<(?:string|\w*(?:file|path|dir)\w*)>", listing))

    @property
    def runtime_flags(self) -> frozenset[str]:
        return _listed_flags(self.runtime, "--help", file_stamp(self.runtime))


# Overrides for --iree names, such as the tests' scripted toolchains.
SUBSTITUTES: dict[str | None, Toolchain] = {}


def env_prefix(env: Mapping[str, str]) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in env.items())] if env else []


def find_toolchain(name: str | None) -> Toolchain:
    """Resolves the value of --iree. A release is fetched on first use."""
    if name in SUBSTITUTES:
        return SUBSTITUTES[name]
    if name is None:
        compiler, runtime = _installed()
    elif Path(name).expanduser().is_dir():
        compiler, runtime = _in_directory(Path(name).expanduser().resolve())
    elif releases.is_release(version := releases.pinned(name)):
        compiler, runtime = _in_directory(releases.fetch(version))
    else:
        raise UsageError(
            f"--iree {name} is neither a release, such as 3.10.0, 3.11.0rc20260210 or "
            f"{releases.LATEST_NIGHTLY}, nor a directory that exists."
        )
    return _describe(compiler, runtime, builds.of_compiler(compiler))


def _installed() -> tuple[Path, Path]:
    spec = importlib.util.find_spec("iree")
    roots = [Path(p).parent for p in (spec and spec.submodule_search_locations) or ()]
    compiler = _find_binary("iree-compile", [root / _COMPILER_PLACES[0] for root in roots])
    runtime = _find_binary("iree-run-module", [root / _RUNTIME_PLACES[0] for root in roots])
    if not compiler or not runtime:
        raise UsageError(
            "IREE is not installed. Run `pip install iree-base-compiler iree-base-runtime`, "
            "or name a toolchain with --iree."
        )
    return compiler, runtime


def _in_directory(root: Path) -> tuple[Path, Path]:
    def find(name: str, places: tuple[str, ...]) -> Path:
        if binary := _find_binary(name, [root / place for place in places]):
            return binary
        raise UsageError(
            f"{root} holds no {name}. --iree takes a CMake build tree with both tools built, "
            "or the directory of `pip install --target DIR iree-base-compiler iree-base-runtime`."
        )

    return find("iree-compile", _COMPILER_PLACES), find("iree-run-module", _RUNTIME_PLACES)


def _find_binary(name: str, directories: list[Path]) -> Path | None:
    for directory in directories:
        path = directory / (name + host.EXECUTABLE_SUFFIX)
        if path.is_file() and os.access(path, os.X_OK) and not _is_pip_wrapper(path):
            return path
    return None


def _is_pip_wrapper(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return start.startswith(b"#!") and b"from iree." in start


@cache
def _describe(compiler: Path, runtime: Path, fingerprint: str) -> Toolchain:
    answer = processes.run([str(compiler), "--version"], timeout=_QUERY_SECONDS)
    if answer.returncode != 0:
        reason = answer.output.strip().split("\n")[0] or f"exit status {answer.returncode}"
        raise UsageError(f"{compiler} does not start ({reason}). Rebuild or reinstall it.")
    stated = re.search(r"IREE compiler version (\d\S*)(?: @ (\w+))?", answer.output)
    commit = (stated and stated[2]) or _source_commit(compiler)
    if stated:
        version = _wheel_version(compiler) or stated[1]
    else:
        version = f"source@{commit[:10]}" if commit else "source"
    return Toolchain(compiler, runtime, version, commit, fingerprint)


def _wheel_version(compiler: Path) -> str | None:
    """Returns the wheel's version. A release's binary reports the rc it was promoted from."""
    for root in compiler.resolve().parents[3:4]:
        for metadata in root.glob("iree*_compiler-*.dist-info"):
            return metadata.stem.split("-")[1]
    return None


def _source_commit(compiler: Path) -> str | None:
    """Returns the git commit of a CMake build's sources, since such a build has no version."""
    cmake_cache = compiler.parent.parent / "CMakeCache.txt"
    if not cmake_cache.is_file():
        return None
    text = cmake_cache.read_text(errors="replace")
    source = re.search(r"^(?:IREE_SOURCE_DIR|CMAKE_HOME_DIRECTORY):\w+=(.+)$", text, re.MULTILINE)
    if not source:
        return None
    describe = ["describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    answer = processes.run(["git", "-C", source[1], *describe], timeout=_QUERY_SECONDS)
    return answer.output.strip() if answer.returncode == 0 else None


@cache
def _listing(tool: Path, option: str, _build: str) -> str:
    return processes.run([str(tool), option], timeout=_QUERY_SECONDS).output


@cache
def _listed_flags(tool: Path, option: str, build: str) -> frozenset[str]:
    listing = _listing(tool, option, build)
    return frozenset(re.findall(r"^(?:# | {1,4})?--?([A-Za-z][\w.-]*)", listing, re.MULTILINE))
