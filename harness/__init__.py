"""Compile PyTorch programs with IREE and find out whether the numbers are right."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from harness.frontend.declare import case, dynamic, per_step

__all__ = ["assert_matches", "case", "dynamic", "per_step"]


def assert_matches(
    program: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    backend: str = "llvm-cpu",
    variant: str = "f16",
    flags: Sequence[str] = (),
) -> None:
    """Raises AssertionError unless `program(*inputs)`, compiled by IREE, matches PyTorch.

    If the program compiles but cannot be executed, it raises unittest.SkipTest, which pytest
    reports as a skip. Invalid arguments raise ValueError. The inputs are not modified.
    """
    __tracebackhide__ = True
    from harness.pytest_plugin.inline import check  # here, so that `import harness` is quick

    caller = sys._getframe(1)
    check(program, inputs, backend, variant, flags, (caller.f_code.co_filename, caller.f_lineno))
