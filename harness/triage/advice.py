"""Puts together what pasted text shows, and the commands to run next."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.result import KnownFault
from harness.iree.toolchain import Toolchain
from harness.system import host
from harness.triage.cases import Nearest, nearest_case
from harness.triage.commands import Command, commands_in
from harness.triage.files import named_in
from harness.triage.flags import Flags, updated_flags
from harness.triage.operands import Unwritable
from harness.triage.operations import Shown, operation_of, shown
from harness.triage.problems import Kind, Problem, problems_in
from harness.triage.program import program_of
from harness.triage.recognition import Setting, recognised
from harness.triage.target import target_of
from harness.triage.text import cleaned, prose_of

_PITFALLS = {
    r"--(?:input|expected_output)=['\"]?[\dx]++\w*+=@\S+\.npy": (
        "A shape before a .npy file makes IREE read its header as data, with no error. "
        "Write --input=@x.npy, with no shape."
    ),
    r"--(?:module|input)=@?[^\s@=]++@": "An @ inside a path breaks iree-run-module. Rename it.",
    r"--verify=false": "--verify=false lets invalid IR through, which turns errors into crashes.",
    r"--compile-from=": "--compile-from skips earlier phases, so flags for those have no effect.",
    r"--iree-input-demote-f32-to-f16": "--iree-input-demote-f32-to-f16 makes every sum f16 too.",
}
_VERSION = re.compile(r"IREE compiler version (\S{1,40})|\b[Cc]ommit:? ([0-9a-f]{7,40})\b")
_WIDER = {"f16": "f16,f32-accum,f32-upcast", "bf16": "bf16,f32"}
# Writes an operation's MLIR, given its name and text, and returns the file. Raises Unwritable.
Save = Callable[[str, str], str]


@dataclass
class Advice:
    problems: list[Problem]
    operation: Shown | None
    backend: str | None
    version: str | None
    flags: Flags
    warnings: list[str]
    has_command: bool
    known_faults: tuple[KnownFault, ...] = ()
    file: str | None = None  # the program that the text names
    operation_file: str | None = None  # the operation, written as a program
    case: str | None = None
    notes: list[str] = field(default_factory=list)  # how the next steps differ from the text's
    commands: list[str] = field(default_factory=list)


def advise(
    pasted: str, toolchain: Toolchain, save: Save | None = None, iree: str | None = None
) -> Advice:
    """`iree` is the value of --iree that chose the toolchain, for which the flags are spelled."""
    text = cleaned(pasted)
    problems, commands, prose = problems_in(text), commands_in(text), prose_of(text)
    first = problems[0] if problems else None
    command = _command_of(first, commands)
    target, operation = target_of(text, prose, command), operation_of(first, text)
    flags = updated_flags(command, toolchain) if command else Flags()
    flags.today += target.flags
    flags.notes += target.notes
    stated = _VERSION.search(text)
    advice = Advice(
        problems,
        shown(operation, text),
        target.backend,
        stated and (stated[1] or stated[2]),
        flags,
        [message for pattern, message in _PITFALLS.items() if re.search(pattern, text)],
        has_command=bool(commands),
    )
    options = ["--backend", target.backend] if target.backend else []
    options += [f"--flag={flag}" for flag in flags.today]
    options += ["--compile-only"] * (not target.can_execute)

    steps, here = [], None
    if named := named_in(text, first, command, commands):
        advice.file = named.program
        steps.append(["run", named.program, *options, *named.options])
        advice.notes += named.notes
        if named.missing:
            advice.notes.append(f"not on this machine, so ask for: {', '.join(named.missing)}")
        here = None if named.program in named.missing else Path(named.program)
    if operation and save:
        try:
            program = program_of(operation, text)
            advice.operation_file = save(operation.name, program.mlir)
        except Unwritable as reason:
            advice.notes.append(f"{operation.name} is not written as a program: {reason}")
        else:
            steps.append(["run", advice.operation_file, *options])
            alone = f"{advice.operation_file} is {operation.name} alone, on generated inputs"
            assumed = ", ".join(program.assumptions)
            advice.notes.append(alone + f". It is assumed that {assumed}" * bool(assumed))
    if nearest := nearest_case(text, prose, advice.operation):
        advice.case = nearest.case.name
        advice.notes.append(nearest.note)
        steps += _with_a_case(nearest, options, advice)
    if target.is_supported:
        setting = Setting(target.backend, advice.version, flags.today, here)
        advice.known_faults = recognised(text, problems, setting)
    steps += [["run", fault.name] for fault in advice.known_faults]
    for words in steps:
        own = ["--iree", iree] if iree and words[1] != "versions" else []
        advice.commands.append(host.quote(["numerics", *words, *own]))
    return advice


def _command_of(problem: Problem | None, commands: list[Command]) -> Command | None:
    """Returns the compilation nearest to the failure. One with flags says more than a bare one."""
    position = problem.position if problem else 0
    compiling = (command for command in commands if command.compiles)
    return min(compiling, key=lambda c: (not c.flags, abs(c.position - position)), default=None)


def _with_a_case(nearest: Nearest, options: list[str], advice: Advice) -> Iterator[list[str]]:
    name, variant = nearest.case.name, nearest.variant or "f16"
    kind = advice.problems[0].kind if advice.problems else None
    if kind is Kind.WRONG_NUMBERS:
        also = [] if advice.backend in (None, "llvm-cpu") else ["--backend", "llvm-cpu"]
        yield ["run", name, *options, *also, "--variant", _WIDER.get(variant, variant)]
        return
    # The first search finds the cause, if it still fails; the second, the releases affected.
    for search in ("flags" if advice.flags.today else "dispatches", "versions"):
        yield ["bisect", search, name, *options, "--variant", variant]
