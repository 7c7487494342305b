"""For each StableHLO operation, the ATen operation that errs in the same way. See foreign.py."""

import math
from collections.abc import Sequence

from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.foreign import Kin
from harness.frontend.worker.readers.stablehlo import attributes

# On floats, the ATen operation also gives the same result.
SAME_ON_FLOATS = {
    **{name: name for name in "abs atan2 ceil floor log maximum minimum rsqrt sqrt".split()},  # noqa: SIM905
    "add": "add",
    "cosine": "cos",
    "divide": "div",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "logistic": "sigmoid",
    "multiply": "mul",
    "negate": "neg",
    "power": "pow",
    "remainder": "fmod",
    "round_nearest_even": "round",
    "sine": "sin",
    "subtract": "sub",
    "tan": "tan",
    "tanh": "tanh",
}
_POINTWISE = {
    **SAME_ON_FLOATS,
    **dict.fromkeys(
        """and count_leading_zeros is_finite map not or popcnt shift_left shift_right_arithmetic
        shift_right_logical xor""".split(),  # noqa: SIM905
        "elementwise",
    ),
    "cbrt": "pow",
    "clamp": "clamp",
    "compare": "lt",
    "reduce_precision": "round",
    "round_nearest_afz": "round",
    "sign": "sign",
}
_KINS = {
    **{name: Kin(kin, "self other", is_pointwise=True) for name, kin in _POINTWISE.items()},
    **dict.fromkeys(("dynamic_slice", "reverse", "slice"), Kin("roll", "self *indices")),
    "concatenate": Kin("cat", "*tensors"),
    "dynamic_update_slice": Kin("slice_scatter", "self src *indices"),
    "gather": Kin("gather", "self index"),
    "pad": Kin("constant_pad_nd", "self fill"),
    "sort": Kin("amax"),
    "select": Kin("where", "condition self other"),
}
# The interpreter ends its process at any other operation.
INTERPRETED = frozenset(
    {*_KINS, "convolution", "dot_general", "reduce", "reduce_window", "scatter"}
    | {"select_and_scatter"}
)
_BY_COMBINER = {"add": "sum", "multiply": "prod", "maximum": "amax", "minimum": "amax"}


def kin_of(op: ir.Operation, operands: Sequence[Tensor]) -> Kin:
    name = op.name.removeprefix("stablehlo.")
    if name in _KINS:
        return _KINS[name]
    facts = {"terms": terms_of(op, operands)}
    if name in ("convolution", "dot_general"):
        return Kin("mm", "self mat2", facts)
    combiner = attributes.combiner(op)
    if name == "scatter" and combiner == "second":
        return Kin("roll", "self indices updates")
    kin = _BY_COMBINER.get(combiner or "", "other")
    if name == "reduce" and (dims := attributes.integers(op, "dimensions")):
        return Kin(kin, "self initial", {} if kin == "amax" else {"dim": tuple(dims), **facts})
    return Kin(kin, "self other updates", {} if kin == "amax" else facts)


def terms_of(op: ir.Operation, operands: Sequence[Tensor]) -> int:
    """Returns how many values at most go into one element of the result."""
    match op.name.removeprefix("stablehlo."):
        case "dot_general":
            dims = attributes.dot_dimensions(op, "lhs", "contracting")
        case "dot":
            dims = [-1]
        case "reduce":
            dims = attributes.integers(op, "dimensions")
        case "convolution":
            _, (_, *dims), _ = attributes.convolution_layouts(op)
            return math.prod(operands[1].shape[dim] for dim in dims)
        case "reduce_window" | "select_and_scatter":
            return math.prod(attributes.integers(op, "window_dimensions"))
        case "scatter":
            return max(operands[-1].shape, default=1)
        case _:
            return 1
    return math.prod(operands[0].shape[dim] for dim in dims)
