"""Marks the sums that a file asks for in their result's own type. PyTorch would use float32."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_terms: ContextVar[int] = ContextVar("terms", default=0)


@contextlib.contextmanager
def in_sequence(terms: int) -> Iterator[None]:
    """Lets each sum in the block be rounded after each of its terms.

    An addition in the block adds a sum's terms to the value that it starts from.
    """
    token = _terms.set(terms)
    try:
        yield
    finally:
        _terms.reset(token)


def terms_in_sequence() -> int:
    """Returns how many terms the current sum has, or 0 outside `in_sequence`."""
    return _terms.get()
