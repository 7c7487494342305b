"""Takes barriers and waits out of real kernels, one at a time, and counts those that are reported.

Cells are drawn at random from the reduced catalogue, and then one barrier or wait from all that a
cell has. One that the inputs never reach is drawn again, since taking it out changes nothing that
executes. It exits 1 if fewer than 90 % are reported.
"""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from benchmarks.emulator.catalogue import BACKENDS, program_of
from harness.backends import emulated
from harness.core.hazard import MISSING_WAIT, RACE
from harness.emulator.build import DISASSEMBLE
from harness.runs import planning
from harness.runs.request import Request
from tests.emulator.reduced import reduced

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


def outcomes(cell, evaluator, rng, only):
    """Yields sites with what became of them, up to the first that the inputs reach."""
    compiled = evaluator.steps.compile(cell, evaluator.bundle(cell))
    if compiled.failure:
        return
    sites = sites_in(compiled.module.read_bytes(), evaluator.cache.scratch)
    sites = [site for site in sites if only in (None, site.kind)]
    sound = sites and executed_with(NOTHING, None, cell, evaluator)
    if not sound or sound.hazards or sound.failure:
        return
    for site in rng.sample(sites, len(sites)):
        yield site, (outcome := outcome_of(site, cell, evaluator, sound))
        if outcome:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", help="only these cases")
    parser.add_argument("--backend", action="append")
    parser.add_argument("--count", type=int, default=120)
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=Request.timeout)
    arguments = parser.parse_args()
    request = Request(
        tuple(arguments.selectors),
        suites=("full",),
        backends=tuple(arguments.backend or BACKENDS),
        variants=("f16",),
        devices=(emulated.URI,),
        timeout=arguments.timeout,
    )
    rng, counts, reached = random.Random(arguments.seed), Counter(), 0
    with planning.open_evaluator(request) as evaluator:
        cells = [replace(c, case=reduced(c.case)) for c in planning.plan(request, evaluator)]
        cells = list({program_of(cell): cell for cell in cells}.values())
        for cell in rng.sample(cells, len(cells)):
            for site, outcome in outcomes(cell, evaluator, rng, arguments.only):
                counts[site.kind, outcome or "never reached"] += 1
                reached += bool(outcome)
                if outcome not in (None, RACE, MISSING_WAIT):
                    print(
                        f"{cell.label}: `{site.text}` at {site.address:#x}: {outcome}", flush=True
                    )
            if reached == arguments.count:
                break
    print("".join(f"\n{kind}, {outcome}: {n}" for (kind, outcome), n in sorted(counts.items())))
    reported = sum(n for (_, outcome), n in counts.items() if outcome in (RACE, MISSING_WAIT))
    print(f"{reported} of {reached} reported ({reported / reached:.1%})")
    return int(reported < LEAST_SHARE * reached)


if __name__ == "__main__":
    sys.exit(main())
