"""Derives updated flags, the closest catalogue case and the next commands from pasted text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.core.cell import Case
from harness.frontend.catalogue import catalogue
from harness.iree.flags import chooses_target
from harness.iree.spellings import RETIRED, RETIRED_CHIPS, flag_name, respell, with_current_nesting
from harness.iree.toolchain import Toolchain
from harness.system import host
from harness.triage.commands import Command, commands_in
from harness.triage.problems import Kind, Operation, Problem, operation_of, problems_in

# Flags that affect the output format or the log, not the generated code.
_IRRELEVANT_FLAGS = re.compile(
    r"mlir-|compile-|verify$|output-format|iree-input-type|iree-vm-bytecode|.*-dump-|.*target-triple"
)
# Untrusted text must not make the compiler load or run anything.
_NAMES_A_FILE = re.compile(
    r"[^=]*(path|dir|file|filename|library|linker|plugin|ptxas|substitute|link-object|-with)\b|.*=.*([/\\]|\.mlir)"
)
_FAMILIES = {
    "conv": r"conv(?!er)",
    "attention": r"attention|attn|sdpa",
    "scatter": r"scatter|index_put|gather",
    "matmul": r"matmul|linear|\.b?mm\b",
    "norm": r"norm(?!al)|softmax",
}
_SUBJECTS = ("sdxl", "unet", "vae", "sd3", "decomposed", "decode", "prefill")
_PITFALLS = {
    r"--(?:input|expected_output)=['\"]?[\dx]++\w+=@\S+\.npy": (
        "A shape before a .npy file makes IREE read its header as data, with no error. "
        "Write --input=@x.npy, with no shape."
    ),
    r"--(?:module|input)=@?[^\s@=]+@": "An @ inside a path breaks iree-run-module. Rename it.",
    r"--verify=false": "--verify=false lets invalid IR through, which turns errors into crashes.",
    r"--compile-from=": "--compile-from skips earlier phases, so flags for those have no effect.",
    r"--iree-input-demote-f32-to-f16": "--iree-input-demote-f32-to-f16 makes every sum f16 too.",
}


@dataclass
class Flags:
    today: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Advice:
    problems: list[Problem]
    operation: Operation | None
    backend: str | None
    version: str | None
    flags: Flags
    case: Case | None
    warnings: list[str]
    commands: list[str]


def advise(text: str, toolchain: Toolchain) -> Advice:
    problems, commands = problems_in(text), commands_in(text)
    first = problems[0] if problems else None
    compiling = [command for command in commands if command.compiles]
    command = min(
        compiling, key=lambda c: abs(c.position - (first.position if first else 0)), default=None
    )
    operation = operation_of(first, text)
    backend = _backend(text, command)
    flags = _updated_flags(command, toolchain) if command else Flags()
    case = _nearest_case(text, operation)
    stated = re.search(r"IREE compiler version (\S+)|\b[Cc]ommit:? ([0-9a-f]{7,40})\b", text)
    version = stated and (stated[1] or stated[2])
    warnings = [message for pattern, message in _PITFALLS.items() if re.search(pattern, text)]
    steps = list(_next_steps(case, backend, flags.today, first)) if case else []
    return Advice(problems, operation, backend, version, flags, case, warnings, steps)


def _backend(text: str, command: Command | None) -> str | None:
    """Infers the backend from the command's flags, or else from the text.

    If the flags name a chip for every backend, the start of the text decides.
    """
    own = " ".join(command.flags) if command else ""
    for place in (own, text):
        named = re.findall(
            r"target-(?:backends|device)=['\"]?([a-z-]+)|target<\"([a-z-]+)\"", place
        )
        kinds = [a or b for a, b in named]
        chip = re.search(r"\bgfx\d{2,3}[\da-f]\b", place)
        if chip and (
            {"rocm", "hip"} & set(kinds) or not kinds or re.search("rocm", text[:600], re.I)
        ):
            return f"rocm:{RETIRED_CHIPS.get(chip[0], chip[0])}"
        for kind in kinds[-1:]:
            if kind == "cuda":
                return "cuda" + "".join(f":{name}" for name in re.findall(r"\bsm_\d+", place)[:1])
            names = {"vulkan-spirv": "vulkan", "vulkan": "vulkan", "rocm": "rocm", "hip": "rocm"}
            return names.get(kind, "llvm-cpu")
    return None


def _updated_flags(command: Command, toolchain: Toolchain) -> Flags:
    flags = Flags(notes=[f"cut short, so left out: {flag[:80]}" for flag in command.truncated])
    for flag in dict.fromkeys(command.flags):
        name = flag_name(flag)
        if chooses_target(name) or _IRRELEVANT_FLAGS.match(name):
            continue
        spelled = respell(with_current_nesting(flag), toolchain.compiler_flags)
        if _NAMES_A_FILE.match(flag.lstrip("-")):
            flags.notes.append(f"names a file, so left out: --{name}")
        elif spelled is None:
            last = f" (last in {RETIRED[name]})" if name in RETIRED else ""
            flags.notes.append(f"not in IREE {toolchain.version}{last}: --{name}")
        else:
            flags.today.append(spelled)
            if flag_name(spelled) != name:
                flags.notes.append(f"--{name} is now --{flag_name(spelled)}")
            elif spelled != flag:
                flags.notes.append(f"a pass in --{name} now runs on the whole module")
    return flags


def _nearest_case(text: str, operation: Operation | None) -> Case | None:
    """Returns the closest catalogue case by operation family, opening words and shared sizes."""
    opening = text[:1200].lower()
    own = operation.name.lower() if operation else ""
    weights = {
        family: 6 * bool(re.search(words, own)) + 3 * bool(re.search(words, opening))
        for family, words in _FAMILIES.items()
    }
    shapes = operation.shapes if operation else ()
    dimensions = (size for shape in shapes for size in re.findall(r"(\d{1,9})x", f"{shape}x"))
    sizes = {int(size) for size in dimensions if size != "1"}
    subjects = {word for word in _SUBJECTS if word in opening or f"{word}_" in text}

    def score(case: Case) -> float:
        family = max(weights.get(tag, 0) for tag in case.tags)
        numbers = {value for value in case.params.values() if type(value) is int}
        closeness = 2 * len(numbers & sizes) - 0.5 * len(numbers - sizes) * bool(sizes)
        words = sum(tag in subjects for tag in case.tags) + 0.9 * ("reported" in case.tags)
        return family + closeness + words if family else 0

    best = max((case for case in catalogue() if "smoke" not in case.tags), key=score)
    return best if score(best) > 0 else None


def _next_steps(
    case: Case, backend: str | None, flags: list[str], problem: Problem | None
) -> Iterator[str]:
    where = ["--backend", backend] if backend else []
    given = [f"--flag={flag}" for flag in flags]
    if problem and problem.kind is Kind.WRONG_NUMBERS:
        also = [] if backend in (None, "llvm-cpu") else ["--backend", "llvm-cpu"]
        variants = ["--variant", "f16,f32-accum,f32-upcast"]
        yield host.quote(["numerics", "run", case.name, *where, *also, *variants, *given])
    else:
        # The first search finds the cause, if it still fails; the second, the releases affected.
        cell = [case.name, *where, "--variant", "f16", *given]
        for kind in ("flags" if flags else "dispatches", "versions"):
            yield host.quote(["numerics", "bisect", kind, *cell])
