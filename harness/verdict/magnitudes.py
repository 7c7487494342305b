"""Estimates from an output's values alone how large the terms behind each element were.

It serves where no program tells: for given tensors, and to tell whether an error drowns a result.
"""

import numpy as np

from harness.core.expected import Array

# Smaller values are not told apart from the rounding noise beside values near one.
_SMALLEST_LARGE_OCTAVE = 5
# A gap counts if values spread evenly around zero would leave it with a chance below 2**-this.
_BITS_OF_EVIDENCE = 20
_OCTAVES = 500
_ROWS_FOR_A_COLUMN = 8


def typical_sizes(values: Array, *, by_column: bool = False) -> Array:
    """Returns the RMS of each element's row, without any values that are far larger than it."""
    rows = _finite_rows(values)
    squares = np.square(rows)
    sizes: Array = np.sqrt(squares.mean(-1, keepdims=True))
    if (below := beneath_larger_values(values)) is not None:
        sizes = np.minimum(sizes, below.reshape(rows.shape))
    if by_column and len(rows) >= _ROWS_FOR_A_COLUMN:
        sizes = np.minimum(sizes, np.sqrt(squares.mean(0)))
    return np.broadcast_to(sizes, rows.shape).reshape(values.shape)


def beneath_larger_values(values: Array) -> Array | None:
    """Returns, where elements lie below a gap in magnitude, their RMS. Elsewhere it is infinite."""
    rows = _finite_rows(values)
    octaves = np.frexp(np.maximum(rows, 0.5))[1]
    tops = octaves.max(-1, initial=0)
    found = None
    # Rows of about the same largest value are pooled, since one row may have too few to tell.
    for top in np.unique(tops[tops >= _SMALLEST_LARGE_OCTAVE]):
        own = octaves[members := tops == top]
        counts = np.bincount(own.ravel())
        used = np.flatnonzero(counts)
        gaps, below, above = np.diff(used) - 1, counts[used].cumsum()[:-1], counts[used[1:]]
        is_cut = (gaps >= 2) & (gaps * below + above >= _BITS_OF_EVIDENCE)
        cuts = used[1:][is_cut & (used[1:] >= _SMALLEST_LARGE_OCTAVE)]
        if len(cuts):
            squares = np.bincount(own.ravel(), np.square(rows[members]).ravel())
            part = np.searchsorted(cuts, np.arange(len(counts)), "right")
            sizes = np.sqrt(np.bincount(part, squares) / np.bincount(part, counts))
            sizes[sizes == 0], sizes[-1] = 1.0, np.inf  # zeros have no size of their own
            found = np.full(rows.shape, np.inf) if found is None else found
            found[members] = sizes[part][own]
    return None if found is None else found.reshape(values.shape)


def _finite_rows(values: Array) -> Array:
    sizes = np.nan_to_num(np.abs(values, dtype=np.float64), posinf=0)
    length = max(values.shape[-1], 1) if values.ndim else 1
    rows: Array = np.minimum(sizes, 2.0**_OCTAVES).reshape(-1, length)
    return rows
