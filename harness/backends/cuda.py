"""NVIDIA GPUs, through IREE's CUDA driver."""

import re
from collections.abc import Sequence

from harness.backends.base import Backend, Device, Target, listed_devices
from harness.iree.toolchain import Toolchain

DEFAULT_ARCHITECTURE = "sm_80"
# Architectures that every release can target. PTX also runs on any later one.
_KNOWN = (89, 86, 80, 75, 70, 60)


class Cuda(Backend):
    name = "cuda"
    drivers = ("cuda",)
    remedy = "Executing needs an NVIDIA GPU and its driver (libcuda)."

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        return [
            Device(
                listed.uri,
                listed.name,
                "hardware",
                "sm_" + listed.properties.get("gpu-compute-capability", "0").replace(".", ""),
                "CUDA " + listed.properties.get("driver-max-cuda-version", "?"),
            )
            for listed in listed_devices("cuda", toolchain)
        ]

    def target(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> Target:
        newest = _capability(devices[0].architecture) if devices else 0
        name = named or next((f"sm_{n}" for n in _KNOWN if n <= newest), DEFAULT_ARCHITECTURE)
        needed = _capability(name)
        able = (d for d in devices if chosen or 0 < needed <= _capability(d.architecture))
        return Target(
            name,
            f"cuda:{name}",
            ("--iree-hal-target-backends=cuda", f"--iree-cuda-target={name}"),
            next(able, None),
            f"no device here is known to run {name}; --device chooses one"
            if devices
            else "no NVIDIA GPU on this machine",
        )


def _capability(architecture: str) -> int:
    number = re.match(r"sm_(\d+)", architecture)
    return int(number[1]) if number else 0
