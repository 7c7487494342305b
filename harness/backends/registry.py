"""The backends by name."""

import re

from harness.backends.base import Backend
from harness.backends.cuda import Cuda
from harness.backends.llvm_cpu import LlvmCpu
from harness.backends.rocm import Rocm
from harness.backends.vulkan import Vulkan
from harness.core.errors import UsageError, suggestion

BACKENDS: tuple[Backend, ...] = (LlvmCpu(), Vulkan(), Rocm(), Cuda())
DEFAULT_BACKENDS = ("llvm-cpu", "vulkan", "rocm:gfx942", "rocm:gfx1100")
_BY_NAME = {name: backend for backend in BACKENDS for name in (backend.name, *backend.aliases)}


def parse_backend(text: str) -> tuple[Backend, str | None]:
    """Splits `backend[:target]` into the backend and the target name."""
    name, colon, target = text.lower().partition(":")
    if name not in _BY_NAME or (colon and not re.fullmatch(r"[\w.+-]+", target)):
        near = suggestion(text, [*_BY_NAME, *DEFAULT_BACKENDS]) or suggestion(name, _BY_NAME)
        raise UsageError(
            f"unknown backend '{text}'.{near} The backends: llvm-cpu, vulkan[:TARGET], "
            "rocm[:CHIP], cuda[:sm_NN]."
        )
    return _BY_NAME[name], target or None


def backend_of_device(uri: str) -> Backend:
    for backend in BACKENDS:
        if uri.partition(":")[0] in backend.drivers:
            return backend
    raise UsageError(
        f"--device {uri} names no known driver. Write it as in hip://0, vulkan://1, cuda://0 or "
        "local-sync; `numerics doctor` lists the devices."
    )
