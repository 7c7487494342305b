import pytest


@pytest.fixture(autouse=True)
def own_gpu_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMERICS_GPU_LOCKS", str(tmp_path / "gpu-locks"))
