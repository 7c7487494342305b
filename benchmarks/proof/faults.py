"""Faults to inject into a sound output. Each returns the change that it would make in full."""

import numpy as np

SIZES = (3, 5, 8, 12, 20, 50, 100, 300, 1000)  # in units


def _rows(x):
    return x.reshape(-1, x.shape[-1])


def _zeroed(x, where):
    change = np.zeros_like(x)
    change[where] = -x[where]
    return change


def one_element(x, rng):
    change = np.zeros_like(x)
    change.flat[rng.integers(x.size)] = rng.choice([-1, 1]) * np.abs(x).max()
    return change


def zeroed_row(x, rng):
    return _zeroed(_rows(x), rng.integers(len(_rows(x)))).reshape(x.shape)


def zeroed_smallest_row(x, rng):
    sizes = np.abs(_rows(x)).max(-1)
    return _zeroed(_rows(x), np.argmin(np.where(sizes > 0, sizes, np.inf))).reshape(x.shape)


def zeroed_column(x, rng):
    return _zeroed(x, (..., rng.integers(x.shape[-1])))


def wrong_channel(x, rng):
    """Another slice's values, along the first axis that has more than one."""
    axis = next((a for a, size in enumerate(x.shape) if size > 1), 0)
    where = (slice(None),) * axis + (rng.integers(x.shape[axis]),)
    change = np.zeros_like(x)
    change[where] = (np.roll(x, 1, axis) - x)[where]
    return change


def border(x, rng):
    """As if the padding had been wrong."""
    change = 0.3 * x
    change[(..., *[slice(1, -1)] * min(2, x.ndim))] = 0
    return change


def tail_tile(x, rng):
    start = (x.shape[-1] - 1) // 16 * 16
    return _zeroed(x, (..., slice(start, None)))


def one_tile(x, rng):
    rows = _rows(x)
    top, left = (rng.integers(-(-size // 16)) * 16 for size in rows.shape)
    return _zeroed(rows, (slice(top, top + 16), slice(left, left + 16))).reshape(x.shape)


def index_off_by_one(x, rng):
    return np.roll(x, 1, -1) - x


def scale(x, rng):
    return rng.choice([-1, 1]) * x


def offset(x, rng):
    return np.full_like(x, rng.choice([-1, 1]) * np.abs(x).max())


def noise(x, rng):
    """As from a narrow accumulator."""
    return rng.standard_normal(x.shape) * np.sqrt(np.square(x).mean(-1, keepdims=True))


def clipping(x, rng):
    return np.clip(x, *np.quantile(x.reshape(-1)[:100_000], [0.001, 0.999])) - x


KINDS = [
    one_element,
    zeroed_row,
    zeroed_smallest_row,
    zeroed_column,
    wrong_channel,
    border,
    tail_tile,
    one_tile,
    index_off_by_one,
    scale,
    offset,
    noise,
    clipping,
]


def units(actual, expected, among=True):
    """For each element, the larger of its last place and PyTorch's RMS error over its row."""
    error = np.nan_to_num(expected.yardstick.astype(float) - expected.reference, posinf=0, neginf=0)
    among = np.atleast_1d(np.broadcast_to(among, error.shape))
    squares = np.square(np.atleast_1d(error) * among).sum(-1, keepdims=True)
    rows = np.sqrt(squares / np.maximum(among.sum(-1, keepdims=True), 1))
    return np.maximum(np.spacing(np.abs(np.atleast_1d(actual))).astype(float), rows)


def inject(kind, actual, unit, size, rng, among=True):
    """The output with as much of the fault as moves some element by `size` units, and how far
    that element really moved once it was rounded. Only the elements `among` change."""
    x = np.atleast_1d(actual).astype(float)
    change = kind(x * among, rng) * among
    reach = np.max(np.abs(change) / unit)
    faulty = (x + change * min(1.0, size / reach if reach else 0.0)).astype(actual.dtype)
    return faulty.reshape(actual.shape), float(np.max(np.abs(faulty - x) / unit))


def index_after_a_tie(actual, scores, unit, afterwards, size, rng):
    """At one of the nearest ties, gives the index of a score that is about `size` units away.

    The fault's size is the least distance of any score that would give the same output.
    """
    ordered = -np.sort(-scores)[:, : actual.shape[1] + 1]
    gaps = -np.diff(ordered)
    row, place = np.unravel_index(rng.choice(np.argsort(gaps, None)[:8]), gaps.shape)
    distance = np.abs(scores[row] - ordered[row, place]) / unit[row, scores[row].argmax()]
    values = afterwards(np.arange(scores.shape[1]))
    faulty = actual.copy()
    faulty[row, place] = values[np.argmin(np.abs(distance - size))]
    return faulty, float(distance[values == faulty[row, place]].min())
