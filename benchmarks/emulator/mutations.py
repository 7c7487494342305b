"""Takes barriers and waits out of real kernels, one at a time, and counts those that are reported.

They are drawn at random from all that a kernel has. One that the inputs never reach is drawn again,
since taking it out changes nothing that executes. It exits 1 if fewer than 90 % are reported.
"""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from harness.backends import emulated
from harness.emulator.build import DISASSEMBLE
from harness.runs import planning
from harness.runs.request import Request
from tests.emulator.reduced import reduced

CASES = (
    *("llama_prefill_q", "llama_decode_batch_kv", "openllama_prefill_q", "smollm_qkv"),
    *("llama_prefill_causal", "llama_prefill_causal_decomposed", "sd3_patch_embed"),
    "llama_prefill_rms_norm",
)
BACKENDS = ("rocm:gfx942", "rocm:gfx950", "rocm:gfx1100", "rocm:gfx1201")
LEAST_SHARE = 0.9
KINDS = {"barrier": r"s_barrier$|s_barrier_signal", "wait": r"s_waitcnt |s_wait_(load|ds|km)cnt"}
NOTHING, NO_INSTRUCTION = (word.to_bytes(4, "little") for word in (0xBF800000, 0xFFFFFFFF))


class Site(NamedTuple):
    kind: str
    text: str
    address: int
    offsets: tuple[int, ...]  # in the module; a barrier in two halves has two


def sites_in(module, scratch):
    for start in (found.start() for found in re.finditer(b"\x7fELF", module)):
        (scratch / "code.hsaco").write_bytes(module[start:])
        command = [emulated.find_disassembler(), "-p", *DISASSEMBLE, scratch / "code.hsaco"]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        segment = re.search(r"off +(\w+) vaddr (\w+).*\n.*flags r-x", listing)
        shift = start + int(segment[1], 16) - int(segment[2], 16)
        lines = [(int(a, 16), t) for t, a in re.findall(r"^\t(\S.*?) *// (\w+):", listing, re.M)]
        for n, (address, text) in enumerate(lines):
            addresses = [address]
            if text.startswith("s_barrier_signal"):
                addresses.append(next(a for a, t in lines[n:] if t.startswith("s_barrier_wait")))
            for kind in (kind for kind, pattern in KINDS.items() if re.match(pattern, text)):
                yield Site(kind, text, address, tuple(a + shift for a in addresses))


def executed_with(word, site, cell, evaluator):
    bundle = evaluator.bundle(cell)
    module = bytearray(evaluator.steps.compile(cell, bundle).module.read_bytes())
    for offset in site.offsets if site else ():
        module[offset : offset + 4] = word
    (file := evaluator.cache.scratch / "mutant.vmfb").write_bytes(module)
    return evaluator.steps.execute(cell, bundle, file)


def outcome_of(site, cell, evaluator, sound):
    mutant = executed_with(NOTHING, site, cell, evaluator)
    if mutant.hazards:
        return mutant.hazards[0].kind
    if mutant.failure:
        return str(mutant.failure.status)
    if not executed_with(NO_INSTRUCTION, site, cell, evaluator).failure:
        return None
    same = all(
        a.tobytes() == b.tobytes() for a, b in zip(mutant.outputs, sound.outputs, strict=True)
    )
    return "not reported" if same else "not reported, and the outputs differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=CASES)
    parser.add_argument("--backend", action="append")
    parser.add_argument("--count", type=int, default=4, help="for each cell")
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    backends = tuple(arguments.backend or BACKENDS)
    request = Request(
        tuple(arguments.selectors), backends=backends, variants=("f16",), devices=(emulated.URI,)
    )
    rng, counts = random.Random(arguments.seed), Counter()
    with planning.open_evaluator(request) as evaluator:
        for cell in planning.plan(request, evaluator):
            cell = replace(cell, case=reduced(cell.case))
            sound = executed_with(NOTHING, None, cell, evaluator)
            assert not (sound.hazards or sound.failure), cell.label
            module = (evaluator.cache.scratch / "mutant.vmfb").read_bytes()
            sites = [
                s
                for s in sites_in(module, evaluator.cache.scratch)
                if arguments.only in (None, s.kind)
            ]
            rng.shuffle(sites)
            left = arguments.count
            while sites and left:
                site = sites.pop()
                outcome = outcome_of(site, cell, evaluator, sound)
                counts[site.kind, outcome or "never reached"] += 1
                left -= bool(outcome)
                if outcome and outcome.startswith("not"):
                    print(
                        f"{cell.label}: `{site.text}` at {site.address:#x}: {outcome}", flush=True
                    )
    print("".join(f"\n{kind}, {outcome}: {n}" for (kind, outcome), n in sorted(counts.items())))
    reached = sum(n for (_, outcome), n in counts.items() if outcome != "never reached")
    reported = sum(n for (_, outcome), n in counts.items() if outcome in ("race", "missing-wait"))
    print(f"{reported} of {reached} reported ({reported / reached:.1%})")
    return int(reported < LEAST_SHARE * reached)


if __name__ == "__main__":
    sys.exit(main())
