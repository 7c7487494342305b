"""GPUs are shared: which of them this process may use, and when."""

import contextlib
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.backends.base import Device, bare_uuid
from harness.backends.registry import backend_of_device, parse_backend
from harness.core.cell import Settings
from harness.core.errors import UsageError
from harness.iree.toolchain import Toolchain
from harness.pipeline.preparation import Prepared
from harness.system import host, locks

PCI_DEVICES = Path("/sys/bus/pci/devices")
_PATIENCE_SECONDS = 60
# For each maker: how Vulkan names it, the backend whose driver applies the variables, and those.
_MAKERS = (
    ("NVIDIA", "cuda", ("CUDA_VISIBLE_DEVICES",)),
    (
        "AMD|RADV",
        "rocm",
        (
            "HIP_VISIBLE_DEVICES",
            "ROCR_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
        ),
    ),
)


def is_gpu(device: Device) -> bool:
    return device.executed_on == "hardware" and not device.uri.startswith("local-")


def card_of(device: Device) -> str:
    """One name for a card, whichever driver reaches it and whatever its index."""
    uuid = bare_uuid(device.uri)
    if device.uri.startswith("vulkan"):
        # AMD's Vulkan drivers make a UUID of the card's place on the bus, and HIP of its serial.
        with contextlib.suppress(ValueError, struct.error, OSError):
            place = "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("<4I", bytes.fromhex(uuid)))
            return (PCI_DEVICES / place / "unique_id").read_bytes().strip().zfill(16).hex()
    return re.sub(r"\W", "_", uuid)


def device_for(prepared: Prepared, settings: Settings) -> Device | str:
    """What a cell executes on, or why there is nothing. A card that --device names is allowed."""
    device = prepared.target.device
    if device is None or prepared.backend in map(backend_of_device, settings.devices):
        return device or prepared.target.why_no_device
    return permitted(device, prepared.toolchain)


def permitted(device: Device, toolchain: Toolchain) -> Device | str:
    """The device, or one just like it where it is hidden. Failing that, the reason.

    HIP and CUDA hide cards themselves. Vulkan does not, so a card counts as visible to it only if
    its maker's own driver lists it.
    """
    if not is_gpu(device) or not device.uri.startswith("vulkan"):
        return device
    for maker, backend, variables in _MAKERS:
        settings = tuple(f"{name}={os.environ[name]}" for name in variables if name in os.environ)
        if settings and re.search(maker, f"{device.name} {device.driver}"):
            visible = {card_of(card) for card in _listed(backend, toolchain, settings)}
            for other in (device, *_listed("vulkan", toolchain, settings)):
                is_alike = (other.name, other.driver) == (device.name, device.driver)
                if is_alike and card_of(other) in visible:
                    return other
            return (
                f"{backend} shows no {device.name} under {' '.join(settings)}; --device names one"
            )
    return device


@cache
def _listed(backend: str, toolchain: Toolchain, _settings: tuple[str, ...]) -> tuple[Device, ...]:
    return tuple(parse_backend(backend)[0].devices(toolchain))


@contextlib.contextmanager
def reserved(device: Device) -> Iterator[None]:
    """Waits until no other thread, process or user of the harness is executing on the card."""
    directory = Path(
        os.environ.get("NUMERICS_GPU_LOCKS") or host.machine_wide_directory() / "numerics-gpus"
    )
    speak_at: float | None = time.monotonic() + _PATIENCE_SECONDS

    def waiting() -> None:
        nonlocal speak_at
        if speak_at and time.monotonic() > speak_at:
            speak_at = None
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
