import pytest

from tests.history.synthetic import Nights


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "history")
