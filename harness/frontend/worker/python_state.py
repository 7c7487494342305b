"""Restores the Python objects that a program mutates, so that each evaluation starts afresh."""

import contextlib
import functools
import inspect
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
        elif slots := _slots(value):
            saved.append((value, slots))
    try:
        yield
    finally:
        for container, contents in saved:
            if isinstance(container, types.CellType):
                container.cell_contents = contents
            elif isinstance(container, list):
                list.__setitem__(container, slice(None), contents)
            elif not isinstance(container, dict):
                for name, value in contents.items():
                    if getattr(container, name, container) is not value:
                        object.__setattr__(container, name, value)
            elif not _same_items(container, contents):
                container.clear()
                container.update(contents)


def tensors_held_by(*roots: object) -> list[torch.Tensor]:
    return [value for value in _reachable(roots) if isinstance(value, torch.Tensor)]


def objects_held_by(*roots: object) -> dict[int, Any]:
    """Keyed by id. It keeps them alive, so that no new object can take the id of one."""
    return {id(value): value for value in _reachable(roots)}


def numbers_held_by(*roots: object) -> list[object]:
    """Includes flags and names. A value that is held in two places is listed twice."""
    holders = (value for value in _reachable(roots) if not isinstance(value, torch.Tensor))
    return [p for holder in holders for p in _parts(holder) if isinstance(p, int | float | str)]


def tensor_entries(*roots: object) -> list[tuple[dict[Any, Any], Any, torch.Tensor]]:
    """Returns each tensor that is an attribute or a dict's value, with its dict and key."""
    holders = (value for value in _reachable(roots) if isinstance(value, dict))
    return [(h, key, t) for h in holders for key, t in h.items() if isinstance(t, torch.Tensor)]


def attributes_of(value: object) -> dict[str, Any] | None:
    """Returns None for a value that can have none, such as a number or an array."""
    if isinstance(value, type | types.ModuleType):
        return None
    own, slots = getattr(value, "__dict__", None), _slots(value)
    return slots | own if isinstance(own, dict) else slots or None


def _slots(value: object) -> dict[str, Any]:
    kind: type = type(value)
    return {name: getattr(value, name) for name in _slot_names(kind) if hasattr(value, name)}


@functools.cache
def _slot_names(kind: type) -> list[str]:
    declaring = (vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    return [name for own in declaring for name, v in own.items() if inspect.ismemberdescriptor(v)]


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
    return [*_slots(value).values(), *([attributes] if isinstance(attributes, dict) else [])]
