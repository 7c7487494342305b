"""Named sets of compiler flags, which can differ by backend."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import harness.iree
from harness.backends.registry import parse_backend
from harness.core.errors import UsageError, suggestion
from harness.system.files import read_toml


def all_presets(own: Mapping[str, Any]) -> dict[str, Any]:
    return {**_built_in("presets.toml"), **own}


def preset_flags(name: str, own: Mapping[str, Any], backend: str, target: str) -> list[str]:
    """Returns a preset's flags for a backend (its bare name) and the target it resolved to."""
    presets = all_presets(own)
    if name not in presets:
        near = suggestion(name, presets)
        raise UsageError(f"unknown preset '{name}'.{near} The presets: {', '.join(presets)}.")
    return _flags_for(name, presets[name], backend, target)


def candidate_fix_flags(backend: str, target: str) -> list[str]:
    return _flags_for("cures", _built_in("cures.toml"), backend, target)


def _built_in(file: str) -> dict[str, Any]:
    return read_toml(Path(harness.iree.__file__).with_name(file), "flag table")


def _flags_for(name: str, preset: Any, backend: str, target: str) -> list[str]:
    flags: list[str] = []
    for key, values in preset.items() if isinstance(preset, dict) else [("flags", preset)]:
        if not isinstance(values, list) or not all(isinstance(flag, str) for flag in values):
            raise UsageError(f"`{key}` of the preset '{name}' must be a list of strings.")
        if key == "flags":
            flags[:0] = values
            continue
        try:
            meant, named = parse_backend(key)
        except UsageError as error:
            raise UsageError(f"preset '{name}' takes `flags` and backends: {error}") from None
        if meant.name == backend and named in (None, target):
            flags += values
    return flags
