"""A case's chart and evidence in Chromium, and every page's layout."""

import re

import pytest
from playwright.sync_api import expect

from tests.history.stories import RELEASES

# The label of the row of the y axis that each marker is drawn nearest to, from left to right.
ROWS_OF_MARKERS = """(markers) => {
    const middle = (node) => (({y, height}) => y + height / 2)(node.getBoundingClientRect());
    const labels = [...document.querySelectorAll("#chart g[class^=y][class$=tick] text")];
    const nearest = (marker) => labels.reduce((a, b) =>
        Math.abs(middle(a) - middle(marker)) < Math.abs(middle(b) - middle(marker)) ? a : b);
    markers.sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x);
    return markers.map((marker) => nearest(marker).textContent);
}"""
# Whatever is cut off or scrolls sideways, and any text that is too small to read.
MISFITS = """() => {
    for (const details of document.querySelectorAll("details")) details.open = true;
    const width = document.documentElement.clientWidth;
    const all = document.querySelectorAll("body *:not(.skip, #chart *, svg *, option)");
    return [...all].filter((node) => {
        const [box, style] = [node.getBoundingClientRect(), getComputedStyle(node)];
        if (!box.width) return false;
        const edge = node.parentElement.closest(".card")?.getBoundingClientRect().right ?? width;
        const hasText = [...node.childNodes].some((child) => /\\w/.test(child.nodeValue ?? ""));
        const overflows = node.matches("td, th, pre, .verdict")
            && node.scrollWidth > node.clientWidth + 1;
        return box.right > edge + 1 || overflows || (hasText && parseFloat(style.fontSize) < 11);
    }).map((node) => node.outerHTML.slice(0, 80));
}"""


def test_the_keyboard_leads_to_a_case_and_its_chart_can_be_read(visit):
    page = visit("four_nights", charts=True)
    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_focused()
    page.locator("#matrix tbody a").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("attention")
    expect(page.locator("#chart .annotation")).to_have_text("▲ broke")
    expect(page.locator(":target .map")).to_be_in_viewport(ratio=1)  # the chart moved nothing
    expect(page.locator("#chart .xtick")).to_have_text([f"2025-01-0{n}" for n in (1, 2, 3, 4)])
    page.locator("#chart .point").last.hover(force=True)
    expect(page.locator("#chart .hovertext")).to_contain_text("mismatch: 50× PyTorch's error")
    page.get_by_label("Measure").select_option("largest")
    assert page.evaluate("document.getElementById('chart').data[0].y") == [0.001] * 3 + [0.05]


def test_results_without_a_figure_have_bands_and_emulated_ones_are_hollow(visit):
    page = visit("releases", "cases/slot_write", charts=True)
    markers = page.locator("#chart .point")
    expect(markers).to_have_count(16)
    page.get_by_role("button", name="llvm-cpu f16").click()
    expect(page.locator("#lines [aria-pressed=true]")).to_have_text("rocm:gfx942 f16 (emulated)")
    expect(markers).to_have_count(8)
    rows = ["compile-error", "exact", "exact", "NaN or inf", "50×", "1×", "1×", "1×"]
    assert markers.evaluate_all(ROWS_OF_MARKERS) == rows
    # All but the compile error, which executed nowhere.
    assert markers.evaluate_all("all => all.filter(m => m.style.fill === 'none').length") == 7
    markers.first.hover(force=True)
    expect(page.locator("#chart .hovertext")).to_contain_text("pass: exact (emulated)")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("[open] > #asked")).to_contain_text("In night2 (IREE 3.8.0) this cell gave")


def test_on_a_phone_the_chart_labels_every_release_and_a_swipe_scrolls(visit):
    page = visit("releases", "cases/vae_attention", width=390, charts=True)
    expect(page.locator("#chart .xtick")).to_have_text(RELEASES)
    expect(page.locator("#chart .y2tick").last).to_have_text("1 million×")
    boxes = [label.bounding_box() for label in page.locator("#chart .xtick text").all()]
    edges = [edge for box in boxes for edge in (box["x"], box["x"] + box["width"])]
    assert edges == sorted(edges)
    assert edges[-1] < 390

    touch = page.context.new_cdp_session(page)
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for kind, y in [("Start", 480), *(("Move", y) for y in (440, 380, 320)), ("End", None)]:
        points = [{"x": 250 - (480 - y) // 4, "y": y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    touch.detach()
    page.wait_for_function("scrollY > 50")
    expect(page.locator("#chart .xtick")).to_have_text(RELEASES)


@pytest.mark.parametrize(
    ("address", "link", "width", "worst"),
    [
        ("index.html", "#new a.name", 1280, "[7,0]"),
        ("index.html", "#earlier li:has-text('fails differently') a.name", 1280, "[4,0]"),
        ("../night8/index.html", "#matrix td a", 390, "[7,0]"),
    ],
)
def test_a_link_lands_on_the_map_and_worst_elements_of_its_run(visit, address, link, width, worst):
    page = visit("releases", address, width=width)
    page.locator(link).first.click()
    expect(page.locator(".cell[open]")).to_have_count(1)
    expect(page.locator(":target .map")).to_be_in_viewport(ratio=1)
    expect(page.locator(":target .worst tbody tr").first).to_be_in_viewport(ratio=1)
    expect(page.locator(":target .worst td").first).to_have_text(worst)


def test_the_error_map_tells_large_errors_apart(visit):
    page = visit("releases", "cases/vae_attention")
    shades = ["4×", "8×", "64×", "200×", "5,000×", "100,000×", "2 million×"]
    expect(page.locator("[open] .shades span")).to_have_text([f"up to {s}" for s in shades])
    colours = page.locator("[open] .map path").evaluate_all(
        "a => a.map(p => p.getAttribute('stroke'))"
    )
    assert len(set(colours)) == len(shades)
    expect(page.locator(".cell[open]")).not_to_contain_text(re.compile(r"e\+\d+×"))


def test_a_case_says_which_backends_agree(visit):
    summaries = visit("four_nights", "cases/norm").locator(".cell > summary")
    expect(summaries).to_contain_text(["same bits as vulkan (software)", "same bits as llvm-cpu"])


@pytest.mark.parametrize(
    ("story", "address", "ready"),
    [
        ("releases", "index.html", "#matrix"),
        ("releases", "cases/slot_write", "#lines button"),
        ("releases", "compare.html", "#results tr"),
        ("releases", "run.html", "#results tr"),
        ("season", "cases/attention", "#lines button"),
        ("four_nights", "flags.html", "table"),
        ("four_nights", "../night4/index.html", "#matrix"),
    ],
)
def test_nothing_is_cut_off_or_tiny(visit, story, address, ready):
    page = visit(story, address)
    page.wait_for_selector(ready)
    assert page.locator(".stacked").count() == 0  # seven devices fit
    assert page.evaluate(MISFITS) == []
    visit(story, address, width=390).wait_for_selector(ready)
    assert page.evaluate(MISFITS) == []


def test_on_a_phone_each_cell_of_the_matrix_names_its_device(visit):
    cells = visit("season", width=390).locator("#matrix tr", has_text="linear").locator("td")
    labels = cells.evaluate_all("all => all.map(c => getComputedStyle(c, '::before').content)")
    assert labels == ['"llvm-cpu · box"', '"llvm-cpu · rig"', '"vulkan · rig"']
