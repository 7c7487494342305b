import functools

import pytest
from playwright.sync_api import expect

from harness.dashboard.site import write_run_page, write_site
from harness.runs.store import open_run
from tests.conftest import require
from tests.history import browser as chromium
from tests.history import stories
from tests.history.synthetic import Nights

# A busy machine takes long to start the chart library.
expect.set_options(timeout=60_000)


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "history")


@pytest.fixture(scope="session")
def site_of(tmp_path_factory):
    """Builds the site of one of `stories`, once."""

    @functools.cache
    def build(story):
        nights = Nights(tmp_path_factory.mktemp(story))
        getattr(stories, story)(nights)
        review = write_site(nights.directory, nights.directory / "site")
        write_run_page(open_run(review.latest.directory))
        return nights.directory / "site"

    return build


# Not for longer: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="package")
def tab():
    require(chromium.executable(), "Chromium on PATH: run .ci/browser.sh")
    with chromium.chromium() as browser:
        yield chromium.Tab(browser)


@pytest.fixture
def visit(tab, site_of):
    """Opens a page of a story's site. The test fails on a console error or an outside request."""
    tab.trouble.clear()

    def go(story, address="index.html", **options):
        site = site_of(story)
        if address.startswith("cases/"):
            (file,) = site.glob(f"{address}-*")
            address = f"cases/{file.name}"
        return tab.open(site.parent.as_uri(), f"site/{address}", **options)

    yield go
    assert tab.trouble == []
