"""Brings a pasted command's flags up to date, and leaves out those that are unsafe to repeat."""

import re
from dataclasses import dataclass, field

from harness.iree.flags import chooses_target
from harness.iree.spellings import RETIRED, flag_name, respell, with_current_nesting
from harness.iree.toolchain import Toolchain
from harness.triage.commands import Command

# Flags that affect the output format or the log, not the generated code.
_IRRELEVANT = re.compile(
    r"mlir-(print|disable-thr|elide|timing)|verify$|output-format|iree-input-type"
    r"|iree-vm-bytecode-module|iree-llvmcpu-target-triple"
)
# A log is untrusted, so it must not make the compiler write, load or run anything. Of the flags
# that take free text, only these pass.
_HARMLESS_TEXT = re.compile(r"iree-\w+-(target-(cpu|(cpu-)?features|abi)|enable-ukernels)")
_PIPELINE = "iree-preprocessing-pass-pipeline"
_HARMLESS_OPTION = re.compile(r"[a-z-]+=(\d+|true|false)|(pad-target-type|filter-layout)=\w+")
_TOUCHES_FILES = re.compile(
    r"\b(dump|path|paths|dir|file|filename|library|linker|plugins?|ptxas|substitute|snapshot|patch"
    r"|reproducer|parameters?|preload|interpreter|pdl|preprocess|serialize|command|flagfile)\b"
)


@dataclass
class Flags:
    today: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def updated_flags(command: Command, toolchain: Toolchain) -> Flags:
    flags = Flags(notes=[f"cut short, so left out: {flag[:80]}" for flag in command.truncated])
    text_flags = toolchain.text_flags
    for flag in dict.fromkeys(command.flags):
        name = flag_name(flag)
        if chooses_target(name) or _IRRELEVANT.match(name):
            continue
        spelled = respell(with_current_nesting(flag), toolchain.compiler_flags)
        if _may_touch_files(spelled or flag, text_flags):
            flags.notes.append(f"may name a file or a program, so left out: --{name}")
        elif spelled is None:
            last = f" (last in {RETIRED[name]})" if name in RETIRED else ""
            flags.notes.append(f"not in IREE {toolchain.version}{last}: --{name}")
        elif not name.startswith("iree-"):
            flags.notes.append(f"not an option of IREE's own passes, so left out: --{name}")
        else:
            flags.today.append(spelled)
            if flag_name(spelled) != name:
                flags.notes.append(f"--{name} is now --{flag_name(spelled)}")
            elif spelled != flag:
                flags.notes.append(f"a pass in --{name} now runs on the whole module")
    return flags


def _may_touch_files(flag: str, text_flags: frozenset[str]) -> bool:
    name, value = flag_name(flag), flag.partition("=")[2]
    if _TOUCHES_FILES.search(name) or re.search(r"[/\\]", value) or not flag.isprintable():
        return True
    if name == _PIPELINE:
        options = " ".join(re.findall(r"\{([^{}]*+)", value)).split()
        is_plain = re.fullmatch(r"[\w (){}=,.-]*", value) and not _TOUCHES_FILES.search(value)
        return not (is_plain and all(map(_HARMLESS_OPTION.fullmatch, options)))
    is_harmless = _HARMLESS_TEXT.fullmatch(name) and re.fullmatch(r"[\w+,.-]*", value)
    return name in text_flags and not is_harmless
