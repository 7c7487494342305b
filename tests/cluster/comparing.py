import json

# All that may differ between two evaluations of one cell.
_CIRCUMSTANCES = ("machine", "commands")


def findings(directory):
    lines = (directory / "results.jsonl").read_text().splitlines()
    return [
        {k: v for k, v in row.items() if k not in _CIRCUMSTANCES and not k.endswith("_seconds")}
        for row in map(json.loads, lines)
    ]
