"""The pytest plugin. Until a project uses it, it only adds options, and imports no `harness`."""

from collections.abc import Callable, Generator
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

import pytest

from numerics_harness import clash

if TYPE_CHECKING:
    from harness.pytest_plugin.cells import Cells
    from harness.pytest_plugin.session import Session
    from harness.pytest_plugin.summary import Summary

# While pytest runs, the last of these gives `assert_matches` its session.
session_providers: "list[Callable[[], Session]]" = []
_CELLS = pytest.StashKey["Cells"]()
_RUNNING = pytest.StashKey[pytest.Item]()
_LISTS = {
    "backend": "a backend, such as llvm-cpu, vulkan or rocm:gfx942",
    "variant": "a variant, such as f16 or f32-upcast",
    "flag": "a flag for iree-compile, written --numerics-flag=--iree-...",
    "preset": "a named set of iree-compile flags",
    "device": "the device for its backend, such as hip://1",
    "updates": "in-place or returned: how an updated tensor leaves the function",
    "weights": "constants or parameters: how weights reach the compiler",
    "decompositions": "minimal or turbine: the operations that are decomposed in export",
    "input": "a tensor for each argument of the MLIR files",
    "expected": "an expected tensor for each result of the MLIR files",
    "parameters": "a parameter archive for the MLIR files, as [SCOPE=]FILE",
    "function": "a function of the MLIR files; several are called in order",
    "config": "a config of iree-test-suites",
}
_SINGLES = {
    "iree": "a release, or a build directory",
    "launcher": "a command prefix for iree-run-module",
    "baseline": "the accepted results (default: golden/)",
    "out": "an empty directory for the run",
    "require": "executed or hardware: fail cells that do not meet this",
    "against": "the reference backend when there are no expected values",
}
_FOR_FILES = ("files", "input", "expected", "parameters", "config", "function", "against")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("numerics", "PyTorch programs compiled with IREE")
    for name, text in _LISTS.items():
        group.addoption(f"--numerics-{name}", action="append", help=f"{text} (repeatable)")
    bare: dict[str, Any] = {"nargs": "?", "const": "hardware"}
    for name, text in _SINGLES.items():
        group.addoption(f"--numerics-{name}", help=text, **bare if name == "require" else {})
    text = "the launcher is an emulator: mark results as emulated"
    group.addoption("--numerics-launcher-emulates", action="store_true", help=text)
    text = "run each case's gradient program"
    group.addoption("--numerics-backward", action="store_true", help=text)
    text = "collect the cases of iree-test-suites, and the MLIR files named on the command line"
    group.addoption("--numerics-files", action="store_true", help=text)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(args: list[str]) -> Generator[None, object, object]:
    # A bare --numerics-require must not take the next argument as its value.
    for n, word in enumerate(args):
        if word == "--numerics-require" and args[n + 1 : n + 2] not in (["executed"], ["hardware"]):
            args[n] += "=hardware"
    try:
        return (yield)
    except Exception as error:
        if error.__cause__ and (message := clash.behind(error)):
            error.__cause__.add_note(message)
        raise


@pytest.hookimpl(tryfirst=True, wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _note_clash(report, getattr(report, "call", None))
    return report


def _note_clash(
    report: pytest.CollectReport | pytest.TestReport, call: pytest.CallInfo[Any] | None
) -> None:
    if call and call.excinfo and (message := clash.behind(call.excinfo.value)):
        report.sections.append(("numerics", message))


def _options(config: pytest.Config) -> dict[str, Any]:
    fields = {name: name if name == "expected" else name.removesuffix("s") + "s" for name in _LISTS}
    lists = {field: config.getoption(f"--numerics-{name}") for name, field in fields.items()}
    singles = (*_SINGLES, "launcher_emulates", "backward")
    return lists | {name: config.getoption(f"numerics_{name}") for name in singles}


def _cells(config: pytest.Config) -> "Cells":
    if _CELLS not in config.stash:
        if message := clash.if_hidden():
            raise pytest.UsageError(f"numerics: {message}")
        from harness.pytest_plugin.cells import Cells

        config.stash[_CELLS] = Cells(config, _options(config))
    return config.stash[_CELLS]


def pytest_configure(config: pytest.Config) -> None:
    session_providers.append(lambda: _cells(config).session_for(config.stash.get(_RUNNING, None)))
    config.add_cleanup(session_providers.pop)  # type: ignore[arg-type]
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Controller(config), "numerics-controller")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    # Opt-in, since other plugins collect these files too, including the suite's own.
    if any(parent.config.getoption(f"--numerics-{name}") for name in _FOR_FILES):
        cells = _cells(parent.config)
        from harness.pytest_plugin.items import MlirFile, is_mlir_file

        if is_mlir_file(file_path, parent.session):
            return MlirFile.from_parent(parent, path=file_path, cells=cells)
    if file_path.suffix != ".toml" or file_path.parent.name != "cases" or clash.if_hidden():
        return None
    from harness.pytest_plugin.items import CatalogueFile, is_catalogue_file

    if not is_catalogue_file(file_path):
        return None
    return CatalogueFile.from_parent(parent, path=file_path, cells=_cells(parent.config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> Any:
    is_case = type(obj) is FunctionType and "__numerics_case__" in vars(obj)
    if not is_case or not isinstance(collector, pytest.Module):
        return None
    from harness.pytest_plugin.items import items_of_function

    return items_of_function(collector, name, obj, _cells(collector.config))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for field in ("backend", "variant"):
        if f"numerics_{field}" in metafunc.fixturenames:
            values = (getattr(cell, field) for cell in _cells(metafunc.config).templates)
            metafunc.parametrize(f"numerics_{field}", list(dict.fromkeys(values)), indirect=True)


@pytest.fixture
def numerics_backend(request: pytest.FixtureRequest) -> str:
    """Runs the test once for each selected backend."""
    return str(request.param)


@pytest.fixture
def numerics_variant(request: pytest.FixtureRequest) -> str:
    """Runs the test once for each selected variant."""
    return str(request.param)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[_RUNNING] = item


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _note_clash(report, call)
    if _CELLS in item.config.stash:
        item.config.stash[_CELLS].attach_results(report)
    return report


class _Controller:
    """Collects results in pytest's main process, including those from xdist workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._summary: Summary | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if any(_options(self._config).values()):
            _cells(self._config).check_request()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if results := getattr(report, "numerics", None):
            from harness.pytest_plugin.summary import Summary

            self._summary = self._summary or Summary(self._config, _cells(self._config))
            self._summary.add(results)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._summary:
            stopped = session.shouldfail or session.shouldstop or exitstatus not in (0, 1)
            self._summary.finish(complete=not stopped)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            self._summary.show(terminalreporter)
