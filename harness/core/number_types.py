"""The table of number types, which the rest of the harness reads. Importing it loads no numpy."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class NumberType:
    name: str  # in numpy, or in ml_dtypes
    torch: str | None  # None where a PyTorch case cannot take or return it
    mlir: str
    safetensors: str
    bytes: int
    lowest: float
    largest: float
    eps: float = 0.0  # zero for integers
    smallest_normal: float = 0.0
    flushes_subnormals: bool = False  # a device may flush them to zero, which is not an error
    in_numpy: bool = True  # if not, .npy cannot hold it, and it is passed to IREE as raw bytes
    iree_threshold: float = 0.0  # iree-run-module's default tolerance for an expected output

    @property
    def dtype(self) -> "np.dtype[Any]":
        # ml_dtypes takes a second to import, a third of an unchanged rerun.
        library = importlib.import_module("numpy" if self.in_numpy else "ml_dtypes")
        scalar = getattr(library, "bool_" if self.name == "bool" else self.name)
        dtype: np.dtype[Any] = importlib.import_module("numpy").dtype(scalar)
        return dtype

    @property
    def is_narrow(self) -> bool:
        """Whether it is a floating type with less precision than float32."""
        return self.eps > FLOAT32.eps

    @property
    def is_quantised(self) -> bool:
        """Whether it is a floating type so coarse that rounding to it is a step, and not noise."""
        return self.eps > BFLOAT16.eps


def _float(name: str, mlir: str, exponent: int, mantissa: int, **rest: Any) -> NumberType:
    """Returns an IEEE-style type with the given exponent and mantissa widths."""
    eps, bias, size = 2.0**-mantissa, 2 ** (exponent - 1) - 1, (1 + exponent + mantissa) // 8
    largest, smallest = (2 - eps) * 2.0**bias, 2.0 ** (1 - bias)
    return NumberType(
        name, name, mlir, mlir.upper(), size, -largest, largest, eps, smallest, **rest
    )


def _float8(form: str, in_files: str, largest: float, bias: int) -> NumberType:
    """`form` is as in e4m3fn. Only e5m2 has an infinity; the others use its codes for numbers."""
    name, eps = f"float8_{form}", 2.0 ** -int(form[3])
    mlir, smallest = f"f8{form.upper()}", 2.0 ** (1 - bias)
    figures = -largest, largest, eps, smallest
    return NumberType(name, name, mlir, in_files, 1, *figures, in_numpy=False)


def _signed(bits: int) -> NumberType:
    name, half = f"int{bits}", 2 ** (bits - 1)
    return NumberType(name, name, f"i{bits}", f"I{bits}", bits // 8, -half, half - 1)


def _unsigned(bits: int) -> NumberType:
    in_torch = "uint8" if bits == 8 else None  # PyTorch barely supports the wider ones
    return NumberType(f"uint{bits}", in_torch, f"ui{bits}", f"U{bits}", bits // 8, 0, 2**bits - 1)


NUMBER_TYPES = (
    FLOAT16 := _float("float16", "f16", 5, 10, iree_threshold=1e-3),
    BFLOAT16 := _float(
        "bfloat16", "bf16", 8, 7, flushes_subnormals=True, in_numpy=False, iree_threshold=1e-2
    ),
    FLOAT32 := _float("float32", "f32", 8, 23, flushes_subnormals=True, iree_threshold=1e-4),
    FLOAT64 := _float("float64", "f64", 11, 52, flushes_subnormals=True, iree_threshold=1e-4),
    _float8("e4m3fn", "F8_E4M3", 448, 7),
    _float8("e4m3fnuz", "F8_E4M3FNUZ", 240, 8),
    _float8("e5m2", "F8_E5M2", 57344, 15),
    _float8("e5m2fnuz", "F8_E5M2FNUZ", 57344, 16),
    NumberType("bool", "bool", "i1", "BOOL", 1, 0, 1),
    *map(_signed, (8, 16, 32, 64)),
    *map(_unsigned, (8, 16, 32, 64)),
)
BY_NAME = {each.name: each for each in NUMBER_TYPES}
# The torch dialect writes a signed integer as si8.
BY_MLIR = {each.mlir: each for each in NUMBER_TYPES}
BY_MLIR |= {f"s{each.mlir}": each for each in NUMBER_TYPES if each.lowest < 0 and not each.eps}


def is_floating(dtype: "np.dtype[Any]") -> bool:
    return dtype.name in BY_NAME and BY_NAME[dtype.name].eps > 0


def mlir_name(name: str) -> str:
    """Returns the MLIR name of a numpy type, or `name` itself if it is not in the table."""
    return BY_NAME[name].mlir if name in BY_NAME else name
