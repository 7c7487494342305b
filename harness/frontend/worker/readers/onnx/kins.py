"""For each ONNX operation, the ATen operation that errs in the same way. See foreign.py."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from harness.frontend.worker.operations import FOREIGN_SAMPLER
from harness.frontend.worker.readers.foreign import Kin


def _each(names: str, kin: Kin) -> dict[str, Kin]:
    return dict.fromkeys(names.split(), kin)


_POINTWISE = {
    name: name.lower()
    for name in """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Elu Exp Floor Gelu Log
    Mish Mul Neg Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan
    Tanh""".split()  # noqa: SIM905
} | {
    "Celu": "elu",
    "Clip": "clamp",
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "HardSigmoid": "clamp",
    "Less": "lt",
    "LessOrEqual": "le",
    "Max": "maximum",
    "Min": "minimum",
    "Mod": "remainder",
    "Shrink": "threshold",
    "ThresholdedRelu": "threshold",
}
_KINS = {
    **{name: Kin(kin, "self other", is_pointwise=True) for name, kin in _POINTWISE.items()},
    **_each(
        """And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor IsInf IsNaN LeakyRelu Mean Not Or
        PRelu Softsign Sum Xor""",
        Kin("elementwise", "self other", is_pointwise=True),
    ),
    **_each(
        """CenterCropPad DepthToSpace Expand Flatten Identity Reshape SpaceToDepth Split Squeeze
        Tile Transpose Unsqueeze""",
        Kin("clone", "self *_"),
    ),
    **_each(
        "Compress GatherND MaxUnpool ReverseSequence Slice Trilu", Kin("roll", "self *indices")
    ),
    **_each("Gather GatherElements", Kin("gather", "self index")),
    **_each("ConstantOfShape EyeLike", Kin("full", "*_")),
    **_each("GlobalMaxPool MaxPool ReduceMax ReduceMin", Kin("amax", "self *_")),
    **_each("DynamicQuantizeLinear Hardmax QuantizeLinear", Kin("round")),
    **_each("Resize Upsample", Kin(FOREIGN_SAMPLER, "self *_")),
    **_each("GridSample RoiAlign", Kin(FOREIGN_SAMPLER)),
    "Attention": Kin("_scaled_dot_product_attention", "query key value"),
    "Concat": Kin("cat", "*tensors"),
    "DequantizeLinear": Kin("mul", "self other"),
    "OneHot": Kin("roll", "index _ self"),
    "Pad": Kin("constant_pad_nd", "self _ fill _"),
    "Where": Kin("where", "condition self other"),
}
_REDUCTIONS = {
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), "mean"),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceSumSquare"), "linalg_vector_norm"),
    **dict.fromkeys(("ReduceLogSum", "ReduceLogSumExp"), "logsumexp"),
    "ReduceProd": "prod",
    "ReduceSum": "sum",
}


def kin_of(name: str, attributes: Mapping[str, Any], operands: Sequence[Any]) -> Kin:
    """`attributes` includes the defaults."""
    if name in ("Resize", "Upsample") and attributes["mode"] == b"nearest":
        fills = attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
        return _KINS[name] if fills else _KINS["Identity"]
    if name == "Pad" and attributes.get("value"):  # an attribute is no operand, and has no tags
        return _KINS["MaxPool"]
    if name in _KINS:
        return _KINS[name]
    shape = tuple(operands[0].shape) if operands and operands[0] is not None else ()
    axis = attributes.get("axis", -1)
    if (terms := _terms_of_product(name, attributes, operands)) is not None:
        return Kin("mm", "self mat2 bias", {"terms": terms})
    if name in _REDUCTIONS:
        axes = attributes.get("axes") or [
            a for t in operands[1:] if t is not None for a in t.tolist()
        ]
        dims = tuple(axes or range(2 * name.startswith("Global"), len(shape)))
        terms = math.prod(shape[dim] for dim in dims)
        return Kin(_REDUCTIONS[name], "self *_", {"dim": dims, "terms": terms})
    match name:
        case "ArgMax" | "ArgMin":
            return Kin("argmax", "self", {"dim": axis})
        case "TopK":
            return Kin("topk", "self *_", {"dim": axis, "stable": True})
        case "Softmax" | "LogSoftmax":
            return Kin("_softmax" if name == "Softmax" else "_log_softmax", "self", {"dim": axis})
        case "CumSum":
            return Kin("cumsum", "self *_", {"dim": int(operands[1])})
        case "AveragePool" | "LpPool":
            kin = "avg_pool2d" if name == "AveragePool" else "linalg_vector_norm"
            return Kin(kin, "self", {"terms": math.prod(attributes["kernel_shape"])})
        case "LayerNormalization":
            return Kin("native_layer_norm", "input weight bias", {"normalized_shape": shape[axis:]})
        case "InstanceNormalization":
            return Kin("native_group_norm", "input", {"terms": math.prod(shape[2:])})
        case "RMSNormalization" | "LpNormalization":
            return Kin("norm", "self", {"terms": math.prod(shape[axis:])})
        case "GRU" | "LSTM" | "RNN":
            return Kin("recurrence", "self", {"terms": shape[-1] + operands[2].shape[-1]})
        case "DFT" | "STFT" | "Det" | "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss":
            return Kin("other", "self", {"terms": max(shape, default=1)})
    return Kin()


def _terms_of_product(
    name: str, attributes: Mapping[str, Any], operands: Sequence[Any]
) -> int | None:
    match name:
        case "MatMul" | "Gemm":
            return int(operands[0].shape[0 if attributes.get("transA") else -1])
        case "Conv":
            return math.prod(operands[1].shape[1:])
        case "ConvTranspose":
            channels, _, *window = operands[1].shape
            return int(channels // attributes["group"] * math.prod(window))
        case "Einsum" if len(operands) in (2, 3):
            return _summed_by(attributes["equation"].decode().replace(" ", ""), operands)
    return None


def _summed_by(equation: str, operands: Sequence[Any]) -> int:
    left, arrow, kept = equation.partition("->")
    sizes: dict[str, int] = {}
    for letters, operand in zip(left.split(","), operands, strict=True):
        first, _, last = letters.partition("...")
        sizes |= zip(first, operand.shape, strict=False)
        sizes |= zip(reversed(last), reversed(operand.shape), strict=False)
    summed = (n for k, n in sizes.items() if (k not in kept if arrow else left.count(k) > 1))
    return math.prod(summed)
