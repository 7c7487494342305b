"""Draws the manual's picture of the dashboard, from a history that is made up and says so.

python -m benchmarks.history.picture [FILE.png]
"""

import sys
import tempfile
from pathlib import Path

from harness.dashboard.site import write_site
from tests.history.browser import chromium
from tests.history.stories import CUDA, EXACT, WIDE_HEADS, add_bisection, emulated
from tests.history.synthetic import LAVAPIPE, WRONG, Nights, cell

_BROKEN = WRONG | {
    "ratio": 900,
    "cause_kind": "miscompile",
    "cause": "miscompile: still wrong in f32: RMS error of output 0 is 900× PyTorch's own",
    "known_faults": [WIDE_HEADS | {"name": "made-up", "upstream": None}],
}


def main(file="docs/images/dashboard-synthetic.png"):
    with tempfile.TemporaryDirectory() as temporary, chromium() as browser:
        nights = Nights(Path(temporary, "history"))
        for night in range(16):
            cells = []
            for place in ({}, LAVAPIPE, emulated("gfx942"), CUDA):
                stories = {
                    "attention": _BROKEN if night == 15 and not place else {},
                    "layer_norm": WRONG if night > 9 and place is LAVAPIPE else {"ratio": 1.2},
                    "slot_write": EXACT,
                }
                cells += [cell(case, **own | place) for case, own in stories.items()]
            run = nights.add(*cells, iree=f"0.{night // 5}.0", host="a made-up machine")
        add_bisection(run, "attention", "some-pass", ["It broke between IREE 0.2.0 and 0.3.0."])
        write_site(nights.directory, site := Path(temporary, "site"))
        page = browser.new_page(viewport={"width": 1280, "height": 600})
        page.goto((site / "index.html").as_uri())
        box = page.locator("#all").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 20}
        page.screenshot(path=file, full_page=True, clip=clip)


if __name__ == "__main__":
    main(*sys.argv[1:])
