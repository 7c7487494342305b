"""AMD GPUs, through IREE's HIP driver: a real one where there is one, else the emulator."""

from collections.abc import Sequence

from harness.backends import emulated
from harness.backends.base import Backend, Device, Target, listed_devices
from harness.core.errors import UsageError
from harness.iree.runtime import ListedDevice
from harness.iree.toolchain import Toolchain

DEFAULT_CHIP = "gfx942"
# IREE also takes product names, while a device reports its chip.
_PRODUCTS = {
    "gfx908": ("mi100", "cdna1"),
    "gfx90a": ("mi210", "mi250", "mi250x", "cdna2"),
    "gfx942": ("mi300a", "mi300x", "mi308x", "mi325x"),
    "gfx950": ("mi350x", "mi355x"),
    "gfx1100": ("rx7900xt", "rx7900xtx", "w7800", "w7900"),
    "gfx1101": ("rx7700xt", "rx7800xt", "v710", "w7700"),
    "gfx1103": ("phoenix",),
    "gfx1150": ("strix-point",),
    "gfx1151": ("strix-halo",),
    "gfx1200": ("rx9060xt",),
    "gfx1201": ("r9700", "rx9070", "rx9070xt"),
}


class Rocm(Backend):
    name = "rocm"
    aliases = ("hip",)
    drivers = ("hip",)
    remedy = "Executing on hardware needs an AMD GPU and ROCm's HIP runtime (libamdhip64)."

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        # With the emulator's variables in the environment, HIP lists it as if it were a card.
        listed = listed_devices("hip", toolchain)
        cards = [_card(one) for one in listed if not one.name.startswith("emulated ")]
        return [*cards, emulated.ANY_CHIP]

    def chosen_device(self, uri: str, toolchain: Toolchain) -> Device:
        if uri == emulated.URI:
            return emulated.ANY_CHIP
        device = super().chosen_device(uri, toolchain)
        if device is emulated.ANY_CHIP:  # an index must select a real GPU, never the emulator
            raise UsageError(f"there is no device {uri}. {self.remedy} Or use {emulated.URI}.")
        return device

    def target(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> Target:
        cards = [device for device in devices if device is not emulated.ANY_CHIP]
        name = named or (cards[0].architecture if cards else DEFAULT_CHIP)
        chip = next((chip for chip, products in _PRODUCTS.items() if name in products), name)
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


def _card(listed: ListedDevice) -> Device:
    # The name carries features, as in gfx942:sramecc+:xnack-.
    chip = listed.properties.get("gpu-arch-name", "").partition(":")[0]
    driver = listed.properties.get("amdhip64_dylib_path", "hip")
    return Device(listed.uri, listed.name, "hardware", chip, driver)
