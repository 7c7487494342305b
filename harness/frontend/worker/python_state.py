"""Restores the Python objects that a program mutates, so that each evaluation starts afresh."""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch


@contextlib.contextmanager
def restored(*roots: object) -> Iterator[None]:
    saved: list[tuple[Any, Any]] = []
    for value in _reachable(roots):
        if isinstance(value, dict):
            saved.append((value, list(value.items())))
        elif isinstance(value, list):
            saved.append((value, list(value)))
        elif isinstance(value, types.CellType):
            saved += [(value, contents) for contents in _parts(value)]
    try:
        yield
    finally:
        for container, contents in saved:
            if isinstance(container, types.CellType):
                container.cell_contents = contents
            elif isinstance(container, list):
                list.__setitem__(container, slice(None), contents)
            elif not _same_items(container, contents):
                container.clear()
                container.update(contents)


def tensors_held_by(*roots: object) -> list[torch.Tensor]:
    return [value for value in _reachable(roots) if isinstance(value, torch.Tensor)]


def _reachable(roots: object) -> list[Any]:
    seen: dict[int, Any] = {}
    pending = [roots]
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, type | types.ModuleType):
            seen[id(value)] = value
            pending += [] if isinstance(value, torch.Tensor) else reversed(_parts(value))
    return list(seen.values())


def _same_items(mapping: dict[Any, Any], items: list[tuple[Any, Any]]) -> bool:
    return len(mapping) == len(items) and all(mapping.get(k, mapping) is v for k, v in items)


def _parts(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, types.CellType):
        with contextlib.suppress(ValueError):  # an empty cell
            return [value.cell_contents]
        return []
    if isinstance(value, types.FunctionType):
        return [*(value.__closure__ or ()), *(value.__defaults__ or ())]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    attributes = getattr(value, "__dict__", None)
    return [attributes] if isinstance(attributes, dict) else []
