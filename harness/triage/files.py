"""Finds the program that pasted text names, and the function and tensors that it was run with."""

import os
import re
from dataclasses import dataclass, field

from harness.iree.spellings import flag_name
from harness.triage.commands import Command
from harness.triage.problems import Problem

# Only data. `numerics run` would execute a .py, and it reads what follows :: as a name in a file.
_PROGRAM = r"\.(mlir|mlirbc|onnx)"
_TENSOR, _ARCHIVE = r"\.(npy|bin|raw|dat)", r"\.(irpa|safetensors|gguf)"
_PLACE = re.compile(rf"\s*(.{{1,300}}?{_PROGRAM}):\d+(:\d+)?: error", re.IGNORECASE)
_TYPE = r"(?:\d++x)*+[a-z]++\d\w*+"
_VALUES = re.compile(rf"{_TYPE}(=(?i:[\d ,.e+\[\]-]|nan|inf)*+)?|[-+]?\d[\d.e+-]*+")
_SET_BY_THE_HARNESS = ("module", "device", "output")


@dataclass
class Named:
    program: str
    options: list[str] = field(default_factory=list)  # of `numerics run`
    missing: list[str] = field(default_factory=list)  # the files that are not on this machine
    notes: list[str] = field(default_factory=list)

    def file(self, written: str, suffixes: str) -> str | None:
        path = _safe_path(written, suffixes)
        # os.path answers False, where pathlib raises, for text that is too long to be a path.
        self.missing += [path] if path and not os.path.isfile(path) else []  # noqa: PTH113
        return path


def named_in(
    text: str, problem: Problem | None, compiling: Command | None, commands: list[Command]
) -> Named | None:
    place = _PLACE.match(text, problem.position) if problem and not problem.in_words else None
    named = Named("")
    written = (compiling and compiling.program) or (place and place[1]) or ""
    if not (program := named.file(written, _PROGRAM)):
        return None
    named.program = program
    if running := _running(compiling, commands):
        _add_options(named, running)
    return named


def _safe_path(written: str, suffixes: str) -> str | None:
    path = written if os.sep == "\\" else written.replace("\\", "/")
    if "::" in path or not path.isprintable() or not re.search(rf"{suffixes}$", path, re.I):
        return None
    if re.match(r"[/\\]{2}", path):  # a network share, which even a look at it would contact
        path = re.split(r"[/\\]", path)[-1]
    return f"./{path}" if path.startswith(("-", "@", "*")) else path


def _running(compiling: Command | None, commands: list[Command]) -> Command | None:
    """Returns the command that runs what was compiled, unless it clearly runs another module."""

    def base(path: str) -> str:
        return re.split(r"[/\\]", path)[-1]

    runs = [command for command in commands if not command.compiles]
    if compiling and compiling.output:
        output = base(compiling.output)
        runs = [c for c in runs if output in map(base, c.values("module") or [output])]
    later = [run for run in runs if not compiling or run.position > compiling.position]
    return next(iter(later or runs), None)


def _add_options(named: Named, running: Command) -> None:
    for name in running.values("function")[:1]:
        named.options += [f"--function={name}"] if re.fullmatch(r"[\w.$]+", name) else []
    for theirs, ours in (("input", "input"), ("expected_output", "expected")):
        tensors = [_tensor(named, value) for value in running.values(theirs)]
        is_cut = any(flag_name(flag) == theirs for flag in running.truncated)
        if all(tensors) and not is_cut:  # they go by position, so it is all or none
            named.options += [f"--{ours}={tensor}" for tensor in tensors]
        else:
            named.notes.append(
                f"one is cut short or no plain tensor, so left out: every --{theirs}"
            )
    for value in running.values("parameters"):
        scope, equals, file = value.rpartition("=")
        if re.fullmatch(r"[\w.-]*", scope) and (path := named.file(file, _ARCHIVE)):
            named.options.append(f"--parameters={scope}{equals}{path}")
        else:
            named.notes.append("no parameter archive, so left out: --parameters")
    carried = ("function", "input", "expected_output", "parameters", *_SET_BY_THE_HARNESS)
    if others := [name for name in map(flag_name, running.flags) if name not in carried]:
        listed = ", ".join(f"--{name}" for name in dict.fromkeys(others))
        named.notes.append(f"flags of the runtime, so left out: {listed}")


def _tensor(named: Named, value: str) -> str | None:
    if not (in_file := re.fullmatch(rf"({_TYPE}=)?@(.+)", value)):
        return value if _VALUES.fullmatch(value) else None
    path = named.file(in_file[2], _TENSOR)
    # With a shape before it, IREE reads a .npy file's header as data.
    stated = "" if in_file[2].lower().endswith(".npy") else in_file[1] or ""
    return path and f"{stated}@{path}"
