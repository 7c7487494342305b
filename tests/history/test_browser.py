"""The site in Chromium. Every test also fails on a console error or a request to the network."""

import contextlib
import functools
import http.server
import json
import re
import threading

import pytest
from playwright.sync_api import expect

from harness.dashboard.site import write_run_page, write_site
from harness.runs.store import open_run
from tests.conftest import require
from tests.history import browser as chromium
from tests.history.synthetic import (
    COMPILED,
    LAVAPIPE,
    UNCOMPILABLE,
    WRONG,
    Nights,
    cell,
    output,
    several,
    trials,
)

# A busy machine takes long to start the chart library.
expect.set_options(timeout=60_000)

MARKUP = '</script><img src="x.png" onerror="document.title=1"><b id="made">bold</b>'
CUDA = {"backend": "cuda", "family": "cuda", **COMPILED}
EVIDENCE = {
    "output": "output 0",
    "shape": [2, 2],
    "map": {"axes": [0, 1], "steps": [1, 1], "cells": [[0, 1], [9, 99]]},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Four nights. On the last, attention breaks, and so does a case with markup for a name."""
    nights = Nights(tmp_path_factory.mktemp("browser") / "history")
    for night in range(4):
        wrong, broken = (WRONG, UNCOMPILABLE | {"cause": MARKUP}) if night == 3 else ({}, {})
        odd = {"params": {"p": MARKUP}, "overridden": ["p"], "files": "cells/odd"}
        run = nights.add(
            *(cell("linear", **own) for own in ({}, LAVAPIPE, CUDA, {"variant": "f32"})),
            cell("attention", **wrong, files="cells/attention"),
            cell(MARKUP, **broken, **odd),
            *(cell("norm", **own, output_hash="same") for own in ({}, LAVAPIPE)),
            *trials(
                "conv", ["--x", "--y"], lambda own, n=night: WRONG if n and "--x" in own else {}
            ),
            iree=f"3.{night}.0",
            command=MARKUP,
        )
    for path, text in {
        "cells/odd/compile.log": MARKUP,
        "cells/attention/evidence.json": json.dumps(EVIDENCE),
    }.items():
        (run / path).parent.mkdir(parents=True)
        (run / path).write_text(text)
    write_run_page(open_run(run))
    write_site(nights.directory, nights.directory / "site")
    return nights.directory / "site"


@pytest.fixture(scope="module")
def browser():
    require(chromium.executable(), "Chromium on PATH: run .ci/browser.sh")
    with chromium.chromium() as browser:
        yield browser


@contextlib.contextmanager
def watched(browser, home):
    with browser.new_context() as context:
        page, trouble = context.new_page(), []
        page.on("console", lambda m: m.type == "error" and trouble.append(m.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("requestfailed", lambda request: trouble.append(request.url))
        page.on("request", lambda r: r.url.startswith(home) or trouble.append(r.url))
        yield page
        assert trouble == []


@pytest.fixture
def page(browser, site):
    with watched(browser, site.parent.as_uri()) as page:
        page.goto((site / "index.html").as_uri())
        yield page


def rows(page):
    return page.locator("#matrix tbody tr:visible th")


def test_the_news_comes_first_with_its_command(page):
    expect(page.locator("h1")).to_contain_text("2 cells broke")
    fault = page.locator("#new article", has_text="attention")
    expect(fault).to_contain_text("since 2025-01-04")
    expect(fault).to_contain_text("IREE 3.2.0 → 3.3.0")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    fault.get_by_role("button", name="Copy").click()
    expect(fault.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "numerics run attention"


def test_filters_and_search_live_in_the_url(page):
    page.get_by_label("Status").select_option("failing")
    page.get_by_label("Search").fill("ATTEN")
    expect(rows(page)).to_have_text(["attention"])
    assert page.url.endswith("?q=ATTEN&status=failing")
    page.reload()
    expect(rows(page)).to_have_text(["attention"])
    page.goto(page.url.partition("?")[0] + "?on=software&backend=no-such")
    expect(rows(page)).to_have_text(["linear", "norm"])
    page.get_by_label("Search").fill("nothing like it")
    expect(page.locator("#shown")).to_have_text("No cell matches")


def test_words_tell_software_and_compiled_cells_from_hardware(page):
    cells = page.locator("#matrix tr", has_text="linear").locator("td")
    expect(cells).to_have_text(["✓ pass 1.0×", "✓ pass 1.0×", "✓ pass 1.0× software", "○ compiled"])


def test_the_keyboard_leads_to_a_case_and_its_chart_can_be_read(page):
    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_focused()
    rows(page).first.get_by_role("link").focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("attention")
    expect(page.locator("#chart .annotation")).to_have_text("▲ broke")
    expect(page.locator("#chart .xtick")).to_have_text([f"2025-01-0{n}" for n in (1, 2, 3, 4)])
    page.locator("#chart .scatterlayer .point").last.hover(force=True)
    expect(page.locator("#chart .hovertext")).to_contain_text("mismatch: 50× PyTorch's error")
    page.get_by_label("Measure").select_option("largest")
    assert page.evaluate("document.getElementById('chart').data[0].y") == [0.001] * 3 + [0.05]
    page.locator("img.map").scroll_into_view_if_needed()
    page.wait_for_function("document.querySelector('img.map').naturalWidth > 0")


def test_a_case_says_which_backends_agree(page):
    page.get_by_role("link", name="norm", exact=True).click()
    expect(page.locator(".cell summary").first).to_contain_text("same bits as vulkan")


def test_any_two_runs_side_by_side(page):
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("#results tr")).to_have_count(2)
    expect(page.locator("#results tr").first).to_contain_text(re.compile("pass 1.0×.*mismatch 50×"))
    page.get_by_label("Before").select_option("night1")
    expect(page.locator("#results tr")).to_have_count(4)
    page.reload()
    expect(page.locator("#shown")).to_contain_text("4 of 12 cells differ")


def test_two_runs_differ_by_one_output(browser, tmp_path):
    nights = Nights(tmp_path / "history")
    nights.each(*(several(output("large", 3), output("small", ratio)) for ratio in (1, 2)))
    write_site(nights.directory, tmp_path / "site")
    with browser.new_page() as page:
        page.goto((tmp_path / "site/compare.html").as_uri())
        expect(page.locator("#results tr")).to_contain_text(re.compile("small: 1×.*small: 2×"))


def test_the_flag_matrix_names_the_flag_and_the_night(page):
    page.get_by_role("link", name="Flags", exact=True).click()
    effect = page.locator("tr", has_text="--x").get_by_role("link")
    expect(effect).to_contain_text(re.compile(r"breaks.*since 2025-01-02", re.DOTALL))
    effect.click()
    expect(page.locator(".cell:target")).to_have_attribute("open", "")
    expect(page.locator(".cell:target")).to_contain_text("only --x")


def test_markup_in_a_name_or_a_log_stays_text(page, site):
    page.locator("#matrix").get_by_role("link", name="bold").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("pre")).to_have_text(MARKUP)
    expect(page.locator("#chart .legendtext")).to_contain_text('<b id="made">')
    others = [site / "index.html", site / "compare.html", site.parent / "night4/index.html"]
    for url in [page.url, *(path.as_uri() for path in others)]:
        page.goto(url)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("#made, img:not(.map)")).to_have_count(0)


def test_the_theme_follows_the_system_and_can_be_switched(page):
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.get_by_role("button", name="Light / dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_a_single_run_has_the_same_page(page, site):
    page.goto((site.parent / "night4/index.html").as_uri() + "?q=atten")
    page.locator("#matrix tbody tr:visible td a").click()
    expect(page.locator(".cell:target img.map")).to_be_visible()


def test_the_site_works_below_the_root_of_a_static_host(browser, site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = f"http://127.0.0.1:{server.server_port}/site/"
        try:
            with watched(browser, home) as page:
                page.goto(home)
                page.get_by_role("link", name="linear", exact=True).click()
                expect(page.locator("#chart .legendtext")).to_have_count(4)
        finally:
            server.shutdown()
