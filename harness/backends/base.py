"""The interface that every backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.core.errors import CellError, UsageError
from harness.iree import runtime
from harness.iree.toolchain import Toolchain


@dataclass(frozen=True)
class Device:
    uri: str
    name: str
    executed_on: str  # hardware, software or emulated
    architecture: str = ""
    driver: str | None = None
    max_buffer_bytes: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    def budget_env(self, gflop: float) -> Mapping[str, str]:
        """Returns environment variables that make the device enforce the work budget, if it can."""
        return {}

    def failure_in(self, output: str) -> CellError | None:
        """Returns a failure that the device printed in the runtime's output, on any exit status."""
        return None


@dataclass(frozen=True)
class Target:
    """A backend resolved on this machine: its compiler flags, and its device if there is one."""

    name: str
    family: str  # targets that share entries in a baseline
    flags: tuple[str, ...]
    device: Device | None
    why_no_device: str = ""


class Backend(ABC):
    name: str
    aliases: tuple[str, ...] = ()  # IREE's own names
    drivers: tuple[str, ...]  # the schemes of its device URIs
    remedy: str = ""  # how to get a device

    @abstractmethod
    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        """Returns the devices on this machine, the preferred one first."""

    @abstractmethod
    def target(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> Target:
        """Resolves the target. `named` is X in `backend:X`; `chosen` means --device was given."""

    def thread_limit(self, threads: int) -> tuple[list[str], dict[str, str]]:
        """Returns the runtime flags and environment that limit a device's CPU threads."""
        return [], {}

    def chosen_device(self, uri: str, toolchain: Toolchain) -> Device:
        devices = self.devices(toolchain)
        path = uri.partition("://")[2] or "0"
        for index, device in enumerate(devices):
            if path == str(index) or bare_uuid(path) == bare_uuid(device.uri):
                return device
        present = "; ".join(f"{device.uri} ({device.name})" for device in devices)
        raise UsageError(
            f"there is no device {uri}. " + (f"Present: {present}." if present else self.remedy)
        )


def bare_uuid(uri: str) -> str:
    """Normalises a device UUID, which releases print with or without `GPU-` and dashes."""
    return uri.rpartition("://")[2].lower().removeprefix("gpu-").replace("-", "")


def listed_devices(driver: str, toolchain: Toolchain) -> list[runtime.ListedDevice]:
    return runtime.parse_device_dump(runtime.query(toolchain, f"--dump_devices={driver}").output)
