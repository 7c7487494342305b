"""A toolchain that compiles nothing: it returns PyTorch's own results, with the faults it is given.

Tests of logic use it. They take no compiler's time, and do not depend on any fault of IREE's.
"""

import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.bundle import Bundle
from harness.iree.spellings import flag_name
from harness.iree.toolchain import Toolchain
from harness.system.processes import Finished

_VALUE = r"%[\w.]+"


@dataclass(frozen=True)
class Program:
    text: str
    flags: list[str]


@dataclass(frozen=True)
class Fault:
    """Spoils the result of each operation whose line of MLIR matches the pattern."""

    operation: str
    error: float = 0.3  # RMS, and passed on to whatever reads the result
    when: Callable[[Program], bool] = lambda _: True
    diagnostic: str | None = None  # if given, compiling fails with it instead
    seconds: float = 0.0  # compiling times out, at once, under any shorter limit


@dataclass(frozen=True)
class ScriptedToolchain(Toolchain):
    faults: tuple[Fault, ...] = ()
    lacks: tuple[str, ...] = ()  # flags that the real compiler has
    real: Toolchain | None = None

    @classmethod
    def like(cls, real, *faults, version=None, lacks=()):
        own = replace(real, version=version or real.version, fingerprint=uuid.uuid4().hex)
        return cls(**vars(own), faults=faults, lacks=tuple(map(flag_name, lacks)), real=real)

    @property
    def compiler_flags(self):
        return self.real.compiler_flags - set(self.lacks)

    def compile(self, arguments, timeout):
        source, *flags, _, module = arguments
        program = Program(Path(source).read_text(), flags)
        is_driver = program.text.startswith("module @numerics_driver")
        faults = [fault for fault in self.faults if not is_driver and fault.when(program)]
        functions, errors, leaving = {}, {}, {}
        for line in program.text.splitlines():
            if header := re.match(r"\s*func.func @(\w+)", line):
                errors = {name: error for name, error in errors.items() if name[0] == "@"}
                leaving = functions[header[1]] = {"results": []}
            values = re.findall(_VALUE + r"|@\w+" * ("util.global." in line), line)
            own = [fault for fault in faults if " = " in line and re.search(fault.operation, line)]
            if refusal := next((fault.diagnostic for fault in own if fault.diagnostic), None):
                return Finished(1, f"error: {refusal}", 0.0, False)
            if any(fault.seconds > timeout for fault in own):
                return Finished(-9, "", timeout, True)
            inherited = [errors.get(value, 0.0) for value in values]
            if line.lstrip().startswith("return"):
                leaving["results"] = inherited
            elif "torch.overwrite.tensor.contents" in line:
                leaving[values[1]] = inherited[0]
            elif "util.global.store" in line:
                errors[values[1]] = inherited[0]
            elif " = " in line and values:
                errors[values[0]] = max(inherited + [fault.error for fault in own])
        Path(module).write_text(json.dumps(functions))
        return Finished(0, "", 0.0, False)

    def run(self, arguments, timeout, env=None, cwd=None):
        def files(option):
            named = [word for word in arguments if word.startswith(option)]
            return [cwd / re.split("=@?", word)[-1] for word in named]

        if not files("--module="):  # a question about devices or flags
            return super().run(arguments, timeout, env, cwd)
        functions = json.loads(files("--module=")[0].read_text())
        bundle, errors = Bundle.open(files("--input=")[0].parent), {}
        if bundle.why_no_reference:
            return Finished(1, "a scripted toolchain knows only PyTorch's results", 0.0, False)
        for call in bundle.sequence:
            leaving = functions[call.function]
            errors |= zip(call.results, leaving["results"], strict=True)
            errors |= {
                new: leaving[f"%arg{call.arguments.index(n)}"] for n, new in call.overwritten
            }
        for index, file in enumerate(files("--output=")):
            right, error = bundle.expected(index).yardstick, errors[index]
            noise = error * np.random.default_rng(index).standard_normal(right.shape)
            bundle.outputs[index].save(
                file, (right + noise).astype(right.dtype) if error else right
            )
        return Finished(0, "", 0.0, False)


def has_flags(*wanted):
    return lambda program: all(any(part in flag for flag in program.flags) for part in wanted)


def is_wider_than(size, program):
    """Whether an attention's heads are."""
    heads = re.findall(r"scaled_dot_product_attention.*?,(\d+)\]", program.text)
    return any(int(head) > size for head in heads)
