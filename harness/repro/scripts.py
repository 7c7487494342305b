"""Writes repro.sh and repro.ps1, which must tell the fault from a machine that cannot show it."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.backends import vulkan_probe
from harness.backends.base import Device
from harness.core.result import Result
from harness.core.status import Status
from harness.repro.checking import FAILED
from harness.system import host

REPRODUCED, CANNOT_TELL = 1, 125  # as `git bisect run` takes them
_PURPOSE = (
    f"# Exits with {REPRODUCED} if the fault is there, 0 if it is not, and {CANNOT_TELL} if it "
    "cannot tell.\n# It needs IREE's tools on the PATH."
)
_OTHER_FAILURE = "This is another failure than the one reported."
_ATTEMPT_SH = f"""attempt() {{{{
    "$@" >stdout.log 2>stderr.log
    status=$?
    cat stdout.log
    cat stderr.log >&2
    [ $status = 0 ] && return
    {{is_the_fault}} && exit {REPRODUCED}
    echo '{_OTHER_FAILURE}' >&2
    exit {CANNOT_TELL}
}}}}"""


@dataclass(frozen=True)
class Wanted:
    """The kind of device that a script looks for, since a UUID means nothing elsewhere."""

    driver: str
    model: str
    is_unlisted: bool  # older runtimes open lavapipe, but do not list it

    @classmethod
    def like(cls, device: Device, listing: str) -> "Wanted":
        # What follows the model is a driver's version, as in llvmpipe (LLVM 15.0.6, 256 bits).
        model = re.sub(r" \(.*\)$", "", device.name)
        return cls(device.uri.partition(":")[0], model, model not in listing)

    @property
    def needs_the_model(self) -> bool:
        """HIP and CUDA refuse code for another card. On Vulkan it may give wrong numbers."""
        return self.driver == "vulkan"

    @property
    def lack(self) -> str:
        return f"There is no {self.model} here. To use another, set DEVICE to its URI."


def sign_of(result: Result, log: str) -> str | None:
    """Returns words that the tools print when they fail in this way, on any machine."""
    if result.status is Status.MISMATCH:
        return FAILED
    if result.status in (Status.CRASH, Status.TIMEOUT):
        return None
    words = re.findall(r"[^\s:]+|[\s:]+", result.signature or "")
    runs = ("".join(words[a:b]).strip() for b in range(len(words) + 1) for a in range(b))
    return max((run for run in runs if run in log), key=len, default="")


def write_scripts(
    commands: list[list[str]], sign: str | None, wanted: Wanted | None, directory: Path
) -> None:
    """Without a `sign`, the fault is a crash or a hang."""
    if wanted and wanted.needs_the_model and wanted.is_unlisted:
        shutil.copyfile(vulkan_probe.__file__, directory / "vulkan_probe.py")
    # Compiling is only a preparation if there is something to execute.
    executes = commands[-1][0] != "iree-compile"
    steps = [(words, executes and words[0] == "iree-compile") for words in commands]
    posix = "\n".join(_posix(steps, sign, wanted))
    (directory / "repro.sh").write_text(posix + "\n", "utf-8", newline="\n")
    (directory / "repro.sh").chmod(0o755)
    (directory / "repro.ps1").write_text(
        "\n".join(_powershell(steps, sign, wanted)) + "\n", "utf-8"
    )


def _posix(
    steps: list[tuple[list[str], bool]], sign: str | None, wanted: Wanted | None
) -> list[str]:
    printed = f"grep -qF -e {shlex.quote(sign or '')} stdout.log stderr.log"
    lines = ["#!/bin/sh", _PURPOSE, f'cd "$(dirname "$0")" || exit {CANNOT_TELL}']
    lines.append(
        _ATTEMPT_SH.format(is_the_fault="[ $status -gt 128 ]" if sign is None else printed)
    )
    if wanted:
        finders = [
            f"iree-run-module --dump_devices={wanted.driver} | grep -F -B1 "
            f"{shlex.quote(f'#   {wanted.model}')} | sed -n 's/^# --device=//p' | head -n 1"
        ]
        if not wanted.needs_the_model:
            finders.append(f"echo {wanted.driver}")
        elif wanted.is_unlisted:
            finders.append(
                f"python3 vulkan_probe.py {host.VULKAN_LOADER} | tr '}}' '\\n' | grep -F "
                f"""{shlex.quote(wanted.model)} | sed 's|.*"uuid": "|vulkan://|; s|".*||; q'"""
            )
        lines += [f'[ -n "$DEVICE" ] || DEVICE=$({finder})' for finder in finders]
        lack = f"echo {shlex.quote(wanted.lack)} >&2; exit {CANNOT_TELL}"
        lines += [f'[ -n "$DEVICE" ] || {{ {lack}; }}'] * wanted.needs_the_model
    for words, is_preparation in steps:
        quoted = ('--device="$DEVICE"' if _is_device(w, wanted) else shlex.quote(w) for w in words)
        line = " ".join(quoted)
        lines.append(f"{line} || exit {CANNOT_TELL}" if is_preparation else f"attempt {line}")
    return lines


def _powershell(
    steps: list[tuple[list[str], bool]], sign: str | None, wanted: Wanted | None
) -> list[str]:
    def quoted(word: str) -> str:
        if _is_device(word, wanted):
            return '"--device=$device"'
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"

    lines = ["#Requires -Version 7.3", _PURPOSE, "Set-Location $PSScriptRoot"]
    lines += ["$ErrorActionPreference = 'Stop'", f"trap {{ Write-Host $_; exit {CANNOT_TELL} }}"]
    if wanted:
        lacking = f"throw {quoted(wanted.lack)}"
        lines += [
            f"$listed = iree-run-module --dump_devices={wanted.driver} | Select-String "
            f"-SimpleMatch {quoted(f'#   {wanted.model}')} -Context 1,0 | Select-Object -First 1",
            "$device = if ($env:DEVICE) { $env:DEVICE }",
            "elseif ($listed) { $listed.Context.PreContext[0] -replace '^# --device=' }",
            f"else {{ {lacking if wanted.needs_the_model else quoted(wanted.driver)} }}",
        ]
    crashed = "$LASTEXITCODE -lt 0 -or $LASTEXITCODE -gt 128"
    is_the_fault = crashed if sign is None else f'"$log".Contains({quoted(sign)})'
    for (tool, *words), is_preparation in steps:
        line = " ".join([tool.removesuffix("3"), *map(quoted, words)])
        lines.append(f"{line} 2>&1 | Tee-Object -Variable log")
        if not is_preparation:
            lines.append(f"if ($LASTEXITCODE -and ({is_the_fault})) {{ exit {REPRODUCED} }}")
        lines.append(f"if ($LASTEXITCODE) {{ throw '{_OTHER_FAILURE}' }}")
    return lines


def _is_device(word: str, wanted: Wanted | None) -> bool:
    return wanted is not None and word == f"--device={wanted.driver}"
