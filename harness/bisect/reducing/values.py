"""Source text for an operand's values: drawn from a distribution, or written out."""

import base64
import math
import textwrap
from string import Template

import numpy as np

from harness.core.expected import Array
from harness.core.snippet import literal

ACTUAL = "its own values"
ONES = "torch.ones($shape$dtype)"
_ZEROS, _NORMAL = "torch.zeros($shape$dtype)", "torch.randn($shape$dtype)"
_UNIFORM, _COUNTING = "torch.rand($shape$dtype)", "torch.arange($count$dtype)$reshaped"
_MOST_IN_A_LITERAL = 64
_MASK = -1e4  # values below this mark a mask, which random values cannot imitate


def draws_for(array: Array) -> list[str]:
    """Returns templates for what might stand in for these values, plainest first."""
    if not array.size:
        return [ONES]
    if array.dtype.kind == "b":
        return [ONES, _ZEROS, "torch.rand($shape) < 0.5", ACTUAL]
    low, high = array.min().item(), array.max().item()
    if array.dtype.kind != "f":
        spread = [f"torch.randint({low}, {high + 1}, $shape$dtype)"] * (low < high < 2**62)
        return [_ZEROS, ONES, _COUNTING, _full(low if low < 0 else high), *spread, ACTUAL]
    extremes = (_full(float(f"{end:.3g}")) for end in sorted({low, high}, key=abs, reverse=True))
    return list(dict.fromkeys([ONES, _NORMAL, imitation_of(array, _NORMAL), *extremes, ACTUAL]))


def imitation_of(array: Array, otherwise: str = ACTUAL) -> str:
    """Returns a draw with about the same range, for floats that are neither masks nor infinite."""
    if not array.size:
        return ONES
    if array.dtype.kind != "f" or not np.isfinite(array).all() or array.min() <= _MASK:
        return otherwise
    low, high = float(array.min()), float(array.max())
    if low == high:
        return ONES if low == 1 else _full(float(f"{low:.3g}"))
    draw, scale, offset = _UNIFORM, high - low, low
    if low < 0:
        draw, scale, offset = _NORMAL, float(array.std(dtype="f8")), float(array.mean(dtype="f8"))
    text = draw if 0.7 < scale < 1.4 else f"{draw} * {float(f'{scale:.1g}'):g}"
    if abs(offset) > scale / (4 if low < 0 else 50):
        text += f" {'+-'[offset < 0]} {float(f'{abs(offset):.2g}'):g}"
    return text


def _full(value: float) -> str:
    return f"torch.full($shape, {literal(value)}$dtype)"


def source_of(draw: str, array: Array, dtype: str | None, constant: str) -> tuple[str, str | None]:
    """Returns an expression, and the definition of `constant` if the expression needs it.

    `dtype` is None where the variant decides it.
    """
    shape, typed = list(array.shape), f", dtype={dtype}" if dtype else ""
    if draw != ACTUAL:
        words = {"shape": shape, "dtype": typed, "count": math.prod(shape)}
        reshaped = f".reshape({shape})" * (len(shape) != 1)
        return Template(draw).substitute(words, reshaped=reshaped), None
    if array.size <= _MOST_IN_A_LITERAL:
        # By way of text, each float has only the digits that its own type needs.
        short = array.astype(str).astype("f8") if array.dtype.kind == "f" else array
        return f"torch.tensor({literal(short.tolist())}{typed})", None
    stored = f"torch.{array.dtype.name}"
    text = f"torch.frombuffer(bytearray(base64.b64decode({constant})), dtype={stored})"
    text += f".reshape({shape})" + f".to({dtype})" * (dtype not in (None, stored))
    lines = textwrap.indent(base64.encodebytes(array.tobytes()).decode(), "    ")
    return text, f'{constant} = """\n{lines}"""\n'
