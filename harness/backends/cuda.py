"""NVIDIA GPUs, through IREE's CUDA driver."""

import re
from collections.abc import Sequence

from harness.backends.base import DEFAULT_TARGET, Backend, Device, Target, listed_devices
from harness.backends.gpu_names import nvidia_chip
from harness.iree.toolchain import Toolchain

DEFAULT_ARCHITECTURE = "sm_80"
# Architectures that some release can target. PTX also runs on any later one.
_KNOWN = (120, 89, 86, 80, 75, 70, 60)


class Cuda(Backend):
    name = "cuda"
    drivers = ("cuda",)
    remedy = "Executing needs an NVIDIA GPU and its driver (libcuda)."
    has_default_target = True

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        return [
            Device(
                uri,
                listed.name,
                "hardware",
                "sm_" + listed.properties.get("gpu-compute-capability", "0").replace(".", ""),
                "CUDA " + listed.properties.get("driver-max-cuda-version", "?"),
            )
            for uri, listed in listed_devices("cuda", toolchain)
        ]

    def targets(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> list[Target]:
        own = _capability(devices[0].architecture) if devices else 0
        runnable = [f"sm_{n}" for n in dict.fromkeys((own, *_KNOWN)) if _KNOWN[-1] <= n <= own]
        names = [named] if named else runnable or [DEFAULT_ARCHITECTURE]
        return [_target(name, devices, chosen=chosen) for name in names]


def _target(name: str, devices: Sequence[Device], *, chosen: bool) -> Target:
    flags = ["--iree-hal-target-backends=cuda"]
    flags += [f"--iree-cuda-target={name}"] if name != DEFAULT_TARGET else []
    needed = _KNOWN[-1] if name == DEFAULT_TARGET else _capability(nvidia_chip(name))
    able = (d for d in devices if chosen or 0 < needed <= _capability(d.architecture))
    why_none = f"no device here is known to run {name}; --device chooses one"
    why_none = why_none if devices else "no NVIDIA GPU on this machine"
    return Target(name, f"cuda:{name}", tuple(flags), next(able, None), why_none)


def _capability(architecture: str) -> int:
    number = re.match(r"sm_(\d+)", architecture)
    return int(number[1]) if number else 0
