"""The front page in Chromium, on the histories of `stories`."""

import functools
import http.server
import re
import threading

from playwright.sync_api import expect

from tests.history.stories import FLAGS, MARKUP


def rows(page):
    return page.locator("#matrix tbody tr:visible th a")


def card(page, text):
    return page.locator("#new article", has_text=text)


def matrix_cell(page, case):
    return page.locator("#matrix tr", has_text=case).locator("td a").first


def test_the_news_comes_first_with_its_command(visit):
    page = visit("four_nights")
    expect(page.locator("h1")).to_contain_text("2 cells broke")
    fault = card(page, "attention")
    expect(fault).to_contain_text("since 2025-01-04, IREE 3.3.0")
    expect(fault).to_contain_text("IREE 3.2.0 → 3.3.0")
    fault.get_by_role("button", name="Copy").click()
    expect(fault.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "numerics run attention"


def test_a_card_gives_no_cell_the_verdict_of_another(visit):
    page = visit("releases")
    appeared = card(page, "appeared")
    expect(appeared.locator(".movement")).to_have_text(["compile-error", "pass 1.0×"])
    expect(appeared.locator("header")).to_contain_text(["5 cells", "1 cell"])
    broke = card(page, "vae_attention")
    expect(broke.locator(".movement")).to_have_text("pass 1.0× → mismatch 900× to 3 million×")
    expect(broke.locator(".remark")).to_contain_text("llvm-cpu in f16: miscompile: ")


def test_the_headline_and_the_tile_account_for_every_failure(visit):
    page = visit("releases")
    expect(page.locator("h1")).to_contain_text("2 cells broke; 7 older failures remain")
    tile = page.locator(".tally a", has_text="fail")
    expect(tile).to_have_text("fail 9 2 new 7 older")
    tile.click()
    expect(page.locator("#shown")).to_have_text("9 cells")


def test_a_failure_with_an_old_release_is_not_told_of_the_newest(visit):
    page = visit("uneven_night")
    headline = "1 cell fails with IREE 3.9.0; nothing new broke so far with IREE 3.14.0"
    expect(page.locator("h1")).to_contain_text(headline)
    expect(page.locator("#new")).not_to_contain_text("legacy")
    expect(page.locator(".other-release")).to_contain_text(re.compile("IREE 3.9.0.*legacy", re.S))
    expect(matrix_cell(page, "legacy")).to_contain_text("IREE 3.9.0")


def test_only_what_executed_off_hardware_is_marked_so(visit):
    page = visit("releases")
    expect(card(page, "vae_attention")).to_contain_text("right on rocm:gfx942 (emulated)")
    expect(card(page, "vae_attention")).to_contain_text("vulkan (software) in f16")
    expect(card(page, "compile-error")).not_to_contain_text(re.compile("software|emulated"))
    expect(page.locator("#matrix tbody tr").nth(1).locator("td")).to_have_text(
        [
            "✓ pass 1.0×",
            "✓ pass 1.0× software",
            *["✓ pass 1.0× emulated"] * 3,
            "○ compiled",
            "✓ pass 1.0×",
        ]
    )
    page.get_by_label("Executed on").select_option("software")
    expect(rows(page).filter(has_text="newcomer")).to_have_count(0)
    assert not re.search(r"e\+\d+×", page.content())


def test_filters_and_search_live_in_the_url(visit):
    page = visit("four_nights")
    page.get_by_label("Status").select_option("failing")
    page.get_by_label("Search").fill("ATTEN")
    expect(rows(page)).to_have_text(["attention"])
    assert page.url.endswith("?status=failing&q=ATTEN")
    page.reload()
    expect(rows(page)).to_have_text(["attention"])
    visit("four_nights", "index.html?on=software&backend=no-such")
    expect(rows(page)).to_have_text(["linear", "norm"])


def found(page, queries):
    """Counts the cells that each query finds."""
    script = """(search, queries) => queries.map((query) => {
        search.value = query;
        search.dispatchEvent(new Event("input", {bubbles: true}));
        return parseInt(document.getElementById("shown").value) || 0;
    })"""
    return dict(zip(queries, page.get_by_label("Search").evaluate(script, [*queries]), strict=True))


def test_the_search_looks_in_fields(visit):
    counts = {
        "miscompile": 2,  # and not the two whose cause says "not a miscompile"
        "a miscompile": 2,
        "not a miscompile": 2,
        "accumulation": 2,
        "gfx942": 6,
        "rocm:gfx942": 6,
        "Radeon": 5,
        "llm.py::slot_write": 2,
        "f16": 22,  # and not bf16
        "compiled only": 4,
        "not executed": 4,
        "executed": 27,
        "still failing": 7,
        "gave no numbers": 5,
        "mismatch, over 100× or not finite": 2,
        "mismatch: error too large (miscompile)": 2,
        "still wrong in f32": 2,
        "broke": 2,
        "vulkan attention mismatch": 1,
        "software compile-error": 0,
        "unet on llvm-cpu in bf16": 1,
        "( [ \\ * +": 0,
        "nothing like it": 0,
    }
    page = visit("releases")
    assert found(page, counts) == counts
    expect(page.locator("#shown")).to_have_text("No cell matches")
    counts = {"race": 1, "decompose-attention": 1, "flaky": 1, "allowance": 1, "rig linear": 2}
    assert found(visit("season"), counts) == counts


def test_a_quiet_night(visit):
    page = visit("quiet_night")
    expect(page.locator(".hero.good h1")).to_have_text("✓Nothing new broke")
    expect(page.locator("#bits")).to_contain_text("2 cells gave the same bits.")
    expect(page.locator("#new, #open, #caveats, .notice")).to_have_count(0)


def test_an_incomplete_run_vouches_for_no_cell_that_it_did_not_reach(visit):
    page = visit("uneven_night")
    expect(page.locator(".notice")).to_contain_text("night3 is incomplete: it has 2 of 5 results")
    expect(page.locator("#stale")).to_contain_text("3 cells")
    expect(page.locator("#matrix td", has_text="as of 2025-01-01")).to_have_count(3)


def test_a_flaky_cell_leads_to_its_last_failure(visit):
    page = visit("season")
    expect(page.locator("h1")).to_contain_text("1 flaky cell passed this time")
    expect(matrix_cell(page, "flicker")).to_have_text("✓ pass 1.0× flaky")
    entry = page.locator("#open li", has_text="flicker")
    expect(entry).to_contain_text("failed in 3 of its last 16 runs, last on 2025-02-07")
    entry.get_by_role("link").click()
    expect(page.locator("#ended :target summary")).to_contain_text("mismatch 43×")
    expect(page.locator(":target .map")).to_be_in_viewport()


def test_slow_drift_is_dated_from_its_start(visit):
    drift = card(visit("season"), "drifted up")
    expect(drift).to_contain_text(re.compile(r"since 2025-02-04.*creeping.*1× to 1\.23×", re.S))


def test_a_bisected_regression_names_its_pass_for_as_long_as_it_fails(visit):
    page = visit("season")
    culprit = "Bisected to the pass iree-linalg-ext-decompose-attention, in the phase global-opt"
    expect(card(page, "attention")).to_contain_text(culprit)
    expect(card(page, "attention")).to_contain_text("new code, new bits")
    expect(page.locator("#open .answer")).to_contain_text("iree-fold-unit-dims")
    card(page, "attention").get_by_role("link", name="attention").click()
    expect(page.locator(":target .answer")).to_contain_text(culprit)


def test_a_known_fault_comes_with_its_workaround(visit):
    page = visit("season")
    lines = [
        "likely the known fault wide-heads: attention is wrong for heads wider than 128",
        "workaround: split the heads",
        "upstream: https://example.com/issues/1",
    ]
    expect(card(page, "attention").locator(".known p")).to_have_text(lines)
    expect(page.locator(".known a")).to_have_attribute("href", "https://example.com/issues/1")
    expect(page.locator("#open .known")).to_have_text(
        f"matches the known fault unit-dims: {MARKUP}"
    )
    counts = {"known fault": 2, "wide-heads": 1}
    assert found(page, counts) == counts
    visit("season", "cases/attention")
    expect(page.get_by_text("workaround: split the heads").first).to_be_visible()
    expect(page.locator("#cells").get_by_text("workaround")).to_have_count(1)


def test_two_machines_keep_their_own_columns_and_news(visit):
    page = visit("season")
    expect(page.locator(".hero p")).to_contain_text(["on rig", "on box"])
    expect(page.locator("#matrix th.device")).to_contain_text(["CPU · box", "CPU · rig", "Radeon"])
    expect(card(page, "(race)")).to_contain_text("scatter vulkan (rig) in f16")
    expect(matrix_cell(page, "scatter")).to_contain_text("broke · race")


def test_several_seeds_are_one_cell_that_says_which_fail(visit):
    page = visit("season")
    expect(card(page, "unlucky")).to_contain_text("fails with 1 of 3 seeds (seed 1)")
    expect(card(page, "unlucky").locator(".chip")).to_have_text(["IREE 3.12.0 → 3.13.0"])
    expect(matrix_cell(page, "unlucky")).to_contain_text("1 of 3 seeds")
    matrix_cell(page, "seeded").click()
    expect(page.locator(":target")).to_contain_text(re.compile("pass 1.0×.*geometric mean", re.S))


def test_what_limits_a_pass_is_in_sight(visit):
    page = visit("season")
    expect(matrix_cell(page, "tangent")).to_have_text("✓ pass 1.0×† 1,234 unchecked")
    expect(page.locator("#caveats .remark")).to_have_text(
        ["an input lies near a pole", "1,234 elements too uncertain to judge"]
    )
    page.get_by_role("link", name="2 gave new bits").click()
    expect(rows(page)).to_have_text(["attention", "retiled"])
    visit("season", "cases/model-onnx")
    expect(page.locator(".cell .facts")).to_contain_text("ONNX Runtime in float64")


def test_the_flags_page_names_the_flag_the_run_and_the_release(visit):
    page = visit("four_nights")
    expect(page.locator("#all")).to_contain_text("also include 2 trials of single flags")
    page.locator("nav").get_by_role("link", name="Flags").click()
    expect(page.locator(".about")).to_contain_text("with IREE 3.3.0, in the run night4")
    effect = page.locator("tr", has_text=FLAGS[0]).first.get_by_role("link")
    expect(effect).to_contain_text(re.compile(r"breaks.*since 2025-01-02, IREE 3.1.0", re.S))
    effect.click()
    expect(page.locator(".cell:target[open]")).to_contain_text(f"only {FLAGS[0]}")


def test_markup_in_a_name_or_a_log_stays_text(visit):
    page = visit("four_nights")
    page.locator("#matrix").get_by_role("link", name="bold").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("pre")).to_have_text(MARKUP)
    expect(page.locator("#lines")).to_contain_text('<b id="made">')
    expect(page.locator("#made, img")).to_have_count(0)
    pages = "index.html", "cases/attention", "compare.html", "run.html", "../night4/index.html"
    for address in pages:
        visit("four_nights", address)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("#made, img")).to_have_count(0)


def test_the_theme_follows_the_system_and_can_be_switched(visit):
    page = visit("quiet_night")
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.get_by_role("button", name="Light / dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_the_site_works_below_the_root_of_a_static_host(visit, tab, site_of):
    top = site_of("four_nights").parent
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=top)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            page = tab.open(f"http://127.0.0.1:{server.server_port}/site", "", charts=True)
            rows(page).first.click()
            expect(page.locator("#chart .point")).to_have_count(16)
        finally:
            server.shutdown()
