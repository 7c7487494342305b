import numpy as np
import pytest

from tests.emulator.assembly import CHIPS, assemble


@pytest.fixture(scope="module", autouse=True)
def assembled(request, cache):
    """A module's SOURCES are what it checks against values of its own."""
    for chip in CHIPS:
        assemble(chip, getattr(request.module, "SOURCES", ()))


@pytest.fixture
def rng():
    with np.errstate(all="ignore"):
        yield np.random.default_rng(0)
