"""Made-up histories for the browser, each of which has several things to tell."""

import json
import random

from harness.history.answers import Bisection, Culprit, answer_key, write_answers
from harness.runs.store import open_run
from tests.history.synthetic import (
    COMPILED,
    LAVAPIPE,
    RADEON,
    UNCOMPILABLE,
    WRONG,
    cell,
    output,
    several,
    trials,
)

MARKUP = '</script><img src="x.png" onerror="document.title=1"><b id="made">bold</b>'
RELEASES = ["3.7.1", "3.8.0", "3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.14.0"]
CUDA = {"backend": "cuda", "family": "cuda", "target": "sm_80", **COMPILED}
EXACT = {"error_ratio": None, "rms_error": 0, "max_abs_error": 0}
NAN = WRONG | {"ratio": 1.0, "signature": "not finite", "symptoms": ["not finite"]}
NAN |= {"nan_count": 64, "inf_count": 0, "cause": "64 elements are NaN"}
MISCOMPILED = WRONG | {
    "ratio": 3.2e6,
    "cause_kind": "miscompile",
    "cause": "miscompile: still wrong in f32: RMS error of output 0 is 3e+06× PyTorch's own; "
    "right on rocm:gfx942",
    "evidence": ["in f32-upcast: mismatch", "on rocm:gfx942: pass"],
    "files": "cells/wrong",
}
ACCUMULATES = WRONG | {
    "ratio": 43,
    "cause_kind": "accumulation",
    "cause": "accumulation in f16, not a miscompile: error 43× PyTorch's; f32-accum passes",
    "files": "cells/wrong",
}
WIDE_HEADS = {
    "name": "wide-heads",
    "title": "attention is wrong for heads wider than 128",
    "workaround": "split the heads",
    "upstream": "https://example.com/issues/1",
}
RACE = WRONG | {"cause_kind": "race", "cause": "the outputs differ between two executions"}
FLAGS = ["--iree-dispatch-creation-enable-aggressive-fusion=true", "--iree-opt-const-eval=false"]


def emulated(chip):
    name = f"rocm:{chip}"
    return {
        "backend": name,
        "family": name,
        "device": f"emulated {chip}",
        "executed_on": "emulated",
    }


def add_evidence(run, worst="[0,0,7,255]"):
    """The error grows from left to right, to a million roundings."""
    plane = [[float(f"{1.25 ** (x - y // 4):.2g}") for x in range(64)] for y in range(16)]
    element = {"actual": "-0.0001237392", "reference": "1.234568e-05", "pytorch": "1.233816e-05"}
    evidence = {
        "output": "output 0",
        "shape": [1, 1, 16, 256],
        "worst": [{"at": worst, **element, "size": 3.1e6 / n} for n in range(1, 9)],
        "map": {"axes": [2, 3], "steps": [1, 4], "cells": plane},
    }
    (run / "cells/wrong").mkdir(parents=True)
    (run / "cells/wrong/evidence.json").write_text(json.dumps(evidence))


def four_nights(nights):
    """On the last, attention breaks, and so does a case with markup for a name."""
    for night in range(4):
        wrong, broken = (WRONG, UNCOMPILABLE | {"cause": MARKUP}) if night == 3 else ({}, {})
        odd = {"params": {"p": MARKUP}, "overridden": ["p"], "files": "cells/odd"}
        run = nights.add(
            *(cell("linear", **own) for own in ({}, LAVAPIPE, CUDA, {"variant": "f32"})),
            cell("attention", **wrong, files="cells/wrong"),
            cell(MARKUP, **broken, **odd),
            *(cell("norm", **own, output_hash="same") for own in ({}, LAVAPIPE)),
            *trials("conv", FLAGS, lambda own, n=night: WRONG if n and FLAGS[0] in own else {}),
            iree=f"3.{night}.0",
            command=MARKUP,
        )
    add_evidence(run, worst=MARKUP)
    (run / "cells/odd").mkdir()
    (run / "cells/odd/compile.log").write_text(MARKUP)


