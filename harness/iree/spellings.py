"""The one table of flags and attributes that were renamed between IREE releases."""

import re

from harness.iree.toolchain import Toolchain

# Each row spells one flag, newest first. A toolchain gets the spelling that its own --help lists,
# so source builds need no version. A spelling with a value matches only that value.
SPELLINGS = (
    # from 3.11 | 20240828 to 3.11 | up to 20240621
    ("iree-rocm-target", "iree-hip-target", "iree-rocm-target-chip"),
    ("iree-cuda-target", "iree-hal-cuda-llvm-target-arch"),
    ("iree-vulkan-target", "iree-vulkan-target-triple"),
    # from 3.11 | up to 3.10
    ("iree-llvmgpu-prefetch-num-stages=2", "iree-llvmgpu-enable-prefetch=true"),
    ("iree-llvmgpu-prefetch-num-stages=0", "iree-llvmgpu-enable-prefetch=false"),
    # from 20240828 | before
    (
        "iree-dispatch-creation-enable-fuse-horizontal-contractions",
        "iree-global-opt-enable-fuse-horizontal-contractions",
    ),
)
# Whole groups of flags that changed their prefix.
PREFIXES = (
    ("iree-rocm-", "iree-hip-"),  # from 3.11 | 20240828 to 3.11
    ("iree-dispatch-creation-", "iree-flow-"),  # from 20240828 | before
)
# Flags with no successor, and the last release that has them.
RETIRED = {"iree-codegen-gpu-native-math-precision": "3.6"}
# Chips that IREE has dropped, and what took their place.
RETIRED_CHIPS = {"gfx940": "gfx942", "gfx941": "gfx942"}
# Passes that once ran on each function, and now run on the module.
MODULE_PASSES = ("iree-preprocessing-pad-to-intrinsics",)


def with_current_nesting(flag: str) -> str:
    return re.sub(rf"(?:util|func)\.func\(({'|'.join(MODULE_PASSES)})\)", r"\1", flag)


def flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def respell(flag: str, known: frozenset[str]) -> str | None:
    """Returns the spelling of the flag that is in `known`, or None if there is none."""
    name, equals, value = flag.lstrip("-").partition("=")
    if name in known:
        return flag
    truth = {"": "true", "1": "true", "0": "false"}
    with_value = {f"{name}={value}", f"{name}={truth.get(value, value.lower())}"}
    others = []
    for row in SPELLINGS:
        if name in row:
            others += [other + equals + value for other in row]
        elif with_value.intersection(row):
            others += row
    for group in PREFIXES:
        for prefix in filter(name.startswith, group):
            others += [other + name.removeprefix(prefix) + equals + value for other in group]
    return next((f"--{other}" for other in others if flag_name(other) in known), None)


def gpu_target_key(toolchain: Toolchain) -> str:
    """Returns the key of the GPU description inside a #hal.executable.target attribute."""
    numbers = re.match(r"(\d+)\.(\d+)", toolchain.version)
    release = (int(numbers[1]), int(numbers[2])) if numbers else None
    is_old = release is not None and (release <= (3, 6) or release[0] > 20000000)
    return "iree.gpu.target" if is_old else "iree_codegen.target_info"
