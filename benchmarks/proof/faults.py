"""Faults to inject into a sound output. Each returns the change that it would make in full."""

import numpy as np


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


def units(actual, expected):
    """For each element, the larger of its last place and PyTorch's RMS error over its row."""
    error = np.nan_to_num(expected.yardstick.astype(float) - expected.reference, posinf=0, neginf=0)
    rows = np.sqrt(np.square(np.atleast_1d(error)).mean(-1, keepdims=True))
    return np.maximum(np.spacing(np.abs(np.atleast_1d(actual))).astype(float), rows)


def inject(kind, actual, unit, size, rng):
    """The output with as much of the fault as moves some element by `size` units, and how far
    that element really moved once it was rounded."""
    x = np.atleast_1d(actual).astype(float)
    change = kind(x, rng)
    reach = np.max(np.abs(change) / unit)
    faulty = (x + change * min(1.0, size / reach if reach else 0.0)).astype(actual.dtype)
    return faulty.reshape(actual.shape), float(np.max(np.abs(faulty - x) / unit))
