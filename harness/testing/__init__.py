"""Cells as tests: what the pytest plugin and `assert_matches` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.testing.session import Session

# While pytest runs, its plugin keeps a function here that gives its session.
provide: "list[Callable[[], Session]]" = []
