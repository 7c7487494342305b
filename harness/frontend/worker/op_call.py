"""One call of an operation by the eager program, and its repetition on a lane."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import operations
from harness.frontend.worker.dtypes import QUANTISED
from harness.frontend.worker.lanes import Lanes, lane_type
from harness.frontend.worker.operations import Arguments
from harness.frontend.worker.survey import place


class OpCall(NamedTuple):
    op: OpOverload
    arguments: Arguments
    written: list[str]  # the names of the arguments that it updates in place
    real: list[Tensor]  # its results in the yardstick

    def on_lane(self, lanes: Lanes, lane: int, replaced: Any = ()) -> dict[str, Any]:
        """Returns a lane's arguments. `replaced` maps the ids of tensors to other values."""

        def convert(value: Any) -> Any:
            if isinstance(value, Tensor):
                return replaced[id(value)] if id(value) in replaced else lanes.get(value, lane)
            return lane_type(value, lane) if isinstance(value, torch.dtype) else value

        converted: dict[str, Any] = tree_map(convert, dict(self.arguments))
        converted |= tree_map_only(Tensor, torch.clone, only(converted, self.written))
        return converted

    def repeat(self, arguments: dict[str, Any]) -> list[Tensor]:
        """Calls it with other arguments, and checks that the result shapes match."""
        values = produced(operations.call(self.op, arguments), arguments, self.written)
        if [value.shape for value in values] != [tensor.shape for tensor in self.real]:
            cause = f"the shape of {place(self.op)} depends on how its operands are rounded"
            raise CellError(Status.UNSUPPORTED, cause)
        # Every lane quantises for itself, so that each takes its own side of a step.
        op, given = self.op, self.arguments
        quantises = self.real[0].dtype in QUANTISED and (
            operations.is_step(op, given) or operations.only_moves_data(op, given)
        )
        return [v.to(self.real[0].dtype).to(v.dtype) for v in values] if quantises else values


def produced(result: Any, arguments: Arguments, written: list[str]) -> list[Tensor]:
    return list({id(t): t for t in tensors_in((result, only(arguments, written)))}.values())


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def only(arguments: Arguments, names: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in names}


def is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
