"""Prints the share of the faults that each rule objects to, and the misses."""

import numpy as np
import pandas as pd

from benchmarks.proof.rules import RULES

MUST_CATCH_FROM = 10  # units


def smallest_caught(rows, must_catch):
    """The size from which the required share of all faults is caught."""
    rows = rows.sort_values("size", ascending=False)
    share = rows["verdict"].cumsum() / np.arange(1, len(rows) + 1)
    return rows["size"][(share >= must_catch) & rows["verdict"]].min()


def report(rows, must_catch):
    rows = rows.fillna({"status": ""}).astype(dict.fromkeys(RULES, bool))
    sound, faulty = rows[rows["kind"].isna()], rows[rows["kind"].notna()]
    large = faulty[faulty["size"] > MUST_CATCH_FROM]

    def line(label, part, every=None):
        shares = {name: f"{100 * part[name].mean():.1f} %" for name in RULES}
        sizes = {}
        if every is not None:
            sizes["smallest caught"] = f"{every['size'][every['verdict']].min():.1f}"
            sizes[f"{100 * must_catch:g} % from"] = f"{smallest_caught(every, must_catch):.1f}"
        return {"fault": label, "count": len(part), **shares, **sizes}

    lines = [
        line(kind.replace("_", " "), part, faulty[faulty["kind"] == kind])
        for kind, part in large.groupby("kind")
    ]
    smallest = large[large["size"] <= 2 * MUST_CATCH_FROM]
    lines += [line("**all**", large, faulty), line("those of 10 to 20 units", smallest)]
    lines += [line("those of any size", faulty), line("**none: false alarms**", sound)]
    print(pd.DataFrame(lines).fillna("").to_markdown(index=False, disable_numparse=True))
    reseeded = sound[sound["seed"] > 0]
    print(
        f"\n{sound['case'].nunique()} cases; {reseeded['case'].nunique()} of them with "
        f"{sound['seed'].nunique()} seeds. Sound cells: {sound['backend'].value_counts().to_dict()}"
    )
    for row in large[~large["verdict"]].itertuples():
        print(f"missed: {row.kind} of {row.size:.1f} in {row.cell} {row.status}")
    for row in sound[sound["verdict"]].itertuples():
        print(f"false alarm: {row.cell} {row.status}")
    return large["verdict"].mean() >= must_catch and not sound["verdict"].any()
