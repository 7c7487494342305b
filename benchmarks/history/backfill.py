"""Back-fills a real history, and checks that it shows what is known of these releases.

python -m benchmarks.history.backfill [DIR] [--screenshot FILE.png]

It replaces the runs that an earlier call left in DIR.
"""

import argparse
import shutil
import sys
from pathlib import Path

from harness.cli.main import main as numerics
from harness.history.review import Review
from harness.history.series import read_history
from tests.history.browser import chromium

RELEASES = "3.7.1,3.8.0,3.9.0,3.10.0,3.11.0,3.12.0,3.13.0,3.14.0"
CASES = ["llama_positive_linear", "vae_attention", "unet_layer_norm_1280"]
SOUND = ["smoke_conv1x1", "smoke_slot_write"]
# The harness is told none of this.
STORY = {
    ("llama_positive_linear", "3.8.0", "broke"),
    ("llama_positive_linear", "3.11.0", "mended"),
    ("vae_attention", "3.11.0", "broke"),
    ("unet_layer_norm_1280", "3.11.0", "broke"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", nargs="?", type=Path, default=Path("reports/history"))
    parser.add_argument("--screenshot", type=Path)
    arguments = parser.parse_args()
    history = arguments.history

    for release in RELEASES.split(","):
        if (history / f"iree-{release}" / "run.json").is_file():
            shutil.rmtree(history / f"iree-{release}")
    cells = [*CASES, *SOUND, "--backend", "llvm-cpu", "--variant", "f16"]
    if numerics(["nightly", "--history", str(history), "--backfill", RELEASES, *cells]) > 1:
        return 2
    changes = Review(read_history(history)).changes
    found = {(c.series.first.case, c.since.iree, str(c.kind)) for c in changes}
    for change in changes:
        before = change.before.brief if change.before else "nothing"
        name = change.series.first.case
        print(f"{change.since.iree:<7} {name} {change.kind}: {before} → {change.after.brief}")
    if arguments.screenshot:
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 600})
            page.goto((history / "site" / "index.html").resolve().as_uri())
            page.screenshot(path=arguments.screenshot, full_page=True)
    problems = [f"missed: {entry}" for entry in sorted(STORY - found)]
    problems += [f"false alarm: {entry}" for entry in sorted(found) if entry[0] in SOUND]
    print(
        "\n".join(problems) or "The history shows the known story, and no change in a sound case."
    )
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
