"""Runs iree-run-module. Execution is never cached."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.iree import diagnostics
from harness.iree.flags import with_absolute_path
from harness.iree.toolchain import Toolchain
from harness.system import host, processes
from harness.system.cache import Cache
from harness.system.processes import Finished
from harness.values.bundle import Bundle
from harness.values.errors import CellError, UsageError
from harness.values.expected import Array
from harness.values.status import Status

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
    # The tool misreads an @ in a path, so it sees only paths relative to the cache.
    def short(path: Path) -> str:
        return path.relative_to(cache.root).as_posix()

    # Fresh names, so that no earlier output can be read as this one.
    stem = uuid.uuid4().hex[:12]
    files = [cache.scratch / f"{stem}_{i}{t.suffix}" for i, t in enumerate(bundle.outputs)]
    command = [str(toolchain.runtime), f"--module={short(module)}", f"--function={bundle.entry}"]
    command += map(with_absolute_path, flags)
    for index, tensor in enumerate(bundle.inputs):
        command.append(f"--input={tensor.as_argument(short(bundle.input_path(index)))}")
    command += [f"--output=@{short(file)}" for file in files]

    outputs, failure = [], None
    try:
        finished = processes.run(command, timeout=timeout, env=env, cwd=cache.root)
        if counts := re.search(r"outputs specified but .* has (\d+) elements", finished.output):
            cause = f"wrong number of outputs: {counts[1]}, where PyTorch has {len(files)}"
            failure = CellError(Status.MISMATCH, cause)
        elif finished.returncode != 0 or finished.timed_out:
            failure = diagnostics.runtime_failure(finished, timeout)
        else:
            try:
                outputs = [t.load(file) for t, file in zip(bundle.outputs, files, strict=True)]
            except (OSError, ValueError, EOFError):
                cause = "the runtime exited with 0 but left an output missing or unreadable"
                failure = CellError(Status.RUN_ERROR, cause)
    finally:
        for file in files:
            file.unlink(missing_ok=True)
    settings = [f"{name}={value}" for name, value in env.items()]
    words = ["env", *settings, *command] if env else command
    shown = f"{host.quote(['cd', str(cache.root)])} && {host.quote(words)}"
    return Execution(outputs, shown, finished, failure)


def query(toolchain: Toolchain, *options: str, env: Mapping[str, str] | None = None) -> Finished:
    return processes.run([str(toolchain.runtime), *options], timeout=_QUERY_SECONDS, env=env)


def check_flag_values(flags: Sequence[str], toolchain: Toolchain) -> None:
    answer = query(toolchain, *flags, "--list_drivers")
    if "FLAGS ERROR" in answer.output:
        complaint = diagnostics.runtime_complaint(answer)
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
