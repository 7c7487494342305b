import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.system.cache import Cache, key_of
from tests.system.test_cache import Maker

USER = """
import sys
from pathlib import Path
from harness.system.cache import Cache
cache = Cache(Path(sys.argv[1]))
print(cache.entry("modules", sys.argv[2], lambda directory: None), flush=True)
input()
"""


@pytest.fixture
def root(numerics, monkeypatch):
    """A cache with two old entries, a release, and a file that is somebody else's."""
    root = numerics.directory / "own-cache"
    monkeypatch.setenv("NUMERICS_CACHE", str(root))
    monkeypatch.delenv("NUMERICS_CACHE_GB")
    for name in "ab":
        os.utime(Cache(root).entry("modules", key_of(name), Maker()), (time.time() - 60,) * 2)
    (root / "toolchains/3.10.0").mkdir(parents=True)
    (root / "scratch/thesis.tex").touch()
    return root


def names(directory):
    return [path.name for path in directory.iterdir()]


def test_show_and_clear(numerics, root):
    shown = numerics("cache").text
    assert shown.startswith(f"{root} modules 2 0.0 MB")
    assert "of 20 GB" in shown
    assert "3.10.0" in shown
    assert numerics("cache", "clear").status == 0
    assert (names(root / "modules"), names(root / "toolchains")) == ([], ["3.10.0"])
    numerics("cache", "clear", "--releases")
    assert (names(root / "toolchains"), names(root / "scratch")) == ([], ["thesis.tex"])


def test_clearing_spares_what_a_running_command_uses_but_not_a_killed_one(numerics, root):
    command = [sys.executable, "-c", USER, root, key_of("a")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        used = Path(user.stdout.readline().decode().strip())
        assert "a running command" in numerics("cache", "clear", "--releases").out
        assert [path for path in (root / "modules").iterdir() if path.is_dir()] == [used]
        assert (root / "toolchains/3.10.0").exists()
        user.kill()
    numerics("cache", "clear")
    assert not used.exists()


def test_no_cache_is_made_by_looking(numerics, monkeypatch):
    monkeypatch.setenv("NUMERICS_CACHE", "absent")
    assert [numerics("cache").status, numerics("cache", "clear", "--releases").status] == [0, 0]
    assert not Path("absent").exists()
