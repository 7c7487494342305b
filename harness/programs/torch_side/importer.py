"""IREE's importer, without the second that it spends on loading ml_dtypes for every builder."""

import importlib
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch  # noqa: F401  so that it never sees the stand-in

_IMPORTER, _SLOW = "iree.compiler.extras.fx_importer", "ml_dtypes"


@dataclass(frozen=True)
class _LateType:
    """numpy takes anything that has a `dtype` for that type."""

    name: str

    @property
    def dtype(self) -> Any:
        return np.dtype(getattr(importlib.import_module(_SLOW), self.name))


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> _LateType:
        if not name.startswith(("bfloat", "float")):
            raise AttributeError(name)
        return _LateType(name)


def _load() -> ModuleType:
    if _SLOW in sys.modules:
        return importlib.import_module(_IMPORTER)
    sys.modules[_SLOW] = _StandIn(_SLOW)
    try:
        return importlib.import_module(_IMPORTER)
    finally:
        del sys.modules[_SLOW]


fx_importer: Any = _load()
