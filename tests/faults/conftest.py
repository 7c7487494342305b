import pytest

from tests.toolchains import build_tree


@pytest.fixture(autouse=True)
def own_gpu_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMERICS_GPU_LOCKS", str(tmp_path / "gpu-locks"))


@pytest.fixture(scope="session")
def shared_tree(tmp_path_factory):
    return build_tree(tmp_path_factory.mktemp("build"), runtime='eval "$RUNTIME_SCRIPT"')


@pytest.fixture
def with_runtime(shared_tree, monkeypatch):
    """A toolchain whose runtime follows a script. All share a compiler, and so their modules."""

    def scripted(script):
        monkeypatch.setenv("RUNTIME_SCRIPT", script)
        return shared_tree

    return scripted
