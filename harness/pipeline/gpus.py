"""Selects GPUs that this process may use, and locks them while a cell executes."""

import contextlib
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.backends.base import Device, DriverFailure, uuid_of
from harness.backends.registry import backend_of_device, parse_backend
from harness.core.cell import Settings
from harness.core.errors import UsageError
from harness.iree.toolchain import Toolchain
from harness.pipeline.preparation import Prepared
from harness.system import host, locks

PCI_DEVICES = Path("/sys/bus/pci/devices")
_WAIT_NOTICE_SECONDS = 60
_CUDA_VARIABLES = ("CUDA_VISIBLE_DEVICES",)
_HIP_VARIABLES = (
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    *_CUDA_VARIABLES,
    "GPU_DEVICE_ORDINAL",
)
# For each vendor: its Vulkan name, the backend whose driver hides cards, and its variables.
_VENDORS = (("NVIDIA", "cuda", _CUDA_VARIABLES), ("AMD|RADV", "rocm", _HIP_VARIABLES))


def is_gpu(device: Device) -> bool:
    return device.executed_on == "hardware" and not device.uri.startswith("local-")


def card_of(device: Device) -> str:
    """Returns an ID for the physical card that does not depend on the driver or device index."""
    uuid = uuid_of(device)
    if device.uri.startswith("vulkan"):
        # AMD's Vulkan drivers derive the UUID from the PCI address, and HIP from the serial number.
        with contextlib.suppress(ValueError, struct.error, OSError):
            place = "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("<4I", bytes.fromhex(uuid)))
            return (PCI_DEVICES / place / "unique_id").read_bytes().strip().zfill(16).hex()
    return re.sub(r"\W", "_", uuid)


def device_for(prepared: Prepared, settings: Settings) -> Device | str:
    """Returns the cell's device, or why it has none. A card named by --device is always allowed."""
    device = prepared.target.device
    if device is None or prepared.backend in map(backend_of_device, settings.devices):
        return device or prepared.target.why_no_device
    return permitted(device, prepared.toolchain)


def permitted(device: Device, toolchain: Toolchain) -> Device | str:
    """Returns the device if it is visible, else an identical visible one, else the reason.

    HIP and CUDA apply the *_VISIBLE_DEVICES variables themselves. Vulkan does not, so a Vulkan
    card counts as visible only if its vendor's own driver lists it.
    """
    if not is_gpu(device) or not device.uri.startswith("vulkan"):
        return device
    for vendor, backend, variables in _VENDORS:
        settings = tuple(f"{name}={os.environ[name]}" for name in variables if name in os.environ)
        if settings and re.search(vendor, f"{device.name} {device.driver}"):
            visible = {card_of(card) for card in _listed(backend, toolchain, settings)}
            for other in (device, *_listed("vulkan", toolchain, settings)):
                is_alike = (other.name, other.driver) == (device.name, device.driver)
                if is_alike and card_of(other) in visible:
                    return other
            shown = " ".join(settings)
            return f"{backend} shows no {device.name} under {shown}; --device names one"
    return device


@cache
def _listed(backend: str, toolchain: Toolchain, _settings: tuple[str, ...]) -> tuple[Device, ...]:
    try:
        return tuple(parse_backend(backend)[0].devices(toolchain))
    except DriverFailure:
        return ()


@contextlib.contextmanager
def reserved(device: Device) -> Iterator[None]:
    """Locks the card against every other thread, process and user of the harness."""
    chosen = os.environ.get("NUMERICS_GPU_LOCKS")
    directory = Path(chosen or host.machine_wide_directory() / "numerics-gpus")
    notify_at: float | None = time.monotonic() + _WAIT_NOTICE_SECONDS

    def waiting() -> None:
        nonlocal notify_at
        if notify_at and time.monotonic() > notify_at:
            notify_at = None
            print(f"Waiting for {device.name}, which is in use", file=sys.stderr)

    with contextlib.ExitStack() as stack:
        try:
            with contextlib.suppress(FileExistsError):
                directory.mkdir(parents=True)
                directory.chmod(0o777)
            lock = directory / f"{card_of(device)}.lock"
            stack.enter_context(locks.holding(lock, for_all_users=True, waiting=waiting))
        except OSError as error:
            raise UsageError(
                f"cannot lock {device.name} in {directory}: {error.strerror}. Set "
                "NUMERICS_GPU_LOCKS to a directory that all users of this machine can write to."
            ) from None
        yield
