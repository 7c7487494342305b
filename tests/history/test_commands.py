import json
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.cli import doctor, nightly
from harness.cli.main import Parser
from harness.dashboard.site import write_run_page, write_site
from harness.history import regressions
from harness.history.answers import Bisection
from harness.runs import runner
from harness.runs.store import open_run
from tests.bisect.test_passes import PRODUCT
from tests.conftest import SAMPLES
from tests.history.synthetic import COMPILED, UNCOMPILABLE, WRONG, cell
from tests.scripted import Fault

RECIPES = Path(__file__).parents[2] / "docs" / "recipes"
CPU = ["--backend", "llvm-cpu", "--variant", "f32"]


@pytest.fixture
def tonight(numerics, nights, monkeypatch):
    """`numerics nightly`, with made-up results in place of its run."""

    def command(results, *words):
        def run(request, command, progress):
            iree = request.iree or f"3.{20 + nights.count}.0"
            about = {"command": shlex.join(command), "require": request.require}
            return open_run(nights.add(*results(iree), iree=iree, **about))

        monkeypatch.setattr(runner, "run", run)
        return numerics("nightly", "--history", nights.directory, *words)

    return command


def test_real_nights(numerics):
    source = "@harness.case\ndef scaled():\n    return lambda x: {}, (torch.randn(8, 8),)\n"
    statuses = []
    for body in ("x * 3", "x.no_such_method()", "x.no_such_method()"):
        answer = numerics("nightly", "--history", "h", numerics.write(source.format(body)), *CPU)
        statuses.append(answer.status)
    assert statuses == [0, 1, 0]
    runs = sorted(Path("h").glob("2*"), key=lambda run: (run / "run.json").stat().st_mtime_ns)
    assert "the case's file was edited" in (runs[1] / "summary.md").read_text()
    assert all((run / "index.html").is_file() for run in runs)
    assert "Still failing" in Path("h/site/index.html").read_text()


def test_a_backfilled_history_finds_and_bisects_the_release_that_broke_a_cell(numerics, scripted):
    for minor in range(20, 24):
        scripted(*[Fault("aten.cos")] * (minor >= 22), version=f"3.{minor}.0")
    words = ["--history=h", f"{SAMPLES}/faults.py::cosine", *CPU, "--bisect"]
    answer = numerics("nightly", *words, "--backfill=3.20.0,3.21.0,3.23.0")
    assert (answer.status, "**broke**: 1 cell, since IREE 3.23.0" in answer.out) == (1, True)
    assert "broke between IREE 3.21.0 and 3.22.0" in answer.text
    assert "cos (aten.cos.default)" in answer.text


def test_a_night_names_the_pass_at_fault(numerics, monkeypatch):
    monkeypatch.setattr("harness.bisect.regression.explain_regression", lambda *_: [])
    Path("p.mlir").write_text(PRODUCT)
    demote = "--flag=--iree-global-opt-demote-contraction-inputs"
    words = "p.mlir", "--backend=cpu", f"{demote}-type=bf16", f"{demote}-operations=all"
    answer = numerics("nightly", "--history=h", "--bisect", *words)
    assert re.search(r"Bisected: The pass \S*demote-contraction-inputs", answer.out)
    page = Path("h/site/index.html").read_text()
    assert re.search(r"Bisected to the pass <code>\S*demote-contraction-inputs", page)
    run_page = next(Path("h").glob("2*/index.html")).read_text()
    assert ("Bisected to the pass" in run_page, 'class="worst"' in run_page) == (True, True)


