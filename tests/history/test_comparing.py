"""The comparison of two runs, and a run's list of cells, in Chromium."""

import re

from playwright.sync_api import expect


def changes(page):
    """Returns each listed case's kind of change."""
    expect(page.locator("#sides")).to_be_visible()
    names, kinds = (
        page.locator(f"#results {part}").all_inner_texts() for part in (".name", ".kind")
    )
    return dict(zip(names, kinds, strict=True))


def test_it_opens_on_the_night_with_news_and_that_machines_run_before(visit):
    page = visit("season", "compare.html")
    expect(page.locator("#sides thead a")).to_have_text(["night77", "night79"])
    assert changes(page) == {"attention": "broke", "unlucky": "broke", "retiled": "new bits"}
    expect(page.locator("#shown")).to_contain_text("2 of 12 cells differ")
    expect(page.locator("#shown")).to_contain_text("1 gave new bits, 2 gave the same bits")
    page.get_by_label("Show").select_option("all")
    expect(page.locator("tr", has_text="recompiled")).to_contain_text("new code, same bits")
    page.get_by_label("Before").select_option("night1")
    page.reload()
    expect(page.locator("tr", has_text="pair")).to_contain_text(re.compile("small: 2×.*small: 1×"))


def test_cells_that_were_not_run_are_no_differences(visit):
    page = visit("uneven_night", "compare.html")
    expect(page.locator("#sides thead a")).to_have_text(["night1", "night3"])  # not the one by hand
    assert changes(page) == {}
    expect(page.locator("#shown")).to_contain_text("0 of 1 cell differ")
    expect(page.locator("#shown")).to_contain_text("3 cells only in the run before, 1 cell only in")
    page.get_by_label("Show").select_option("all")
    expect(page.get_by_role("cell", name="not reached")).to_have_count(3)


def test_a_run_that_the_history_lacks_is_not_replaced(visit):
    page = visit("four_nights", "compare.html?a=night0&b=night4")
    expect(page.locator("#shown")).to_contain_text("no run named night0")
    expect(page.get_by_label("Before")).to_have_value("night0")
    expect(page.locator("#sides")).to_be_hidden()
    page.get_by_label("Before").select_option("night1")
    expect(page.locator("#shown")).to_contain_text("4 of 12 cells differ")
    visit("four_nights", "run.html?run=night0")
    expect(page.locator("#about")).to_contain_text("no run named night0")


def test_the_old_table_goes_while_the_new_one_loads(visit):
    page, held = visit("four_nights", "compare.html"), []
    expect(page.locator("#results tr")).to_have_count(2)
    page.route("**/night1-*.js", lambda route: held.append(route), times=1)
    with page.expect_request("**/night1-*.js"):
        page.get_by_label("Before").select_option("night1")
    expect(page.locator("#shown")).to_have_text("Loading…")
    expect(page.locator("#sides")).to_be_hidden()
    held[0].continue_()
    expect(page.locator("#results tr")).to_have_count(4)


def test_a_past_result_has_its_own_place_and_leads_to_its_evidence(visit):
    page = visit("releases", "compare.html?a=night1&b=night5")
    row = page.locator("#results tr", has_text="rocm:gfx942")
    expect(row.locator(".verdict")).to_have_text(["! compile-error", "✕ mismatch 43× emulated"])
    row.locator(".verdict").last.click()
    expect(page.locator(":target .worst td").first).to_have_text("[4,0]")
    expect(page.locator("#asked")).to_have_count(0)
    page.go_back()
    page.locator("#facts").get_by_role("link", name="night5").click()
    expect(page.locator("h1")).to_have_text("Run night5")
    expect(page.locator("#results tr").first).to_contain_text("accumulation in f16")
    page.get_by_role("link", name="unet_norm").first.click()
    expect(page.locator(":target #asked")).to_have_text(
        "In night5 (IREE 3.11.0) this cell gave mismatch: 43× PyTorch's error. "
        "The evidence below is from night8."
    )
