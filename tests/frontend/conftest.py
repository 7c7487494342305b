from pathlib import Path

import pytest

from harness.core.bundle import Bundle
from harness.core.cell import Cell, Settings
from harness.frontend.builder import Builder
from harness.frontend.cases import PythonCase
from harness.system.cache import Cache
from tests.conftest import SAMPLES


@pytest.fixture
def build(numerics, cache):
    def built(source=None, variant="f16", sample=None, seed=0, **params):
        file = SAMPLES / "sound.py" if sample else Path("my_cases.py").resolve()
        if source:
            numerics.write(source)
        cell = Cell(PythonCase("c", "c", str(file), sample or "c", params), variant, "", seed=seed)
        return Bundle.open(cell.case.build(cell, Builder(Cache(cache), Settings())))

    return built