def test_a_terminal_gets_the_summary_without_markdown(tonight, nights, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    wrong = cell("a<b>", **WRONG | {"ratio": 3e6, "cause": "output 0[1, 2] is 3e+06× *off*"})
    wrong["known_faults"] = [{"name": "n", "title": "t", "workaround": "pad_it"}]
    shown = re.sub(r"\x1b\[[\d;]*m", "", tonight(lambda _: [wrong]).out)
    assert shown.splitlines()[0] == "numerics: 1 cell fails"
    assert shown.splitlines()[5:10] == [
        "  a<b> on llvm-cpu in f16: mismatch 3 million×",
        "    output 0[1, 2] is 3 million× *off*",
        "    likely the known fault n: t",
        "    workaround: pad_it",
        "    numerics run a<b>",
    ]
    assert r"output 0\[1, 2\]" in (nights.directory / "night1/summary.md").read_text()


def test_only_what_is_new_fails_the_night(tonight):
    nights = [{}, WRONG, WRONG, {}, {"ratio": 3}, {"ratio": 3}, COMPILED, COMPILED]
    answers = [tonight(lambda _, f=fields: [cell(**f), cell("other")]) for fields in nights]
    assert [answer.status for answer in answers] == [0, 1, 0, 0, 1, 0, 1, 0]
    for part in ("1 cell broke", "IREE 3.20.0 → 3.21.0", "off by a lot", "`numerics run linear`"):
        assert part in answers[1].out


@pytest.mark.parametrize(("standing", "status"), [("known", 0), ("unrecorded", 1)])
def test_a_first_night_goes_by_the_baseline(tonight, standing, status):
    assert tonight(lambda _: [cell(**WRONG, baseline=standing)]).status == status


@pytest.mark.parametrize(
    ("status", "words"), [("compiled", ["--require", "executed"]), ("unsupported", [])]
)
def test_a_night_that_falls_short_fails_every_time(tonight, status, words):
    idle = cell(**COMPILED | {"status": status})
    assert [tonight(lambda _: [idle], *words).status for _ in range(2)] == [1, 1]


def test_backfilling_the_past_is_no_news(tonight, nights):
    def results(iree):
        return [cell(**(WRONG if iree == "3.10.0" else {}))]

    tonight(results)
    answer = tonight(results, "--backfill", "3.10.0,3.9.0")
    assert (answer.status, "**broke**: 1 cell, since IREE 3.10.0" in answer.out) == (0, True)
    assert nights.told() == [(2, "broke"), (3, "mended")]


def test_bisection_is_asked_once_a_case_and_its_answer_is_kept(tonight, nights, monkeypatch):
    asked = []

    def explain(request, result, old_iree):
        asked.append((result.cell_name, old_iree))
        return Bisection(["It broke in <3.21>."])

    monkeypatch.setattr(regressions, "bisect_one", explain)
    tonight(lambda _: [cell(), cell(variant="f32")], "--bisect")
    answer = tonight(lambda _: [cell(**WRONG), cell(variant="f32", **WRONG)], "--bisect")
    assert asked == [("linear[llvm-cpu-f16]", "3.20.0")]
    assert r"Bisected: It broke in \<3.21\>." in answer.out
    assert "It broke in &lt;3.21&gt;." in (nights.directory / "site/index.html").read_text()
    assert json.loads((nights.directory / "night2/bisections.json").read_text())["format"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nightly", "--history"),
        ("nightly --history notes/mine.txt", "not a directory of runs"),
        ("nightly --history h --backfill 3.9.0,latest", "not 'latest'"),
        ("nightly --history h --backfill 3.9.0 --iree 3.8.0", "Drop them"),
        ("nightly --history h --out elsewhere", "must lie in the history"),
        ("nightly --history h --resume", "needs --out"),
        ("nightly --history h --site h", "a directory of its own"),
        ("nightly --history h --site notes", "neither empty nor a site"),
        ("nightly --history h no_such_case", "no_such_case"),
        ("dashboard missing --out site", "not a directory"),
        ("dashboard notes --out site", "holds no run"),
    ],
)
def test_a_wrong_request_names_its_cause_and_leaves_nothing(numerics, tmp_path, words, message):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    answer = numerics(*words.split())
    assert (answer.status, message in answer.err) == (2, True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine.txt", "notes"]


def test_a_missing_chart_library_is_named_before_the_run(numerics, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert "pip install plotly" in numerics("nightly", "--history", "h").err


def test_a_rebuild_removes_its_own_stale_files_and_no_others(numerics, nights, tmp_path):
    site, first = tmp_path / "site", nights.add(cell("old"))
    assert numerics("dashboard", nights.directory, "--out", site).status == 0
    (site / "cases/mine.html").write_text("mine")
    first.rename(tmp_path / "archived")
    nights.add(cell("new"))
    assert numerics("dashboard", nights.directory, "--out", site).status == 0
    assert sorted(path.name[:4] for path in (site / "cases").iterdir()) == ["mine", "new-"]


def test_a_users_directory_is_never_written_over(numerics, nights, tmp_path):
    nights.add(cell())
    (tmp_path / "blog").mkdir()
    (tmp_path / "blog/index.html").write_text("mine")
    assert numerics("dashboard", nights.directory, "--out", "blog").status == 2
    assert [path.read_text() for path in (tmp_path / "blog").iterdir()] == ["mine"]


def test_two_writers_at_once_leave_a_site_with_both_their_runs(nights, tmp_path):
    runs = [nights.add(cell(name)).rename(tmp_path / name) for name in "abcd"]

    def write(run):
        run.rename(nights.directory / run.name)
        write_site(nights.directory, tmp_path / "site")

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(write, runs))
    links = set(re.findall(r'href="(cases/[^"#]+)', (tmp_path / "site/index.html").read_text()))
    assert len(links) == len(runs)
    assert all((tmp_path / "site" / link).is_file() for link in links)


def test_only_a_runs_own_logs_are_published(nights, tmp_path):
    (tmp_path / "private.log").write_text("not for the site")
    run = nights.add(cell(**UNCOMPILABLE, files="../.."))
    assert "not for the site" not in write_run_page(open_run(run)).read_text()


def test_a_single_runs_page_is_small_and_takes_any_text(nights):
    odd = cell("odd", **WRONG | {"cause": "not Unicode: \udc80"})
    run = nights.add(odd, *(cell(f"case{number}") for number in range(99)))
    page = write_run_page(open_run(run))
    assert "not Unicode" in page.read_text()
    assert sorted(path.name for path in run.iterdir()) == [page.name, "results.jsonl", "run.json"]
    assert page.stat().st_size < 250_000


@pytest.mark.parametrize("name", ["nightly.yml", "crontab"])
def test_the_recipes_use_options_that_exist(name):
    text = (RECIPES / name).read_text().replace("\\\n", "")
    (words,) = re.findall(r"numerics nightly ([^>|\n]+)", text)
    parser = Parser()
    nightly.add_arguments(parser)
    assert parser.parse_intermixed_args(shlex.split(words)).history


def test_the_workflow_installs_what_its_default_backends_need_to_execute():
    (words,) = re.findall(r"numerics doctor (.+)", (RECIPES / "nightly.yml").read_text())
    doctor.add_arguments(parser := Parser())
    options = parser.parse_args(words.split())
    assert (options.install_lavapipe, options.install_disassembler) == (True, True)
