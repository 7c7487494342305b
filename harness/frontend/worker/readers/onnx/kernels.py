"""Computes one ONNX operation with `onnx.reference`, and has onnxruntime confirm the result.

Both have faults. onnxruntime lacks float64 for many operations, so it cannot be the reference.
"""

import contextlib
import os
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from harness.core.expected import Array
from harness.frontend.worker.readers import foreign
from harness.frontend.worker.readers.errors import Undecided
from harness.frontend.worker.user_code import current_place

# The share of a result's size by which onnxruntime's approximations may differ.
_TOLERANCE = 1e-4
_OLDEST_RUNTIME_OPSET = 7
# These round coordinates, so their error grows with the size of the image.
_SAMPLERS = frozenset({"DeformConv", "GridSample", "Resize", "RoiAlign", "Upsample"})
# onnx.reference loops over their elements in Python, so the trials take onnxruntime's kernel.
_SLOW = _SAMPLERS | {"AveragePool", "Col2Im", "ConvTranspose", "LpPool", "MaxPool"}


class _Double(np.ndarray[Any, Any]):
    """Stays in float64 where a kernel casts to float32, as the norms do."""

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        stays = self.dtype == np.float64 and dtype == np.float32
        return super().astype(self.dtype if stays else dtype, *args, **options)


class Kernel:
    """The kernel for one evaluation of a node. It cross-checks its first call."""

    def __init__(self, node: onnx.NodeProto, opset: int, *, is_step: bool) -> None:
        self._node, self._opset, self._is_step = node, opset, is_step
        self._is_confirmed: bool | None = None
        foreign.sources_used.add(
            "onnx.reference's kernels, cross-checked where onnxruntime has one"
        )

    def __call__(self, operands: list[Any], types: list["np.dtype[Any]"]) -> Sequence[Array]:
        if self._is_confirmed and self._node.op_type in _SLOW and types[0] == np.float32:
            return self._by_runtime(operands)
        results = self._by_reference(operands, types[0])
        if self._is_confirmed is None:
            self._is_confirmed = self._confirm(operands, results)
        return results

    def _by_reference(self, operands: list[Any], result_type: "np.dtype[Any]") -> list[Array]:
        node = onnx.NodeProto()
        node.CopyFrom(self._node)
        if node.op_type.endswith("Window"):  # no operand tells it the lane's type
            own = helper.np_dtype_to_tensor_dtype(result_type)
            kept = [each for each in node.attribute if each.name != "output_datatype"]
            node.ClearField("attribute")
            node.attribute.extend([*kept, helper.make_attribute("output_datatype", own)])
        feeds = self._feeds(operands)
        feeds |= {name: a.view(_Double) for name, a in feeds.items() if a.dtype == np.float64}
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(_model(node, feeds, self._opset)).run(None, feeds)
        return [np.asarray(result) for result in results]

    def _by_runtime(self, operands: list[Any]) -> list[Array]:
        node, feeds = self._node, self._feeds(operands)
        since = onnx.defs.get_schema(node.op_type, self._opset).since_version
        # The same definition, in an opset that onnxruntime is most likely to know.
        opset = min(self._opset, max(since, _OLDEST_RUNTIME_OPSET))
        return list(_session(_model(node, feeds, opset).SerializeToString()).run(None, feeds))

    def _feeds(self, operands: list[Any]) -> dict[str, Array]:
        if self._node.op_type in ("Resize", "Upsample"):  # sizes follow from scales in float32
            operands = [operands[0], *_as(np.float32, operands[1:])]
        return {name: a for name, a in zip(self._node.input, operands, strict=True) if name}

    def _confirm(self, operands: list[Any], results: list[Array]) -> bool:
        """Returns False if onnxruntime cannot run the node. Raises Undecided if it disagrees."""
        for own in (operands, _as(np.float32, operands)):
            try:
                others = self._by_runtime(own)
                break
            except Exception:  # its errors have no common class
                continue
        else:
            return False
        floats = (a for a in operands if a is not None and a.dtype.kind == "f" and a.size)
        # Terms may cancel. The median leaves out masks.
        floor = 0.01 * max((_median_size(a) for a in floats), default=0.0)
        if self._node.op_type in _SAMPLERS:
            floor += 0.01 * max(operands[0].shape) * _median_size(operands[0])
        for index, (ours, other) in enumerate(zip(results, others, strict=True)):
            difference = self._difference(ours, other, floor)
            if difference and ours.dtype == np.float32 and ours.shape == other.shape:
                with contextlib.suppress(Exception):  # is the operation merely ill-conditioned?
                    exact = self._by_reference(_as(np.float64, operands), np.dtype(np.float64))
                    error = np.nan_to_num(np.abs(ours - exact[index]), posinf=0).max()
                    difference = self._difference(ours, other, floor + 16 * error / _TOLERANCE)
            if difference:
                place = current_place(f"onnx.{self._node.op_type}")
                raise Undecided(f"onnx.reference and onnxruntime disagree on {place}: {difference}")
        return True

    def _difference(self, ours: Array, other: Array, floor: float) -> str | None:
        if ours.shape != other.shape:
            return f"they give the shapes {list(ours.shape)} and {list(other.shape)}"
        if not ours.size:
            return None
        if ours.dtype.kind == "f":
            limit = _TOLERANCE * (_median_size(ours) + floor)
            differs = ~np.isclose(other, ours, rtol=_TOLERANCE, atol=limit, equal_nan=True)
        else:
            differs = ours != other
        # Two right kernels may put a rare element on either side of a step.
        if not differs.any() or (self._is_step and differs.mean() < _TOLERANCE):
            return None
        first = np.argmax(differs)
        values = f"{ours.flat[first]:.6g} against {other.flat[first]:.6g}"
        return f"{np.count_nonzero(differs):,} of {ours.size:,} elements differ, such as {values}"


def _as(real: type, operands: list[Any]) -> list[Any]:
    return [a.astype(real) if a is not None and a.dtype.kind == "f" else a for a in operands]


def _median_size(array: Array) -> float:
    sample = np.abs(array.flat[:: array.size // 1000 + 1])
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.median(sample)) if sample.size else 0.0


def _model(node: onnx.NodeProto, feeds: dict[str, Array], opset: int) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(
        helper.make_graph([node], "node", inputs, outputs),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
    )


@lru_cache(256)
def _session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to its makers, from its import on
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
