import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.system.cache import Cache, key_of


class Maker:
    calls = 0

    def __call__(self, directory):
        self.calls += 1
        (directory / "data").write_bytes(b"x" * 1000)


def test_an_entry_is_made_once_by_many_threads(tmp_path):
    make = Maker()
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: Cache(tmp_path).entry("modules", "k", make), range(32)))
    assert (len(found), make.calls) == (1, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: (d / "data").write_bytes(b"x" * 999 + b"y"),
        lambda d: (d / "data").unlink(),
        lambda d: (d / "seal.json").write_text("{"),
        lambda d: (d / "stray").touch(),
    ],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    make = Maker()
    damage(Cache(tmp_path).entry("modules", "k", make))
    assert (Cache(tmp_path).entry("modules", "k", make) / "data").read_bytes() == b"x" * 1000
    assert make.calls == 2


def test_an_entry_that_is_out_of_date_stays_whole_for_whoever_still_uses_it(tmp_path):
    def entry(version):
        return Cache(tmp_path).entry(
            "bundles",
            "k",
            lambda directory: (directory / "data").write_text(version),
            is_current=lambda directory: (directory / "data").read_text() == version,
        )

    old, new = entry("old"), entry("new")
    assert [(directory / "data").read_text() for directory in (old, new)] == ["old", "new"]
    assert entry("new") == new


def test_the_least_recently_used_go_first_but_never_one_in_use(tmp_path):
    cache = Cache(tmp_path)
    entries = [cache.entry("bundles", key_of(name), Maker()) for name in "abc"]
    for age, entry in zip((8000, 9000, 7000), entries, strict=True):
        os.utime(entry, (time.time() - age,) * 2)
    cache.trim(2500)
    assert [entry.exists() for entry in entries] == [True, False, True]
    other_run = Cache(tmp_path)
    other_run.entry("bundles", key_of("a"), Maker())
    cache.trim(0)
    assert [entry.exists() for entry in entries] == [True, False, False]


def test_two_processes_make_an_entry_once(tmp_path):
    code = f"""
import pathlib, time
from harness.system.cache import Cache
cache = Cache(pathlib.Path({str(tmp_path)!r}))
for key in "abcdefgh":
    cache.entry("modules", key, lambda _: time.sleep(0.1) or print(key))
"""
    runs = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in "12"]
    made = b"".join(run.communicate()[0] for run in runs)
    assert sorted(made.decode().split()) == list("abcdefgh")
