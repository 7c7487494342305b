"""Histories that are made up, in the format that real runs have."""

import json
from datetime import UTC, datetime, timedelta

from harness.core.result import Result
from harness.core.status import Status
from harness.history.review import Review
from harness.history.series import read_history

FIRST_NIGHT = datetime(2025, 1, 1, 2, tzinfo=UTC)
_NO_FIGURES = dict.fromkeys(["error_ratio", "ratio_noise", "rms_error", "max_abs_error"])
_NOWHERE = {**_NO_FIGURES, "device": None, "driver": None, "executed_on": None}
_PASS = Result(
    case="",
    case_id="",
    backend="llvm-cpu",
    variant="f16",
    target="host",
    family="llvm-cpu",
    device="Some CPU",
    driver="local-task",
    executed_on="hardware",
    status=Status.PASS,
    ratio_noise=0.01,
    case_hash="a",
    max_abs_at="[0]",
    baseline="unrecorded",
).to_json()

WRONG = {"status": "mismatch", "signature": "error too large", "cause": "off by a lot", "ratio": 50}
UNCOMPILABLE = {**_NOWHERE, "status": "compile-error", "signature": "no pattern", "cause": "why"}
COMPILED = {**_NOWHERE, "status": "compiled", "cause": "no device"}
LAVAPIPE = {
    "backend": "vulkan",
    "family": "vulkan",
    "device": "llvmpipe",
    "executed_on": "software",
}
RADEON = {"backend": "vulkan", "family": "vulkan", "device": "Radeon"}


def cell(case="linear", ratio=1.0, **fields):
    figures = {"error_ratio": ratio, "rms_error": ratio / 1e4, "max_abs_error": ratio / 1e3}
    names = {"case": case, "case_id": case, "reproduce": f"numerics run {case}"}
    return {**_PASS, **names, **figures, **fields}


def output(name, ratio, unit=1e-4, **fields):
    """`unit` is PyTorch's own error in this output."""
    status = "mismatch" if ratio > 4 else "pass"
    figures = {"rms_error": ratio * unit, "max_abs_error": 4 * ratio * unit, "not_finite": 0}
    return (
        {"name": name, "status": status, "error_ratio": ratio, "ratio_noise": 0.01}
        | figures
        | fields
    )


def several(*outputs, **fields):
    """A cell with the worst figures of its outputs, as the verdict gives them."""
    failing = [f"error too large in {o['name']}" for o in outputs if o["status"] != "pass"]
    signature = "error too large in many outputs" if len(failing) > 16 else "; ".join(failing)
    worst = max(outputs, key=lambda o: o["error_ratio"] or 0)
    return cell(
        **(WRONG | {"signature": signature} if failing else {}),
        **{name: worst[name] for name in ("error_ratio", "ratio_noise")},
        **{name: max(o[name] for o in outputs) for name in ("rms_error", "max_abs_error")},
        **{"nan_count": sum(o["not_finite"] for o in outputs), "inf_count": 0} | fields,
        outputs=outputs,
    )


class Nights:
    def __init__(self, directory):
        self.directory, self.count = directory, 0

    def add(self, *results, iree="3.14.0", host="box", torch="2.13.0", hours=None, **record):
        """`hours` are counted from the first night. Without them, each run has the next night."""
        started = FIRST_NIGHT + timedelta(hours=24 * self.count if hours is None else hours)
        self.count += 1
        backends = {
            c["backend"]: {name: c[name] for name in ("device", "driver", "executed_on")}
            for c in sorted(results, key=lambda c: c["device"] is not None)
        }
        about = {
            "format": 1,
            "started": started.isoformat(),
            "finished": (started + timedelta(minutes=5)).isoformat(),
            "command": "numerics nightly --history history",
            "cells": len(results),
            "versions": {"torch": torch},
            "iree": {"version": iree},
            "machine": {"name": host, "cpu": "Some CPU"},
            "backends": backends,
        }
        run = self.directory / f"night{self.count}"
        run.mkdir(parents=True)
        (run / "run.json").write_text(json.dumps(about | record))
        with (run / "results.jsonl").open("w") as file:
            file.writelines(json.dumps(c | {"iree": iree}) + "\n" for c in results)
        return run

    def each(self, *cells):
        """A run for each."""
        for one in cells:
            self.add(one)
        return self

    def review(self):
        return Review(read_history(self.directory))

    def told(self):
        """Each change as its night, from 1, and its kind."""
        return sorted((c.reported_in.index + 1, str(c.kind)) for c in self.review().changes)


def trials(case, flags, outcome):
    """The cells of --each-flag. `outcome` gives the fields for a set of flags."""
    named = {(): "none", tuple(flags): "all"}
    for flag in flags:
        named.setdefault((flag,), f"only {flag}")
    for flag in flags:
        named.setdefault(tuple(f for f in flags if f != flag), f"without {flag}")
    return [cell(case, flags=own, flag_trial=name, **outcome(own)) for own, name in named.items()]
