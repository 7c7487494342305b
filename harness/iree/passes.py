"""The phases of iree-compile up to `flow`, and the IR after each pass of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.iree.toolchain import Toolchain
from harness.system import host, processes

# Values of --compile-to, in order. At the last, the program is a list of dispatches.
PHASES = (
    "start",
    "input",
    "abi",
    "preprocessing",
    "global-optimization",
    "dispatch-creation",
    "flow",
)
# Each pass prints the whole module, with its constants.
MAX_TRACED_BYTES = 32 * 2**20
_PRINT_EACH = (
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-ir-module-scope",
    "--mlir-disable-threading",
)
# Releases write the pass's class and its name on the command line as `A: b` or as `A (b)`.
_HEADER = re.compile(rb"// -----// IR Dump After (.+?)(?:: | \()([a-z][\w-]*)")


@dataclass(frozen=True)
class Dump:
    """The module after a pass that changed it, as a stretch of a log."""

    phase: str
    name: str  # as iree-opt takes it
    class_name: str
    log: Path
    start: int
    end: int

    def text(self) -> str:
        with self.log.open("rb") as file:
            file.seek(self.start)
            printed = file.read(self.end - self.start).decode(errors="replace")
        return printed.partition("\n\n\n")[0] + "\n"  # warnings may follow


def dumps_of(
    phase: str, before: Path, flags: Sequence[str], toolchain: Toolchain, log: Path, timeout: float
) -> list[Dump]:
    """Runs one phase on the IR from the phase `before` it, and returns what each pass made."""
    earlier = PHASES[PHASES.index(phase) - 1]
    command = [str(toolchain.compiler), str(before), *flags, *_PRINT_EACH]
    command += [f"--compile-from={earlier}", f"--compile-to={phase}", "-o", f"{log}.mlir"]
    processes.run(command, timeout=timeout, env=host.shell_safe_tmpdir_env(), log=log)
    headers, position = [], 0
    with log.open("rb") as file:
        for line in file:
            if found := _HEADER.match(line):
                headers.append((found[2].decode(), found[1].decode(), position, len(line)))
            position += len(line)
    ends = [start for _, _, start, _ in headers[1:]] + [position]
    return [
        Dump(phase, name, class_name, log, start + length, end)
        for (name, class_name, start, length), end in zip(headers, ends, strict=False)
    ]
