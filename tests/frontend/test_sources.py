"""A bundle is made again when something that its case read has changed, and only then."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from harness.core.cell import Cell, Settings
from harness.frontend.builder import Builder
from harness.frontend.cases import PythonCase, job_for
from harness.system.cache import Cache
from tests.frontend.test_bundles import inputs_of


def test_a_bundle_is_rebuilt_exactly_when_something_that_it_read_changes(build, monkeypatch):
    Path("helper.py").write_text("SCALE = 1")
    Path("data.txt").write_text("1")
    source = """
        import os, helper
        @harness.case
        def c(k=1):
            open("builds.log", "a").write("x")
            value = k * helper.SCALE * int(open("data.txt").read()) * int(os.getenv("GAIN", "1"))
            value += 100 * os.path.exists("more.txt")
            return torch.neg, (torch.full((2,), float(value)),)
    """

    def state(**options):
        return inputs_of(build(**options))[0][0], len(Path("builds.log").read_text())

    assert state(source=source) == (1, 1)
    Path("unrelated.py").write_text("")
    assert state() == (1, 1)
    Path("helper.py").write_text("SCALE = 2")
    assert state() == (2, 2)
    Path("data.txt").write_text("3")
    assert state() == (6, 3)
    monkeypatch.setenv("GAIN", "5")
    assert state() == (30, 4)
    assert state(k=7) == (210, 5)
    assert state(seed=1) == (30, 6)
    assert state(source=source.replace("k * ", "-k * ")) == (-30, 7)
    Path("more.txt").touch()
    assert state() == (70, 8)


@pytest.fixture
def value_of(numerics, cache):
    """What an expression gives within a case. It is built once, however often it is asked for."""
    file, log = numerics.directory / "cases" / "reads.py", numerics.directory / "builds.log"

    def value(expression, imports=""):
        source = f"""
            import os, pathlib, subprocess; {imports}
            @harness.case
            def c():
                open("{log}", "a").write("x")
                return torch.neg, (torch.full((2,), float({expression})),)
        """
        numerics.write(source, file)
        job = job_for("reference", Cell(PythonCase("c", "c", str(file), "c"), "f32", ""))
        builder = Builder(Cache(cache), Settings())
        builder.run_job(job)
        builds = log.read_text()
        directory = builder.run_job(job)
        assert log.read_text() == builds
        return np.load(directory / "input_0.npy")[0]

    return value


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("module", ["helper", "models.helper"])
def test_another_helper_of_the_same_name(value_of, monkeypatch, module):
    stem = module.replace(".", "/")
    for number, place in enumerate(["good", "bad"]):
        write(f"{place}/{stem}.py", f"N = {number}")
        monkeypatch.syspath_prepend(place)
        assert value_of(f"{module}.N", f"import {module}") == number
    for number, shadow in enumerate([f"{stem}.py", f"{stem}/__init__.py"], 2):
        write(f"cases/{shadow}", f"N = {number}")
        assert value_of(f"{module}.N", f"import {module}") == number


def save_text(number):
    Path("data").write_text(str(number))


def save_safetensors(number):
    safetensors.numpy.save_file({"n": np.float32([number])}, "data")


def save_database(number):
    with closing(sqlite3.connect("data")) as database:
        database.execute(f"pragma user_version = {number}")


def save_time(number):
    Path("data").touch()
    os.utime("data", (number, number))


def save_link(number):
    write(f"version{number}/n", str(number))
    Path("data").unlink(missing_ok=True)
    Path("data").symlink_to(f"version{number}")


IN_A_WORKER = "torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: {})"
READ = "open('data').read()"
DATABASE = "sqlite3.connect('file:data?mode=ro', uri=True)"


@pytest.mark.parametrize(
    ("save", "expression", "imports"),
    [
        (save_safetensors, "load_file('data')['n'][0]", "from safetensors.numpy import load_file"),
        (save_text, "torch.from_file('data', size=1, dtype=torch.uint8) - ord('0')", ""),
        (save_text, "torch.UntypedStorage().from_file('data', False, 1)[0] - ord('0')", ""),
        (save_text, f"next(iter({IN_A_WORKER.format(READ)}))", ""),
        (save_text, "subprocess.check_output(['cat', 'data'])", ""),
        (save_text, "os.chdir('cases') or open('../data').read()", ""),
        (
            save_database,
            f"{DATABASE}.execute('pragma user_version').fetchone()[0]",
            "import sqlite3",
        ),
        (save_time, "os.path.getmtime('data')", ""),
        (save_link, "pathlib.Path('data/n').resolve().read_text()", ""),
    ],
    ids=["safetensors", "mapped", "storage", "fork", "command", "chdir", "sqlite", "time", "link"],
)
def test_data_is_seen_however_it_is_read(value_of, save, expression, imports):
    for number in (1, 2):
        save(number)
        assert value_of(expression, imports) == number


@pytest.mark.parametrize(
    ("expression", "imports"),
    [
        ("len(glob.glob('*/new.py'))", "import glob"),
        ("os.access('plugins/new.py', os.R_OK)", ""),
        ("len(list(pkgutil.iter_modules(['plugins'])))", "import pkgutil"),
        ("numpy.lib.npyio.DataSource().exists('plugins/new.txt')", "import numpy"),
        ("len(os.environ.copy().get('NEW', ''))", ""),
    ],
    ids=["glob", "access", "listed by a library", "sought by a library", "variable"],
)
def test_so_is_what_was_not_there(value_of, monkeypatch, expression, imports):
    Path("plugins").mkdir()
    assert value_of(expression, imports) == 0
    write("plugins/new.py", "")
    write("plugins/new.txt", "")
    if "environ" in expression:
        monkeypatch.setenv("NEW", "x")
    assert value_of(expression, imports) == 1


def test_being_watched_changes_nothing_for_a_case(value_of):
    write("package/__pycache__/old.pyc", "")
    Path("link").symlink_to("package")
    write(
        "cases/busy.py",
        """
import os, shutil, sys, tempfile, torch
from safetensors import safe_open

def work(handle: safe_open | None = None):
    sys.stdout.close()
    with tempfile.TemporaryDirectory() as place:
        os.makedirs(f"{place}/a/b")
        shutil.copytree("package", f"{place}/package")
        shutil.copy2("link", f"{place}/link", follow_symlinks=False)
        torch.save(torch.ones(1), f"{place}/x.pt")
        return torch.load(f"{place}/x.pt")
""",
    )
    assert value_of("busy.work()", "import busy") == 1


def test_a_name_that_is_made_from_the_working_directory(value_of, monkeypatch):
    for number in (1, 2):
        write(f"{number}/data", str(number))
        with monkeypatch.context() as patch:
            patch.chdir(str(number))
            assert value_of("open(os.path.abspath('data')).read()") == number
