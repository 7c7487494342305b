"""Finds what a pasted command compiled for, as the options that ask the harness for the same."""

import platform
import re
from dataclasses import dataclass, field

from harness.iree.spellings import RETIRED_CHIPS
from harness.triage.commands import Command

_KINDS = {"hip": "rocm", "amdgpu": "rocm", "vulkan-spirv": "vulkan", "local": "llvm-cpu"}
_KINDS |= {name: name for name in ("rocm", "vulkan", "cuda", "llvm-cpu")}
_NAMED = re.compile(
    r"(?:target-(?:device-)?backends|target-device|--backend)[= ]['\"]?([a-z][a-z-]*+)"
    r'|target<"([a-z][a-z-]*+)"|--device=(hip|vulkan|cuda|local)\b'
)
_FLAG_OF_ONE = re.compile(r"--iree-(hip|rocm|vulkan|cuda|llvmcpu)-target")
_IN_WORDS = re.compile(r"\b(rocm|hip|vulkan|cuda|llvm-cpu)\b", re.IGNORECASE | re.ASCII)
_CHIP = r"\bgfx\d{2,3}[\da-f]\b"
_TARGETS = {
    "rocm": rf"(?:hip|rocm)-target(?:-chip)?=([a-z][\w-]*+)|({_CHIP})",
    "cuda": r"\b(sm_\d++)",
    "vulkan": r"vulkan-target(?:-triple)?=([a-z]\w*+)",
}
_SAME_MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass
class Target:
    backend: str | None = None
    flags: list[str] = field(default_factory=list)
    can_execute: bool = True
    is_supported: bool = True
    notes: list[str] = field(default_factory=list)


def target_of(text: str, prose: str, command: Command | None) -> Target:
    own = " ".join(command.flags) if command else ""
    told = _in_words(prose)
    if not (kind := _kind(own, prose) or _kind(text, prose) or (len(told) == 1 and told[0])):
        return Target()
    if kind not in _KINDS.values():
        note = f"the harness has no backend {kind[:40]}, so the target is left out"
        return Target(is_supported=False, notes=[note])
    if kind == "llvm-cpu":
        return _cpu(own)
    found = re.search(_TARGETS[kind], own) or re.search(_TARGETS[kind], text)
    if not found:
        return Target(kind)
    name = found[found.lastindex or 0]
    if name not in RETIRED_CHIPS:
        return Target(f"{kind}:{name}")
    note = f"IREE has dropped {name}, so the target is {RETIRED_CHIPS[name]}, which took its place"
    return Target(f"{kind}:{RETIRED_CHIPS[name]}", notes=[note])


def _kind(place: str, prose: str) -> str | None:
    kinds = [_KINDS.get(name, name) for name in map("".join, _NAMED.findall(place))]
    flagged = [_KINDS.get(name, "llvm-cpu") for name in _FLAG_OF_ONE.findall(place)]
    chip = ["rocm"] if re.search(_CHIP, place) else []
    # A script may name a chip for each backend, and be run for each. Then the opening words decide.
    if len(set(flagged)) > 1 and (told := _in_words(prose[:600])) and told[0] in flagged:
        return told[0]
    # `local` is a device, and another flag may choose its backend.
    named = [kind for kind in kinds if kind != "llvm-cpu"] or kinds
    return next(iter(named or flagged or chip), None)


def _in_words(prose: str) -> list[str]:
    return list(dict.fromkeys(_KINDS[word.lower()] for word in _IN_WORDS.findall(prose)))


def _cpu(flags: str) -> Target:
    triple = re.search(r"--iree-llvmcpu-target-triple=(\w++)[\w.-]*+", flags)
    there, here = (name.lower() for name in (triple[1] if triple else "", platform.machine()))
    if not triple:
        return Target("llvm-cpu")
    if _SAME_MACHINE.get(there, there) == _SAME_MACHINE.get(here, here):
        return Target("llvm-cpu", notes=[f"this machine's own takes the place of {triple[0]}"])
    cpu = [] if "--iree-llvmcpu-target-cpu=" in flags else ["--iree-llvmcpu-target-cpu=generic"]
    note = f"this machine is not {there}, so execution is dropped: the next step only compiles"
    return Target("llvm-cpu", [triple[0], *cpu], can_execute=False, notes=[note])
