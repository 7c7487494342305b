import contextlib
import functools
import json
import os
import sys
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path

import jinja2
import platformdirs
import pytest
from hypothesis import settings

from harness.backends.registry import parse_backend
from harness.baselines.file import Baseline
from harness.cli import main as cli_main
from harness.cli.main import main
from harness.iree import compiler, releases
from harness.iree.toolchain import SUBSTITUTES, Toolchain, find_toolchain
from harness.system import host
from harness.system.cache import cache_directory, key_of
from harness.system.files import shipped
from tests.scripted import ScriptedToolchain
from tests.toolchains import reusing_modules

pytest_plugins = ["pytester"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SAMPLES = Path(__file__).parent / "samples"


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left idle at the end."""
    longest = [
        "test_smoke",
        "test_dask",
        "test_verdicts",
        "test_docs",
        "test_cells",
        "test_browser",
    ]
    items.sort(key=lambda i: longest.index(i.path.stem) if i.path.stem in longest else len(longest))


def require(condition, what):
    """In CI a missing tool is a failure. Elsewhere it is a skip."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory, worker_id):
    """An empty cache, shared by all workers.

    What takes long to make outlives the session: releases, the emulator, and compiled modules.
    """
    base = tmp_path_factory.getbasetemp()
    directory = (base if worker_id == "master" else base.parent) / "cache"
    directory.mkdir(exist_ok=True)
    kept = {name: cache_directory() / name for name in ("toolchains", "emulator")}
    kept["compiled"] = Path(__file__).parents[1] / ".pytest_cache" / key_of(host.cpu_identity())
    for name, place in kept.items():
        place.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another worker was first
            (directory / name).symlink_to(place)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMERICS_CACHE", str(directory))
        patch.setenv("NUMERICS_CACHE_GB", "inf")
        # pytester moves HOME, and lavapipe and the disassembler would go missing with it.
        patch.setenv("XDG_DATA_HOME", str(platformdirs.user_data_path()))
        patch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
        yield directory


@pytest.fixture(scope="session", autouse=True)
def economies(cache):
    """Hundreds of runs share a process here, and pytest's own workers keep the cores busy."""
    load, known = Baseline.load, shipped("golden") / "baseline.toml"
    shipped_baseline = functools.cache(lambda: load(known))
    compile_template, templates = jinja2.Environment.compile, {}

    def compile_once(environment, source, name=None, *more, **options):
        if (source, name) not in templates:
            templates[source, name] = compile_template(environment, source, name, *more, **options)
        return templates[source, name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host, "cpu_count", lambda: 1)  # a test of concurrency gives --jobs
        patch.setattr(Baseline, "load", lambda p: shipped_baseline() if p == known else load(p))
        patch.setattr(Toolchain, "compile", reusing_modules(Toolchain.compile, cache))
        patch.setattr(jinja2.Environment, "compile", compile_once)
        yield


@pytest.fixture(autouse=True)
def flags_are_trusted(request, monkeypatch):
    """Trying each set of flags first doubles a small test's compilations."""
    if not request.node.get_closest_marker("checks_flags"):
        monkeypatch.setattr(compiler, "check_request", lambda *_: None)


@pytest.fixture(autouse=True)
def internal_errors_are_raised(monkeypatch):
    """Their exit status is 1, which a test could take for a mismatch. Returns the real handler."""

    def raise_it(error):
        raise error

    real = cli_main._report_internal
    monkeypatch.setattr(cli_main, "_report_internal", raise_it)
    return real


@pytest.fixture(scope="session")
def vulkan_device(cache):
    devices = parse_backend("vulkan")[0].devices(find_toolchain(None))
    require(devices, "a Vulkan device: run `numerics doctor --install-lavapipe`")
    return devices[0]


@pytest.fixture
def scripted(monkeypatch):
    """Puts a scripted toolchain in the place of the installed one, or of a `version`."""
    real, versions = find_toolchain(None), []

    def install(*faults, version=None, lacks=()):
        toolchain = ScriptedToolchain.like(real, *faults, version=version, lacks=lacks)
        monkeypatch.setitem(SUBSTITUTES, version, toolchain)
        versions.extend(filter(None, [version]))
        return toolchain

    install()
    monkeypatch.setattr(releases, "released", lambda **_: versions)
    return install


@pytest.fixture
def inner_pytest(pytester, monkeypatch):
    """Runs pytest in this process, where torch and its worker are loaded already."""

    def forget_the_tests_own(_snapshot):
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if module else None
            if file and Path(file).is_relative_to(pytester.path.parent):
                del sys.modules[name]

    # pytester would unload torch too, which cannot be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_the_tests_own)
    return lambda *words: pytester.runpytest_inprocess(*map(str, words))


@pytest.fixture
def fresh_pytest(pytester, monkeypatch):
    """Runs pytest in a new process, with no plugin but the one that pyproject.toml declares."""
    project = tomllib.loads((SAMPLES.parents[1] / "pyproject.toml").read_text())["project"]
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    plugin = project["entry-points"]["pytest11"]["numerics"]
    return functools.partial(pytester.runpytest_subprocess, "-p", plugin)


@dataclass
class Answer:
    status: int
    out: str
    err: str
    directory: Path | None = None

    @property
    def results(self):
        lines = (self.directory / "results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    @property
    def result(self):
        (only,) = self.results
        return only

    @property
    def text(self):
        """Standard output, whatever way its lines were wrapped."""
        return " ".join(self.out.split())


class Numerics:
    """The command line, in this process, so that all tests share one import of torch."""

    def __init__(self, directory, capsys):
        self.directory, self._capsys, self._runs = directory, capsys, 0

    def __call__(self, *words):
        self._capsys.readouterr()
        return Answer(main([str(word) for word in words]), *self._capsys.readouterr())

    def run(self, *words, backend="llvm-cpu", variant="f16"):
        self._runs += 1
        out = self.directory / f"run{self._runs}"
        cells = [
            *(["--backend", backend] * bool(backend)),
            *(["--variant", variant] * bool(variant)),
        ]
        answer = self("run", *words, *cells, "--out", out)
        answer.directory = out
        return answer

    def write(self, source, name="my_cases.py"):
        """A case file, with the usual imports on its first line."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("import harness, torch\n" + textwrap.dedent(source).lstrip("\n"))
        return name


@pytest.fixture
def numerics(tmp_path, monkeypatch, capsys):
    """Works in an empty directory."""
    monkeypatch.chdir(tmp_path)
    return Numerics(tmp_path, capsys)
