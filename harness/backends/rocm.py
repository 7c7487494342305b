"""AMD GPUs, through IREE's HIP driver."""

from collections.abc import Sequence

from harness.backends.base import Backend, Device, Target, listed_devices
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
    remedy = "Executing needs an AMD GPU and ROCm's HIP runtime (libamdhip64)."

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        return [
            Device(
                listed.uri,
                listed.name,
                "hardware",
                # The name carries features, as in gfx942:sramecc+:xnack-.
                listed.properties.get("gpu-arch-name", "").partition(":")[0],
                listed.properties.get("amdhip64_dylib_path", "hip"),
            )
            for listed in listed_devices("hip", toolchain)
        ]

    def target(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> Target:
        name = named or (devices[0].architecture if devices else DEFAULT_CHIP)
        chip = next((chip for chip, products in _PRODUCTS.items() if name in products), name)
        present = ", ".join(sorted({device.architecture for device in devices}))
        return Target(
            name,
            f"rocm:{name}",
            ("--iree-hal-target-backends=rocm", f"--iree-rocm-target={name}"),
            next((device for device in devices if device.architecture == chip), None),
            f"no {chip} here, only {present}" if devices else "no AMD GPU on this machine",
        )