def releases(nights):
    """A back-fill on seven devices. In the last release a case appears, and another breaks."""
    rdna = RADEON | {"backend": "vulkan:rdna3", "family": "vulkan:rdna3"}
    places = [{}, LAVAPIPE, *map(emulated, ["gfx942", "gfx1100", "gfx1101"]), CUDA, rdna]
    for index, release in enumerate(RELEASES):
        is_last, cells = index == 7, []
        story = [UNCOMPILABLE, EXACT, EXACT, NAN, ACCUMULATES, {}, {}, {}][index]
        for variant in ("f16", "bf16"):
            for place in places:
                own, runs = place | {"variant": variant}, place is not CUDA
                is_wrong = is_last and variant == "f16" and place in ({}, LAVAPIPE)
                wrong = MISCOMPILED | (
                    {"ratio": 900, "cause": "miscompile: still wrong in f32"} if place else {}
                )
                cells.append(cell("vae_attention", **own | (wrong if is_wrong else {})))
                cells.append(
                    cell("unet_norm", **own | (ACCUMULATES if index > 3 and not place else {}))
                )
                if variant == "f16" and place in ({}, emulated("gfx942")):
                    cells.append(cell("slot_write", **own | story, case_id="llm.py::slot_write"))
                if is_last and runs and variant == "f16":
                    known = UNCOMPILABLE | {"baseline": "known"} if place else {}
                    cells.append(cell("newcomer", **own | known))
        command = f"numerics nightly --history h --backfill {','.join(RELEASES)}"
        devices = {
            c["backend"]: {name: c[name] for name in ("device", "driver", "executed_on")}
            for c in (cell(**place) for place in reversed(places))
        }
        run = nights.add(*cells, iree=release, command=command, hours=index / 10, backends=devices)
        add_evidence(run, worst=f"[{index},0]")


def season(nights):
    """Forty nights on two machines. The last has a bisected regression, a race and a drift."""
    draw = random.Random(0)
    broken = MISCOMPILED | {"cause": "miscompile: still wrong in f32", "known_faults": [WIDE_HEADS]}
    uncompilable = UNCOMPILABLE | {"known_faults": [{"name": "unit-dims", "title": MARKUP}]}
    for night in range(40):
        is_last, release = night == 39, f"3.{10 + night // 13}.0"
        same = {"code_hash": "a", "output_hash": "a", "reference": "eager PyTorch"}
        moved = {"code_hash": release, "output_hash": release}
        creeping = 1.03 ** max(0, night - 32) * draw.lognormvariate(0, 0.002)
        seeds = [
            (seed, WRONG if is_last and seed == 1 else {"ratio": 2**seed / 2}) for seed in range(3)
        ]
        run = nights.add(
            cell("attention", **moved | (broken if is_last else {})),
            cell("creeping", ratio=creeping),
            cell("flicker", **(ACCUMULATES if night % 5 == 2 and night > 20 else {})),
            cell("linear", **same),
            cell("retiled", **moved),
            cell("recompiled", **same | {"code_hash": release}),
            cell("tangent", allowance="an input lies near a pole", unchecked_elements=1234),
            cell("model.onnx", reference="ONNX Runtime in float64"),
            *(cell("unlucky", seed=seed, **own) for seed, own in seeds),
            *(cell("seeded", seed=seed, ratio=2**seed / 2) for seed in range(3)),
            several(
                output("large", 3),
                output("small", 2 if night < 10 else 1),
                case="pair",
                case_id="pair",
            ),
            cell("old_fault", **(uncompilable if night > 25 else {})),
            iree=release,
            hours=24 * night,
        )
        if night > 20:
            add_evidence(run)
        if night == 26:
            add_bisection(run, "old_fault", "iree-fold-unit-dims", ["It broke in this release."])
        if is_last:
            commits = "The commits: https://example.com/compare/a...b"
            name = "iree-linalg-ext-decompose-attention"
            dispatch = "main$async_dispatch_0_attention_16x256x256x16_f16xf16xf32"
            add_bisection(run, "attention", name, [commits], dispatch)
        nights.add(
            cell("linear", **same),
            cell("linear", **RADEON),
            cell("scatter", **RADEON | (RACE if is_last else {})),
            iree=release,
            host="rig",
            hours=24 * night + 1,
        )


def add_bisection(run, case, name, sentences, dispatch=None):
    result = next(result for result in open_run(run).results if result.case == case)
    found = Bisection(sentences, Culprit("global-optimization", name, dispatch))
    write_answers(run, {answer_key(result): found})


def quiet_night(nights):
    for _ in range(2):
        nights.add(*(cell(case, output_hash=case) for case in ("linear", "norm")))


def uneven_night(nights):
    """After a whole night come a run by hand with an old release, and one that is cut short."""
    nights.add(*map(cell, "abcd"))
    nights.add(cell("legacy", **WRONG), iree="3.9.0", hours=23)
    nights.add(cell("a"), cell("e"), hours=24, finished=None, cells=5)
