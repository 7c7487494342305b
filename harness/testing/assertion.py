"""`harness.assert_matches`. The rest of the harness is imported only when it is called."""

import sys
from collections.abc import Callable, Sequence
from typing import Any


def assert_matches(
    program: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    backend: str = "llvm-cpu",
    variant: str = "f16",
    flags: Sequence[str] = (),
) -> None:
    """Raises AssertionError unless `program(*inputs)`, compiled by IREE, matches PyTorch.

    Where the program compiles but cannot be executed, it raises unittest.SkipTest, which pytest
    reports as a skip. A wrong request raises ValueError. The arguments are left unchanged.
    """
    __tracebackhide__ = True
    from harness.testing.inline import check

    caller = sys._getframe(1)
    check(program, inputs, backend, variant, flags, (caller.f_code.co_filename, caller.f_lineno))
