"""The entry points. They are outside `harness`, since a user's own module may have that name."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

OURS = Path(__file__).parents[1] / "harness"


def main() -> int:
    """The `numerics` command. It loads our `harness`, whichever comes first on the path."""
    spec = PathFinder.find_spec("harness", [str(OURS.parent)])
    if "harness" not in sys.modules and spec and spec.loader:
        sys.modules["harness"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["harness"])
    from harness.cli import main as command

    return command.main()
