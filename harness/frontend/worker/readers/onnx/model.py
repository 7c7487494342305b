"""An ONNX model as a function of tensors."""

from pathlib import Path
from typing import Any

import onnx
from torch import Tensor

from harness.frontend.worker.readers.onnx.evaluation import Scope, opset_of
from harness.frontend.worker.readers.onnx.protos import Graph, dtype_of


class Model:
    # Without a __dict__, the graph is not taken for the program's state.
    __slots__ = ("_dtypes", "_graph", "_scope")

    def __init__(self, path: Path) -> None:
        model = onnx.ModelProto.FromString(path.read_bytes())
        self._graph, self._scope = Graph(model.graph), Scope(opset_of(model), names_nodes=True)
        types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
        self._dtypes = [dtype_of(types[name]) for name in self._graph.inputs]

    def __call__(self, *inputs: Tensor) -> list[Any]:
        arguments = [tensor.to(dtype) for tensor, dtype in zip(inputs, self._dtypes, strict=True)]
        return self._scope.run(self._graph, arguments)
