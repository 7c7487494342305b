"""Variants: the precisions in which a case can run."""

from dataclasses import dataclass

from harness.core.errors import UsageError, suggestion
from harness.core.number_types import BFLOAT16, FLOAT16, FLOAT32, NumberType


@dataclass(frozen=True)
class Variant:
    name: str
    storage: NumberType | None  # the type of floating inputs and weights; None casts nothing
    upcast: bool = False  # the whole program computes in float32
    wide_sums: bool = False  # only operations that sum compute in float32

    @property
    def is_wide(self) -> bool:
        return self.upcast or self.storage == FLOAT32


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("f16", FLOAT16),
        Variant("f32-upcast", FLOAT16, upcast=True),
        Variant("f32-accum", FLOAT16, wide_sums=True),
        Variant("bf16", BFLOAT16),
        Variant("f32", FLOAT32),
        Variant("as-is", None),
    )
}
DEFAULT_VARIANTS = ("f16", "f32-upcast")

# Root-cause search also tries f32 accumulation for the other low-precision variants.
ALL_VARIANTS = VARIANTS | {
    f"{name} with f32-accum": Variant(f"{name} with f32-accum", storage, wide_sums=True)
    for name, storage in (("bf16", BFLOAT16), ("as-is", None))
}
# Those of a file that was read back. Its inputs are rounded already, so they stay as they are.
WIDER_THAN_A_FILE = ("as-is with f32-accum", "as-is with f32-upcast")
ALL_VARIANTS[WIDER_THAN_A_FILE[1]] = Variant(WIDER_THAN_A_FILE[1], None, upcast=True)
# The more precise variants of each one, nearest first.
WIDER = {
    "f16": ("f32-accum", "f32-upcast"),
    "f32-accum": ("f32-upcast",),
    "bf16": ("bf16 with f32-accum", "f32"),
    "as-is": ("as-is with f32-accum", "f32"),
}


def variant_named(name: str) -> Variant:
    if name.lower() not in VARIANTS:
        near = suggestion(name.lower().replace("fp", "f"), VARIANTS)
        raise UsageError(f"unknown variant '{name}'.{near} The variants: {', '.join(VARIANTS)}.")
    return VARIANTS[name.lower()]
