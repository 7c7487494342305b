"""Describes to the compiler a Vulkan device that it has no name for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness.core.errors import UsageError
from harness.iree.spellings import flag_name, gpu_target_key
from harness.iree.toolchain import Toolchain

_START = '--iree-hal-target-device=#hal.device.target<"vulkan", ['
_END = "]> : !hal.device"
_FORMAT, _FEATURES = "vulkan-spirv-fb", "spirv:v1.5,cap:Shader"
# What IREE's VulkanSPIRVTarget.cpp makes of --iree-vulkan-dispatch-abi.
_BDA_FORMAT = "vulkan-spirv-bda-v1"
_ABI_FORMATS = {"bda": (_BDA_FORMAT,), "all": (_BDA_FORMAT, _FORMAT)}
_BDA_FEATURES = (
    "cap:Int64",
    "cap:PhysicalStorageBufferAddresses",
    "ext:SPV_KHR_physical_storage_buffer",
)


def derived_flag(name: str, device: Mapping[str, Any], toolchain: Toolchain) -> str:
    """Returns the flag for a target with the features and limits that the probe found."""
    sizes = [min(size, 2**31 - 1) for size in device["max_workgroup_sizes"]]
    counts = [min(count, 2**31 - 1) for count in device["max_workgroup_counts"]]
    limits = (
        f"compute = {'|'.join(device['compute'])}, storage = {'|'.join(device['storage'])}, "
        f"subgroup = {'|'.join(device['subgroup']) or 'none'}, "
        "dot = none, mma = [], "  # optional only from IREE 3.7
        f"subgroup_size_choices = [{device['subgroup_size']}], "
        f"max_workgroup_sizes = {sizes}, "
        f"max_thread_count_per_workgroup = {device['max_threads']}, "
        f"max_workgroup_memory_bytes = {device['max_workgroup_memory_bytes']}, "
        f"max_workgroup_counts = {counts}"
    )
    gpu = f'#iree_gpu.target<arch = "{name}", features = "{_FEATURES}", wgp = <{limits}>>'
    executable = f'"vulkan-spirv", "{_FORMAT}", {{{gpu_target_key(toolchain)} = {gpu}}}'
    return f"{_START}#hal.executable.target<{executable}>{_END}"


def with_options(flag: str, flags: Sequence[str]) -> str:
    """Applies the --iree-vulkan-* options to a derived target, which IREE does not do."""
    if not flag.startswith(_START):
        return flag
    options = {flag_name(each): each.partition("=")[2] for each in flags}
    features = options.pop("iree-vulkan-target-features", "") or _FEATURES
    formats = _ABI_FORMATS.get(options.pop("iree-vulkan-dispatch-abi", ""), (_FORMAT,))
    indirect = options.pop("iree-vulkan-experimental-indirect-bindings", "false")
    if indirect.lower() not in ("false", "0"):
        formats = (f"{_FORMAT}-ptr",)
    if unknown := [name for name in options if name.startswith("iree-vulkan-")]:
        raise UsageError(
            f"--{unknown[0]} would have no effect on a target that is derived from the device. "
            "Drop it, or name a target, as in --backend vulkan:default."
        )
    if not re.fullmatch(r"[\w:.,+ -]+", features):
        raise UsageError(f"'{features}' is no list of Vulkan features, such as {_FEATURES}.")

    def executable(form: str) -> str:
        needed = [each for each in _BDA_FEATURES if form == _BDA_FORMAT and each not in features]
        plain = flag.removeprefix(_START).removesuffix(_END)
        return plain.replace(_FORMAT, form).replace(_FEATURES, ",".join([features, *needed]))

    return _START + ", ".join(map(executable, formats)) + _END
