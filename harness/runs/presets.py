"""Named sets of compiler flags, which can differ by backend."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import harness.iree
from harness.backends.registry import parse_backend
from harness.system.files import read_toml
from harness.values.errors import UsageError, suggestion


def all_presets(own: Mapping[str, Any]) -> dict[str, Any]:
    built_in = read_toml(Path(harness.iree.__file__).with_name("presets.toml"), "preset file")
    return {**built_in, **own}


def preset_flags(name: str, own: Mapping[str, Any], backend: str, target: str) -> list[str]:
    """`backend` is a backend's own name, and `target` what it resolved to."""
    presets = all_presets(own)
    if name not in presets:
        raise UsageError(
            f"unknown preset '{name}'.{suggestion(name, presets)} "
            f"The presets: {', '.join(presets)}."
        )
    preset = presets[name]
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
