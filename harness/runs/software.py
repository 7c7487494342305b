"""What must be the same on two machines for their results to belong to one run."""

import sys
from functools import cache

from harness.frontend.builder import installed_version
from harness.system.cache import key_of
from harness.system.files import code_hashes

_LIBRARIES = ("torch", "numpy", "iree-base-compiler", "iree-base-runtime")


@cache
def software() -> dict[str, str | None]:
    """A checkout and the wheel that was made of it give the same answer."""
    return {
        "harness code": key_of(code_hashes("."))[:12],
        "Python": "{}.{}".format(*sys.version_info),
        **{name: installed_version(name) for name in _LIBRARIES},
    }
