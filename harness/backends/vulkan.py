"""Vulkan: a real GPU where there is one, else Mesa's lavapipe."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.backends import lavapipe
from harness.backends.base import Backend, Device, Target, bare_uuid
from harness.iree import runtime
from harness.iree.spellings import gpu_target_key
from harness.iree.toolchain import Toolchain
from harness.system import processes

_PREFERENCE = ("discrete", "integrated", "virtual", "other", "cpu")
# The target used when no device is present: lavapipe on a CPU with AVX2.
_GENERIC = {
    "compute": ["fp32", "int32", "fp64", "int64", "int16", "fp16", "int8"],
    "storage": ["b32", "b64", "b16", "b8"],
    "subgroup": ["shuffle", "arithmetic"],
    "subgroup_size": 8,
    "max_workgroup_memory_bytes": 32768,
    "max_workgroup_counts": [65535] * 3,
    "max_threads": 1024,
    "max_workgroup_sizes": [1024] * 3,
}


@dataclass(frozen=True)
class VulkanDevice(Device):
    properties: Mapping[str, Any] = field(default_factory=dict)


class Vulkan(Backend):
    name = "vulkan"
    aliases = ("vulkan-spirv",)
    drivers = ("vulkan",)
    remedy = f"Run `numerics doctor --install-lavapipe`, or {lavapipe.BY_HAND}."

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        found = _devices({}, toolchain)
        # Respect an explicit choice of drivers, even if it yields no device.
        drivers_named = os.environ.keys() & {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}
        if not found and not drivers_named and (env := lavapipe.environment()):
            return _devices(env, toolchain)
        return found

    def target(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> Target:
        device = next((d for d in devices if isinstance(d, VulkanDevice)), None)
        if named:
            # Code for another architecture runs, and silently gives wrong numbers.
            fits = chosen and device is not None and device.executed_on == "hardware"
            return Target(
                named,
                f"vulkan:{named}",
                ("--iree-hal-target-backends=vulkan-spirv", f"--iree-vulkan-target={named}"),
                device if fits else None,
                f"{named} executes only on a GPU that --device names",
            )
        name = device.architecture if device else "generic"
        attribute = _target_attribute(name, device.properties if device else _GENERIC, toolchain)
        flags = (f"--iree-hal-target-device={attribute}",)
        return Target(name, self.name, flags, device, f"no Vulkan device. {self.remedy}")

    def thread_limit(self, threads: int) -> tuple[list[str], dict[str, str]]:
        return [], {"LP_NUM_THREADS": str(threads)}


def _devices(env: Mapping[str, str], toolchain: Toolchain) -> list[VulkanDevice]:
    probe = processes.python_module("harness.backends.vulkan_probe")
    _, answered, rest = processes.run(probe, timeout=60, env=env).output.partition("\ndevices:")
    found = [p for p in json.loads(rest.split("\n")[0]) if p["usable"]] if answered else []
    if not found:
        return []
    listing = runtime.query(toolchain, "--list_devices=vulkan", env=env).output.split()
    uris = {bare_uuid(uri): uri for uri in listing if uri.startswith("vulkan://")}
    return [
        VulkanDevice(
            # Older runtimes leave lavapipe out of their list, but open it by its UUID.
            uri=uris.get(properties["uuid"], f"vulkan://{properties['uuid']}"),
            name=properties["name"],
            executed_on="software" if properties["type"] == "cpu" else "hardware",
            architecture="lavapipe" if "llvmpipe" in properties["name"] else "derived",
            driver=properties["driver"],
            max_buffer_bytes=properties["max_buffer_bytes"],
            env=env,
            properties=properties,
        )
        for properties in sorted(found, key=lambda p: _PREFERENCE.index(p["type"]))
    ]


def _target_attribute(name: str, device: Mapping[str, Any], toolchain: Toolchain) -> str:
    sizes = [min(size, 2**31 - 1) for size in device["max_workgroup_sizes"]]
    counts = [min(count, 2**31 - 1) for count in device["max_workgroup_counts"]]
    limits = (
        f"compute = {'|'.join(device['compute'])}, storage = {'|'.join(device['storage'])}, "
        f"subgroup = {'|'.join(device['subgroup']) or 'none'}, "
        f"subgroup_size_choices = [{device['subgroup_size']}], "
        f"max_workgroup_sizes = {sizes}, "
        f"max_thread_count_per_workgroup = {device['max_threads']}, "
        f"max_workgroup_memory_bytes = {device['max_workgroup_memory_bytes']}, "
        f"max_workgroup_counts = {counts}"
    )
    gpu = f'#iree_gpu.target<arch = "{name}", features = "spirv:v1.5,cap:Shader", wgp = <{limits}>>'
    executable = f'"vulkan-spirv", "vulkan-spirv-fb", {{{gpu_target_key(toolchain)} = {gpu}}}'
    return f'#hal.device.target<"vulkan", [#hal.executable.target<{executable}>]> : !hal.device'
