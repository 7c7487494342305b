"""Asks pip for IREE's wheels. Nightly builds are on an index of IREE's own, or of the user's."""

import os
import re
import sys
from pathlib import Path

from harness.core.errors import UsageError
from harness.system import processes
from harness.system.processes import Finished

VARIABLE = "NUMERICS_IREE_INDEX"
IREE_INDEX = "https://iree.dev/pip-release-links.html"


def named() -> str | None:
    return os.environ.get(VARIABLE, "").strip() or None


def pip(*words: str, nightly: bool, timeout: float) -> Finished:
    """Runs pip with its own configuration, and the index that is named or that `nightly` needs."""
    command = [sys.executable, "-m", "pip", *words, *_sources(nightly=nightly)]
    return processes.run(command, timeout=timeout)


def _sources(*, nightly: bool) -> list[str]:
    if not (index := named()):
        return [f"--find-links={IREE_INDEX}"] if nightly else []
    if not re.match(r"\w+://", index):
        path = Path(index).expanduser().absolute()
        if not os.path.exists(path):  # noqa: PTH110
            raise UsageError(
                f"{VARIABLE} is {index}, which does not exist. Name an index's URL, a page of "
                "links, or a directory of wheels."
            )
        index = path.as_uri()
    # It may be a page of links or a package index, and pip ignores the reading that fails.
    return [f"--find-links={index}", f"--extra-index-url={index}"]


def versions_of(package: str, *, nightly: bool) -> set[str]:
    """Returns the versions that have a wheel for this Python and system."""
    answer = pip("index", "versions", package, *["--pre"] * nightly, nightly=nightly, timeout=120)
    offered = re.search(r"Available versions: (.*)", answer.output)
    return set(offered[1].strip().split(", ") if offered else ())


def why_no_nightlies() -> str:
    # The user's address is not repeated, since it may hold a password.
    index = f"the index in {VARIABLE}" if named() else IREE_INDEX
    return (
        f"{index} cannot be reached, or has no nightly build for this Python and system. "
        f"Check the network, or set {VARIABLE} to an index that has them."
    )
