from pathlib import Path

import pytest

from harness.programs.builder import Builder
from harness.system.cache import Cache
from harness.values.cell import Case, Settings
from tests.conftest import SAMPLES


@pytest.fixture
def build(numerics, cache):
    def built(source=None, variant="f16", sample=None, seed=0, **params):
        file = SAMPLES / "sound.py" if sample else Path("my_cases.py").resolve()
        if source:
            numerics.write(source)
        case = Case("c", "c", str(file), sample or "c", params)
        return Builder(Cache(cache), Settings()).bundle(case, variant, seed)

    return built
