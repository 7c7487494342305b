"""Lists the tensors in what a program returns."""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker import python_state


def tensors_in(value: Any, given: Collection[int]) -> list[Tensor]:
    """`given` has the ids of the objects that the program held or was given before the call.

    Such an object, like a KV cache that is handed back, is state: it is judged by what was updated
    or stored in it. The attributes of any other object are outputs.
    """

    def walk(value: Any, within: tuple[int, ...], is_attribute: bool) -> Iterator[Tensor]:
        if isinstance(value, Tensor):
            yield value
            return
        if value is None or id(value) in within or (is_attribute and isinstance(value, nn.Module)):
            return
        if isinstance(value, Mapping | tuple | list | deque):
            parts = list(value.values() if isinstance(value, Mapping) else value)
            is_attribute |= dataclasses.is_dataclass(value)
        elif dataclasses.is_dataclass(value):
            parts, is_attribute = [getattr(value, f.name) for f in dataclasses.fields(value)], True
        elif (attributes := python_state.attributes_of(value)) is not None:
            parts, is_attribute = [] if id(value) in given else list(attributes.values()), True
        elif is_attribute:  # a name, a size or a setting
            return
        else:
            raise _refusal(type(value).__name__)
        for part in parts:
            yield from walk(part, (*within, id(value)), is_attribute)

    return list(walk(value, (), False))


def _refusal(kind: str) -> CellError:
    start = f"the program returned a {kind}. Return tensors, alone or in tuples, lists, dicts or "
    return CellError(Status.CASE_ERROR, f"{start}objects", signature_text=f"{start}dataclasses")
