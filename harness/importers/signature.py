"""Parses an MLIR module's public functions and their argument and result types."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import UsageError, suggestion
from harness.core.mlir_text import STRING, unquoted
from harness.core.mlir_types import Slot, parse_type
from harness.iree import parser
from harness.iree.toolchain import find_toolchain
from harness.system.files import relative_to_cwd


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[Slot, ...]
    results: tuple[Slot, ...]
    overwritten: tuple[int, ...] = ()  # the arguments that it can update in place


@dataclass(frozen=True)
class Module:
    functions: tuple[Signature, ...]  # the public ones
    has_executable: bool = False
    executable_backend: str | None = None  # the backend that its executable targets
    scopes: tuple[str, ...] = ()  # of the parameters that it reads
    name: str = "module"
    has_state: bool = False  # in mutable globals

    @property
    def is_lone_executable(self) -> bool:
        return self.has_executable and not self.functions

    def entry(self, name: str | None, path: Path) -> Signature:
        """Returns the named function, or by default the only one, or else `main`."""
        by_name, shown = {f.name: f for f in self.functions}, relative_to_cwd(path)
        if not by_name:
            raise UsageError(f"{shown} has no public function. Give a whole module.")
        wanted = name or (next(iter(by_name)) if len(by_name) == 1 else "main")
        if wanted not in by_name:
            lack = f"no public function '{name}'." if name else "several functions."
            raise UsageError(
                f"{shown} has {lack}{suggestion(name or '', by_name)} "
                f"Name one, with --function or a case's `entry`: {', '.join(list(by_name)[:20])}."
            )
        return by_name[wanted]


def read_module(path: Path, toolchain_name: str | None, scratch: Path) -> tuple[str, Module]:
    """Returns the file's text and its parsed interface."""
    toolchain = find_toolchain(toolchain_name)
    text = parser.program_text(path, toolchain, scratch)
    return text, parse_module(parser.generic_form(text, path, toolchain, scratch))


def parse_module(generic: str) -> Module:
    functions, has_executable = [], False
    for name, attributes in _outer_operations(generic):
        has_executable |= name in ("hal.executable", "hal.executable.source")
        symbol = re.search(rf"\bsym_name = ({STRING})", attributes)
        is_public = not re.search(r'\bsym_visibility = "(private|nested)"', attributes)
        types = attributes.partition("function_type = ")[2]
        if name in ("func.func", "util.func") and symbol and is_public and types:
            arguments, results = [*_split(_split(types, ",")[0], "->"), ""][:2]
            slots = _slots(arguments)
            written = _overwritten(symbol[1], slots, generic)
            functions.append(Signature(unquoted(symbol[1]), slots, _slots(results), written))
    named = re.findall(rf"\.parameter\.named<(?:({STRING})::)?", generic)
    scopes = tuple(dict.fromkeys(map(unquoted, named)))
    own = re.search(
        rf'^(?:"builtin\.module"|\}}\)).*?\bsym_name = ({STRING})', generic, re.MULTILINE
    )
    return Module(
        tuple(functions),
        has_executable,
        _executable_backend(generic),
        scopes,
        unquoted(own[1]) if own else Module.name,
        has_state=bool(re.search(r'"(util\.global\.store|ml_program\.global_store)', generic)),
    )


def _overwritten(symbol: str, slots: tuple[Slot, ...], generic: str) -> tuple[int, ...]:
    """Finds mutable arguments: torch's, and the buffers that its lowering aliases a value to."""
    found = {n for n, slot in enumerate(slots) if slot.is_mutable}
    if '"hal.tensor.alias"' in generic:
        names = f"sym_name = {symbol}", f'sym_name = {symbol[:-1]}$async"'
        for text in re.split(r'^(?=  ")', generic, flags=re.MULTILINE):
            block = re.search(r"^  \^bb0\((.*)", text, re.MULTILINE)
            if block and any(name in text for name in names):
                aliases = re.findall(r'"hal\.tensor\.alias"\(%[^,]*(.*?)\)', text)
                targets = set(re.findall(r"%\w+", " ".join(aliases)))
                arguments = zip(re.findall(r"(%\w+):", block[1]), slots, strict=False)
                found |= {n for n, (name, _) in enumerate(arguments) if name in targets}
    return tuple(sorted(found))


def _outer_operations(generic: str) -> list[tuple[str, str]]:
    """Returns each top-level op's name and its outer lines: releases put attributes on either."""
    lines = "\n".join(re.findall(r"^  [\"}].*", generic, re.MULTILINE))
    return re.findall(r'^  "([\w.]+)"(.*(?:\n  \}.*)*)', lines, re.MULTILINE)


def _executable_backend(generic: str) -> str | None:
    """Returns the backend of the module's executable targets, or None unless there is just one."""
    found = set()
    for target in generic.split('hal.executable.target<"')[1:]:
        name = target.partition('"')[0]
        chip = re.search(r'arch = "(gfx\w+|sm_\w+)"', target.partition("\n")[0])
        found.add(f"{name}:{chip[1]}" if chip and name in ("rocm", "cuda") else name)
    return found.pop() if len(found) == 1 else None


def _split(text: str, separator: str) -> list[str]:
    """Splits at separators outside brackets and strings, and stops at an unmatched closer."""
    parts, start, end, depth = [], 0, len(text), 0
    for token in re.finditer(rf"{STRING}|->|[][(){{}}<>,]", text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if depth < 0:
            end = token.start()
            break
        if depth == 0 and token[0] == separator:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:end].strip()]


def _slots(text: str) -> tuple[Slot, ...]:
    return tuple(parse_type(part) for part in _split(text.removeprefix("("), ",") if part)
