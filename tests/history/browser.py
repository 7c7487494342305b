"""The Chromium on PATH, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def executable():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable(), args=_QUIET)


class Tab:
    """One page that all tests use in turn, since a new one costs more than most tests do."""

    def __init__(self, browser):
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        self.page, self.trouble, self._home, self._has_charts = context.new_page(), [], "", True
        page, note = self.page, self.trouble.append
        page.on("console", lambda message: message.type == "error" and note(message.text))
        page.on("pageerror", lambda error: note(str(error)))
        page.on("request", lambda r: r.url.startswith(self._home) or note(r.url))
        page.set_default_timeout(60_000)

    def open(self, home, address, *, width=1280, charts=False):
        """The chart library takes half a second to start, so it is left out unless wanted."""
        if charts != self._has_charts:
            self.page.unroute_all()
            if not charts:
                self.page.route("**/plotly.min.js", lambda route: route.fulfill(body=""))
        self._home, self._has_charts = home, charts
        self.page.set_viewport_size({"width": width, "height": 844})
        self.page.goto(f"{home}/{address}")
        return self.page
