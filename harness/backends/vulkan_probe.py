"""Prints each Vulkan device's properties as JSON.

IREE's tools do not report the limits that a target needs. This runs as a child process, because
a broken driver can crash whatever loads it. Its argument is the loader's library. Reproducers carry
a copy, so it imports only the standard library.
"""

import ctypes
import json
import struct
import sys
from typing import Any

_API_1_2 = 1 << 22 | 2 << 12
_DEVICE_TYPES = {1: "integrated", 2: "discrete", 3: "virtual", 4: "cpu"}
# Values of VkStructureType.
_INSTANCE_CREATE_INFO, _FEATURES_2, _PROPERTIES_2 = 1, 1000059000, 1000059001
_FEATURES_1_1, _PROPERTIES_1_1, _FEATURES_1_2, _PROPERTIES_1_2 = 49, 50, 51, 52
# Offsets below are those of a 64-bit system, where sType and pNext take this many bytes.
_HEADER = 16
_LIMITS = _HEADER + 296


def _chain(*types: int) -> list[Any]:
    """Returns a pNext chain of zeroed structures, each larger than Vulkan needs here."""
    buffers = [ctypes.create_string_buffer(4096) for _ in types]
    for buffer, kind, following in zip(buffers, types, [*buffers[1:], None], strict=True):
        struct.pack_into("IP", buffer, 0, kind, ctypes.addressof(following) if following else 0)
    return buffers


def _number(buffer: Any, offset: int) -> int:
    return int(struct.unpack_from("I", buffer, offset)[0])


def _text(buffer: Any, offset: int) -> str:
    return bytes(buffer[offset : offset + 256]).split(b"\0")[0].decode(errors="replace")


def _describe(vulkan: ctypes.CDLL, device: ctypes.c_void_p) -> dict[str, Any]:
    core, v11, v12 = _chain(_PROPERTIES_2, _PROPERTIES_1_1, _PROPERTIES_1_2)
    vulkan.vkGetPhysicalDeviceProperties2(device, core)
    has, has11, has12 = _chain(_FEATURES_2, _FEATURES_1_1, _FEATURES_1_2)
    vulkan.vkGetPhysicalDeviceFeatures2(device, has)

    def supported(table: dict[str, tuple[Any, int]]) -> list[str]:
        return [name for name, (flags, i) in table.items() if _number(flags, _HEADER + 4 * i)]

    optional_types = {"fp64": (has, 39), "int64": (has, 40), "int16": (has, 41)}
    optional_types |= {"fp16": (has12, 7), "int8": (has12, 8)}
    operations = _number(v11, _HEADER + 56)
    return {
        "name": _text(core, _HEADER + 20),
        "type": _DEVICE_TYPES.get(_number(core, _HEADER + 16), "other"),
        "uuid": bytes(v11[_HEADER : _HEADER + 16]).hex(),
        "driver": f"{_text(v12, _HEADER + 4)} {_text(v12, _HEADER + 260)}",
        "usable": _number(core, _HEADER) >= _API_1_2,
        "compute": ["fp32", "int32", *supported(optional_types)],
        "storage": ["b32", *supported({"b64": (has, 40), "b16": (has11, 0), "b8": (has12, 2)})],
        "subgroup": [n for n, bit in (("shuffle", 16), ("arithmetic", 4)) if operations & bit],
        "subgroup_size": _number(v11, _HEADER + 48),
        "max_buffer_bytes": _number(core, _LIMITS + 28),
        "max_workgroup_memory_bytes": _number(core, _LIMITS + 216),
        "max_workgroup_counts": struct.unpack_from("3I", core, _LIMITS + 220),
        "max_threads": _number(core, _LIMITS + 232),
        "max_workgroup_sizes": struct.unpack_from("3I", core, _LIMITS + 236),
    }


def _devices(loader: str) -> list[dict[str, Any]]:
    try:
        vulkan = ctypes.CDLL(loader)
    except OSError:
        return []
    (application,), (request,) = _chain(0), _chain(_INSTANCE_CREATE_INFO)
    struct.pack_into("I", application, _HEADER + 28, _API_1_2)
    struct.pack_into("P", request, _HEADER + 8, ctypes.addressof(application))
    instance = ctypes.c_void_p()
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)) != 0:
        return []
    handles, count = (ctypes.c_void_p * 64)(), ctypes.c_uint32(64)
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
        return []
    return [_describe(vulkan, ctypes.c_void_p(handle)) for handle in handles[: count.value]]


if __name__ == "__main__":
    print("\ndevices:", json.dumps(_devices(sys.argv[1])), flush=True)
