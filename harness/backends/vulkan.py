"""Vulkan: a real GPU where there is one, else Mesa's lavapipe."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.backends import lavapipe
from harness.backends.base import DEFAULT_TARGET, Backend, Device, Target, bare_uuid
from harness.backends.gpu_names import vulkan_targets
from harness.backends.vulkan_target import derived_flag, with_options
from harness.iree import runtime
from harness.iree.toolchain import Toolchain
from harness.system import host, processes

_BACKEND_FLAG = "--iree-hal-target-backends=vulkan-spirv"
# How a runtime that needs Vulkan 1.3 lists a device that it will not open. Older ones need 1.2.
_REFUSED = "[below baseline]"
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
    has_default_target = True

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        found = _devices({}, toolchain)
        # Respect an explicit choice of drivers, even if it yields no device.
        drivers_named = os.environ.keys() & {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}
        if not found and not drivers_named and (env := lavapipe.environment()):
            return _devices(env, toolchain)
        return found

    def targets(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> list[Target]:
        device = next((d for d in devices if isinstance(d, VulkanDevice)), None)
        why_none = f"no Vulkan device that this IREE can use. {self.remedy}"
        if named == DEFAULT_TARGET:  # a profile that asks nothing special of a device
            return [Target(named, f"vulkan:{named}", (_BACKEND_FLAG,), device, why_none)]
        if named:
            # Code for another architecture runs, and silently gives wrong numbers.
            cards = (d for d in devices if d.executed_on == "hardware")
            card = next((d for d in cards if chosen or named in vulkan_targets(d.name)), None)
            why_none = f"no GPU here is known to be {named}; --device chooses one"
            return [Target(named, f"vulkan:{named}", _flags_for(named), card, why_none)]
        # The compiler tells the vendor by the target's name, so a derived one gets generic code.
        known = vulkan_targets(device.name) if device else []
        name = device.architecture if device else "generic"
        derived = derived_flag(name, device.properties if device else _GENERIC, toolchain)
        return [
            *(Target(each, self.name, _flags_for(each), device) for each in known),
            Target(name, self.name, (derived,), device, why_none),
        ]

    def combined(self, flags: Sequence[str]) -> tuple[str, ...]:
        return tuple(with_options(flag, flags) for flag in flags)

    def thread_limit(self, threads: int) -> tuple[list[str], dict[str, str]]:
        return [], {"LP_NUM_THREADS": str(threads)}


def _flags_for(target: str) -> tuple[str, ...]:
    return _BACKEND_FLAG, f"--iree-vulkan-target={target}"


def probe(env: Mapping[str, str]) -> list[dict[str, Any]]:
    command = [*processes.python_module("harness.backends.vulkan_probe"), host.VULKAN_LOADER]
    _, answered, rest = processes.run(command, timeout=60, env=env).output.partition("\ndevices:")
    return list(json.loads(rest.split("\n")[0])) if answered else []


def _devices(env: Mapping[str, str], toolchain: Toolchain) -> list[VulkanDevice]:
    # Two drivers give one card the same UUID, by which IREE opens the first.
    found: dict[str, dict[str, Any]] = {}
    for properties in probe(env):
        found.setdefault(properties["uuid"], properties)
    if not found:
        return []
    dump = runtime.query(toolchain, "--dump_devices=vulkan", env=env).output
    listed = runtime.parse_device_dump(dump)
    uuids, devices = [bare_uuid(own.uri) for own in listed], []
    for uuid, properties in sorted(found.items(), key=lambda p: _PREFERENCE.index(p[1]["type"])):
        # Older runtimes leave lavapipe out of their list, but open it by its UUID.
        position = uuids.index(uuid) if uuid in uuids else len(listed)
        own = listed[position] if uuid in uuids else None
        if properties["usable"] and not (own and own.name.endswith(_REFUSED)):
            device = VulkanDevice(
                uri=own.uri if own else f"vulkan://{uuid}",
                name=properties["name"],
                executed_on="software" if properties["type"] == "cpu" else "hardware",
                architecture="lavapipe" if "llvmpipe" in properties["name"] else "derived",
                driver=properties["driver"],
                max_buffer_bytes=properties["max_buffer_bytes"],
                env=env,
                position=position,
                properties=properties,
            )
            devices.append(device)
    return devices
