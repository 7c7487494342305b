"""The software versions that must match for results from two machines to form one run."""

import sys
from functools import cache

from harness.frontend.builder import installed_version
from harness.system.cache import key_of
from harness.system.files import code_hashes

_LIBRARIES = ("torch", "numpy", "iree-base-compiler", "iree-base-runtime")


@cache
def software() -> dict[str, str | None]:
    """Returns the versions by name. A checkout and the wheel built from it give the same."""
    return {
        "harness code": key_of(code_hashes("."))[:12],
        "Python": "{}.{}".format(*sys.version_info),
        **{name: installed_version(name) for name in _LIBRARIES},
    }
