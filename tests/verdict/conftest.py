import gc

import pytest


@pytest.fixture(autouse=True)
def earlier_objects_are_frozen():
    """As in the worker: a `Program` searches all other objects for its tensors."""
    gc.freeze()
