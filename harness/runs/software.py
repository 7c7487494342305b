"""What must be the same on two machines for their results to belong to one run."""

import sys
from functools import cache
from pathlib import Path

from harness.programs.builder import installed_version
from harness.system.cache import key_of
from harness.system.files import file_hash

PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("torch", "numpy", "iree-base-compiler", "iree-base-runtime")


@cache
def software() -> dict[str, str | None]:
    """A checkout and the wheel that was made of it give the same answer."""
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*")}
    code = {
        name: file_hash(path)
        for name, path in files.items()
        if path.suffix in (".py", ".toml") and not name.startswith("shipped/")
    }
    return {
        "harness code": key_of(code)[:12],
        "Python": "{}.{}".format(*sys.version_info),
        **{name: installed_version(name) for name in _LIBRARIES},
    }
