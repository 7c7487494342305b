"""The interface that every backend implements."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.core.cell import SOFTWARE_BUDGET, Settings
from harness.core.errors import CellError, UsageError
from harness.iree import diagnostics, runtime
from harness.iree.toolchain import Toolchain

DEFAULT_TARGET = "default"  # whatever the compiler takes when it is given no target
# How listing fails where the runtime lacks the driver, the machine its library, or that a card.
_NO_CARD = re.compile(
    r"no driver '.*' registered|library '.*' not available|hipErrorNoDevice"
    r"|CUDA_ERROR_(NO_DEVICE|STUB_LIBRARY)"
)
# Executes a cell again, with these variables added to its environment.
Execute = Callable[[Mapping[str, str]], runtime.Execution]


class DriverFailure(UsageError):
    """A GPU's driver is installed and does not work, so its cards are unknown."""


@dataclass(frozen=True)
class Device:
    uri: str
    name: str
    executed_on: str  # hardware, software or emulated
    architecture: str = ""
    driver: str | None = None
    max_buffer_bytes: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    uuid: str | None = None  # where the URI does not hold it
    position: int = 0  # in the runtime's own list, where that is in another order
    default_budget: float = SOFTWARE_BUDGET

    def budget(self, settings: Settings) -> float:
        """Returns the GFLOP of the largest program that the device is given."""
        if self.executed_on == "hardware":
            return math.inf
        return self.default_budget if settings.budget is None else settings.budget

    def limits(self, settings: Settings) -> tuple[Mapping[str, str], float]:
        """Returns variables that make the device limit its work, if it can, and the time limit."""
        return {}, settings.timeout

    def examined(self, executed: runtime.Execution, execute: Execute) -> runtime.Execution:
        """Returns the execution with its hazards, if the device can see them."""
        return executed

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
    is_machine_at_fault: bool = False  # for the lack of a device


class Backend(ABC):
    name: str
    aliases: tuple[str, ...] = ()  # IREE's own names
    drivers: tuple[str, ...]  # the schemes of its device URIs
    remedy: str = ""  # how to get a device
    driver_remedy = "Repair the driver"  # what to do about a DriverFailure
    has_default_target = False  # whether it takes DEFAULT_TARGET

    @abstractmethod
    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        """Returns the devices on this machine, the preferred one first."""

    @abstractmethod
    def targets(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> list[Target]:
        """Returns the possible targets, the best first. Not every release knows each.

        `named` is X in `backend:X`; `chosen` means that --device was given.
        """

    def combined(self, flags: Sequence[str]) -> tuple[str, ...]:
        """Returns the compiler's flags, given a target's followed by the user's."""
        return tuple(flags)

    def thread_limit(self, threads: int) -> tuple[list[str], dict[str, str]]:
        """Returns the runtime flags and environment that limit a device's CPU threads."""
        return [], {}

    def chosen_device(self, uri: str, toolchain: Toolchain) -> Device:
        devices, path = self.devices(toolchain), device_path(uri)
        listed = sorted(devices, key=lambda device: device.position)
        found = [device for index, device in enumerate(listed) if path == str(index)]
        found = found or [device for device in listed if bare_uuid(uri) == uuid_of(device)]
        found = found if path else list(devices[:1])
        if len(found) == 1:
            return found[0]
        present = "; ".join(f"{device.uri} ({device.name})" for device in found or devices)
        if found:
            raise UsageError(f"several cards have the UUID of {uri}. Name one of: {present}.")
        raise UsageError(
            f"there is no device {uri}. " + (f"Present: {present}." if present else self.remedy)
        )


def device_path(uri: str) -> str:
    """Returns the index or UUID in a device's URI. As in IREE, the slashes are optional."""
    return re.sub(r"^[^:]*:?/{0,2}", "", uri)


def bare_uuid(uri: str) -> str:
    """Normalises a device UUID, which releases print with or without `GPU-` and dashes."""
    return device_path(uri).lower().removeprefix("gpu-").replace("-", "")


def uuid_of(device: Device) -> str:
    return device.uuid or bare_uuid(device.uri)


def listed_devices(driver: str, toolchain: Toolchain) -> list[tuple[str, runtime.ListedDevice]]:
    """Returns each card after a URI that selects it. Raises DriverFailure."""
    answer = runtime.query(toolchain, f"--dump_devices={driver}")
    if (answer.returncode or answer.timed_out) and not _NO_CARD.search(answer.output):
        said = answer.signal or diagnostics.runtime_error_message(answer)
        raise DriverFailure(
            f"the {driver} driver is installed, but cannot list its cards "
            f"({'no answer' if answer.timed_out else said})"
        )
    cards = runtime.parse_device_dump(answer.output)
    counts = Counter(card.uri for card in cards)
    # AMD cards without a serial number share a UUID, by which IREE would open the first.
    return [
        (card.uri if counts[card.uri] == 1 else f"{driver}://{index}", card)
        for index, card in enumerate(cards)
    ]
