"""Runs iree-run-module. Execution is never cached."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.bundle import Bundle
from harness.core.errors import CellError, UsageError
from harness.core.expected import Array
from harness.core.status import Status
from harness.iree import diagnostics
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


def execute(
    bundle: Bundle,
    module: Path,
    flags: Sequence[str],
    env: Mapping[str, str],
    toolchain: Toolchain,
    cache: Cache,
    timeout: float,
) -> Execution:
    # Unique names, so that a stale output file is never read as this run's.
    stem = uuid.uuid4().hex[:12]
    files = [cache.scratch / f"{stem}_{i}{t.suffix}" for i, t in enumerate(bundle.outputs)]
    own_flags = list(map(with_absolute_path, flags))
    settings = [] if toolchain.launcher else env_prefix(env)
    prefix = [*settings, *toolchain.runtime_command(env), *own_flags]
    shown = [host.quote(["cd", str(cache.root)])]
    outputs: list[Array] = []
    log, seconds, failure = "", 0.0, None
    try:
        # The tool misreads an @ in a path, so it sees only paths relative to the cache.
        for call in calls(bundle, module, files, lambda p: p.relative_to(cache.root).as_posix()):
            shown.append(host.quote([*prefix, *call]))
            step_log.note_command(f"{shown[0]} && {shown[-1]}")
            finished = toolchain.run([*own_flags, *call], timeout, env, cache.root)
            log, seconds = log + finished.output, seconds + finished.seconds
            if failure := _failure(finished, len(files) // bundle.steps.count, timeout):
                break
        else:
            try:
                outputs = [t.load(file) for t, file in zip(bundle.outputs, files, strict=True)]
            except (OSError, ValueError, EOFError):
                cause = "the runtime exited with 0 but left an output missing or unreadable"
                failure = CellError(Status.RUN_ERROR, cause)
    finally:
        for file in files:
            file.unlink(missing_ok=True)
    finished = replace(finished, output=log, seconds=seconds)
    return Execution(outputs, " && ".join(shown), finished, failure)


def calls(
    bundle: Bundle, module: Path, outputs: Sequence[Path], named: Callable[[Path], str]
) -> Iterator[list[str]]:
    """Yields the runtime's arguments for each step. `outputs` are the files of all steps."""
    each = len(outputs) // bundle.steps.count
    for step in range(bundle.steps.count):
        inputs = [bundle.input_path(index, step) for index in range(len(bundle.inputs))]
        for index, output in bundle.steps.fed_back if step else ():
            inputs[index] = outputs[(step - 1) * each + output]
        words = [f"--module={named(module)}", f"--function={bundle.entry}"]
        for scope, file in bundle.parameters:
            words.append(f"--parameters={scope and f'{scope}='}{named(bundle.directory / file)}")
        for tensor, path in zip(bundle.inputs, inputs, strict=True):
            words.append(f"--input={tensor.as_argument(named(path))}")
        yield [*words, *(f"--output=@{named(f)}" for f in outputs[step * each :][:each])]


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
