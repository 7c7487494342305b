"""AMD GPUs, through IREE's HIP driver: a real one where there is one, else the emulator."""

from collections.abc import Sequence

from harness.backends import emulated
from harness.backends.base import Backend, Device, Target, bare_uuid, device_path, listed_devices
from harness.backends.gpu_names import amd_chip
from harness.core.errors import UsageError
from harness.iree.runtime import ListedDevice
from harness.iree.toolchain import Toolchain

DEFAULT_CHIP = "gfx942"


class Rocm(Backend):
    name = "rocm"
    aliases = ("hip",)
    drivers = ("hip",)
    remedy = "Executing on hardware needs an AMD GPU and ROCm's HIP runtime (libamdhip64)."
    driver_remedy = f"Repair the driver, or ask for the emulator with --device {emulated.URI}"

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        # With the emulator's variables in the environment, HIP lists it as if it were a card.
        listed = listed_devices("hip", toolchain)
        cards = [_card(uri, one) for uri, one in listed if not one.name.startswith("emulated ")]
        return [*cards, emulated.ANY_CHIP]

    def chosen_device(self, uri: str, toolchain: Toolchain) -> Device:
        if device_path(uri) == device_path(emulated.URI):
            return emulated.ANY_CHIP
        device = super().chosen_device(uri, toolchain)
        if device is emulated.ANY_CHIP:  # an index must select a real GPU, never the emulator
            raise UsageError(f"there is no device {uri}. {self.remedy} Or use {emulated.URI}.")
        return device

    def targets(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> list[Target]:
        chips = dict.fromkeys(d.architecture for d in devices if d is not emulated.ANY_CHIP)
        names = [named] if named else list(chips) or [DEFAULT_CHIP]
        return [_target(name, devices, chosen=chosen) for name in names]


def _target(name: str, devices: Sequence[Device], *, chosen: bool) -> Target:
    cards, chip = [d for d in devices if d is not emulated.ANY_CHIP], amd_chip(name)
    device = next((card for card in cards if card.architecture == chip), None)
    present = ", ".join(sorted({card.architecture for card in cards}))
    why_none = f"no {chip} here, only {present}" if cards else "no AMD GPU on this machine"
    if not device and emulated.ANY_CHIP in devices:
        try:
            device = emulated.device(chip)
        except emulated.Unavailable as reason:
            why_none = str(reason) if chosen else f"{why_none}, and {reason}"
    flags = ("--iree-hal-target-backends=rocm", f"--iree-rocm-target={name}")
    return Target(name, f"rocm:{name}", flags, device, why_none)


def _card(uri: str, listed: ListedDevice) -> Device:
    # The name carries features, as in gfx942:sramecc+:xnack-.
    chip = listed.properties.get("gpu-arch-name", "").partition(":")[0]
    driver = listed.properties.get("amdhip64_dylib_path", "hip")
    return Device(uri, listed.name, "hardware", chip, driver, uuid=bare_uuid(listed.uri))
