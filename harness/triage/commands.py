"""Finds IREE's command lines in pasted text: POSIX, PowerShell or a Python list."""

import re
from dataclasses import dataclass

_TOOL = re.compile(r"\b(iree-compile|iree-run-module|iree-benchmark-module)(\.exe)?\b")
_CONTINUED = re.compile(r"[ \t][\\`^][ \t]*+\n")
_PYTHON_LIST = re.compile(
    r"""\[(?:\s*+[rf]?(?:'[^'\n]*'|"[^"\n]*")\s*+,?){1,500}+\s*+(?:\]|['"][^\n]*$)""", re.MULTILINE
)
_FLAG_START = re.compile(r"""(?:(?<=\s)|^)['"]?(--[A-Za-z]|-iree-)""")
# A comment, which an attribute of MLIR is not, or the shell's next command or redirection.
_END = re.compile(r"\s#(?![\w.]++<)|\s\|\s|\s&&\s|;\s|\s\d?>")
_CUT = re.compile(r"\.\.\.|…|<truncated>")
_PROGRAM = re.compile(r".*\.(mlir|mlirbc|onnx)", re.IGNORECASE)
# LLVM's tools take a value after a space too. These cannot be a file, or the sentence going on.
_SURE_VALUE = re.compile(r"O\d|\d+|gfx\w+|sm_\d+|rocm|hip|llvm-cpu|vulkan(-spirv)?|cuda|local|host")
_MAX_COMMANDS = 1000


@dataclass(frozen=True)
class Command:
    position: int  # of its start, in the text
    compiles: bool
    flags: tuple[str, ...]
    truncated: tuple[str, ...]  # truncated flags
    program: str | None = None  # the file that it compiles
    output: str | None = None

    def values(self, name: str) -> list[str]:
        return [flag.partition("=")[2] for flag in self.flags if flag.startswith(f"--{name}=")]


def commands_in(text: str) -> list[Command]:
    # Join continued lines with spaces of equal length, so that positions stay valid.
    joined = _CONTINUED.sub(lambda found: " " * len(found[0]), text)
    found: list[Command] = []

    def take_list(listed: re.Match[str]) -> str:
        items = re.findall(r"""'([^'\n]*)(')?|"([^"\n]*)(")?""", listed[0])
        words = [((a or c).replace("\\\\", "\\"), bool(b or d)) for a, b, c, d in items]
        if not any(word.startswith("--") for word, _ in words):
            return listed[0]
        found.append(_command(listed.start(), listed[0], words))
        return " " * len(listed[0])

    joined = _PYTHON_LIST.sub(take_list, joined)
    for line in re.finditer(r"^.++", joined, re.MULTILINE):
        tools = list(_TOOL.finditer(line[0]))
        for tool, end in zip(tools, [*(t.start() for t in tools[1:]), None], strict=False):
            rest = _END.split(line[0][tool.end() : end])[0]
            is_inline = line[0][: tool.start()].endswith("`")
            rest = rest.partition("`")[0] if is_inline else rest.lstrip("'\"")
            found.append(_command(line.start() + tool.start(), tool[1], _words_in(rest)))
        if len(found) > _MAX_COMMANDS:
            break
    whole = (c for c in found if c.flags or c.truncated or c.program)
    return sorted(whole, key=lambda command: command.position)


def _command(position: int, context: str, words: list[tuple[str, bool]]) -> Command:
    flags: list[str] = []
    truncated: list[str] = []
    programs, output = [], None
    for (previous, _), (word, closed) in zip([("", True), *words], words, strict=False):
        if word.startswith(("--", "-iree-")):
            is_whole = closed and word.count("(") == word.count(")") and not _CUT.search(word)
            (flags if is_whole else truncated).append(f"--{word.lstrip('-')}")
        elif previous == "-o" or word.startswith("-o="):
            output = word.removeprefix("-o=")
        elif (
            flags and "=" not in previous and flags[-1] == previous and _SURE_VALUE.fullmatch(word)
        ):
            flags[-1] += f"={word}"
        elif closed and _PROGRAM.fullmatch(word):
            programs.append(word)
    compiles = not re.search(r"iree-(run|benchmark)-module|--module=", context)
    program = programs[0] if programs and compiles else None
    return Command(position, compiles, tuple(flags), tuple(truncated), program, output)


def _words_in(line: str) -> list[tuple[str, bool]]:
    """Returns each word and whether its quotes close. Logs may leave spaces in values unquoted."""
    starts = [0, *(found.start() for found in _FLAG_START.finditer(line))]
    words = []
    for start, end in zip(starts, [*starts[1:], len(line)], strict=True):
        word, quote, depth = "", "", 0
        for character in re.sub(r"\\(?=\$)", "", line[start:end].rstrip()):
            if character == quote == '"' and word.endswith("\\"):  # as a stack dump escapes it
                word = word[:-1] + character
            elif character == quote or (not quote and character in "'\"" and not depth):
                quote = "" if quote else character
            elif character.isspace() and not quote and depth <= 0:
                words.append((word, True))
                word, depth = "", 0
            else:
                depth += (character in "({") - (character in ")}")
                word += character
        words.append((word, not quote))
    return [(word, closed) for word, closed in words if word]
