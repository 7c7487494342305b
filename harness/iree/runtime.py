"""Runs iree-run-module. Execution is never cached."""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.bundle import Bundle
from harness.core.errors import CellError, UsageError
from harness.core.expected import Array
from harness.core.hazard import Hazard
from harness.core.status import Status
from harness.iree import diagnostics, driver
from harness.iree.flags import with_absolute_path
from harness.iree.toolchain import Toolchain, env_prefix
from harness.system import host, step_log
from harness.system.cache import Cache
from harness.system.processes import Finished

_QUERY_SECONDS = 60


@dataclass(frozen=True)
class Execution:
    outputs: list[Array]
    command: str
    finished: Finished
    failure: CellError | None
    hazards: tuple[Hazard, ...] = ()
    doubt: str | None = None  # why a hazard could be neither shown nor ruled out


def execute(
    bundle: Bundle,
    modules: Sequence[Path],
    flags: Sequence[str],
    env: Mapping[str, str],
    toolchain: Toolchain,
    cache: Cache,
    timeout: float,
) -> Execution:
    """`modules` are the program, and its driver if it needs one. `timeout` is for each call."""
    # Unique names, so that a stale output file is never read as this run's.
    stem = uuid.uuid4().hex[:12]
    files = [cache.scratch / f"{stem}_{i}{t.suffix}" for i, t in enumerate(bundle.outputs)]
    # The tool misreads an @ in a path, so it sees only paths relative to the cache.
    call = arguments(bundle, modules, files, lambda path: path.relative_to(cache.root).as_posix())
    words = [*map(with_absolute_path, flags), *call]
    settings = [] if toolchain.launcher else env_prefix(env)
    lines = ["cd", str(cache.root)], [*settings, *toolchain.runtime_command(env), *words]
    command = " && ".join(map(host.quote, lines))
    step_log.note_command(command)
    outputs: list[Array] = []
    timeout *= sum(not call.reads_state for call in bundle.sequence)
    try:
        finished = toolchain.run(words, timeout, env, cache.root)
        if not (failure := _failure(finished, len(files), timeout)):
            try:
                outputs = [t.load(file) for t, file in zip(bundle.outputs, files, strict=True)]
            except (OSError, ValueError, EOFError):
                cause = "the runtime exited with 0 but left an output missing or unreadable"
                failure = CellError(Status.RUN_ERROR, cause)
    finally:
        for file in files:
            file.unlink(missing_ok=True)
    return Execution(outputs, command, finished, failure)


def arguments(
    bundle: Bundle, modules: Sequence[Path], outputs: Sequence[Path], named: Callable[[Path], str]
) -> list[str]:
    """Returns the runtime's arguments, which make all of the bundle's calls."""
    words = [f"--module={named(module)}" for module in modules]
    words.append(f"--function={entry_of(bundle)}")
    for scope, file in bundle.parameters:
        words.append(f"--parameters={scope and f'{scope}='}{named(bundle.directory / file)}")
    for index, tensor in enumerate(bundle.inputs):
        if tensor.scalar:
            number = bundle.input(index).item()
            words.append(f"--input={int(number) if isinstance(number, bool) else number}")
        else:
            words.append(f"--input={tensor.as_argument(named(bundle.input_path(index)))}")
    return [*words, *(f"--output=@{named(file)}" for file in outputs)]


def entry_of(bundle: Bundle) -> str:
    return driver.ENTRY if driver.is_needed(bundle) else bundle.entry


def _failure(finished: Finished, outputs: int, timeout: float) -> CellError | None:
    if counts := re.search(r"outputs specified but .* has (\d+) elements", finished.output):
        cause = f"wrong number of outputs: {counts[1]}, where PyTorch has {outputs}"
        return CellError(Status.MISMATCH, cause)
    if finished.returncode != 0 or finished.timed_out:
        return diagnostics.runtime_failure(finished, timeout)
    return None


def query(toolchain: Toolchain, *options: str, env: Mapping[str, str] | None = None) -> Finished:
    return toolchain.run(options, _QUERY_SECONDS, env)


def check_flag_values(flags: Sequence[str], toolchain: Toolchain) -> None:
    answer = query(toolchain, *flags, "--list_drivers")
    if "FLAGS ERROR" in answer.output:
        complaint = diagnostics.runtime_error_message(answer)
        raise UsageError(f"IREE's runtime refuses {' '.join(flags)}: {complaint}. Check the value.")


@dataclass(frozen=True)
class ListedDevice:
    uri: str
    name: str
    properties: Mapping[str, str]


def parse_device_dump(dump: str) -> list[ListedDevice]:
    """Reads the output of --dump_devices."""
    devices = []
    for block in re.split(r"^# --device=", dump, flags=re.MULTILINE)[1:]:
        uri, _, rest = block.partition("\n")
        name = rest.partition("\n")[0].removeprefix("#").strip()
        properties = dict(re.findall(r"^- ([\w-]+): (.*\S)", rest, re.MULTILINE))
        devices.append(ListedDevice(uri.strip(), name, properties))
    return devices
