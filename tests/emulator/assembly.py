"""Assembles and disassembles with LLVM, so that tests feed the decoder what it really meets."""

import re
import subprocess
import tempfile
from pathlib import Path

from harness.backends import emulated
from harness.emulator.build import DISASSEMBLE
from harness.emulator.chips import family_of
from harness.emulator.decoder.syntax import instructions_in
from tests.conftest import require
from tests.emulator.tools import required_emulator

CDNA, RDNA, CDNA4, RDNA4 = CHIPS = "gfx942", "gfx1100", "gfx950", "gfx1201"
_OLDER = {CDNA4: CDNA, RDNA4: RDNA}
_listings = {}


def listing(chip, source):
    """The address and text of each instruction. None if the chip has no such instruction."""
    assemble(chip, [source])
    return _listings[chip, source]


def lines_of(sources):
    """Each instruction's text, with a chip that has it."""
    return sorted({(text, c) for c in CHIPS for s in sources for _, text in listing(c, s) or ()})


def is_worth_running(chip, source):
    """A newer chip counts only where its text is not that of the older one."""
    own, older = listing(chip, source), chip in _OLDER and listing(_OLDER[chip], source)
    return own and [text for _, text in own] != [text for _, text in older or ()]


def chips_with(source):
    chips = [chip for chip in CHIPS if is_worth_running(chip, source)]
    assert chips, f"no chip has {source}"
    return chips


def assemble(chip, sources):
    """Many at once, which is far quicker. A `;` separates the instructions of one source."""
    sources = [source for source in dict.fromkeys(sources) if (chip, source) not in _listings]
    # LLVM takes either whole registers or their halves, and the disassembler shows halves.
    halves = [source for source in sources if re.search(r"v\d+\.[lh]", source)]
    whole = [source for source in sources if source not in halves]
    for part, sign in ((halves, "+"), (whole, "-")):
        if part:
            _assemble(chip, f"{sign}real-true16", part)


def _assemble(chip, feature, sources):
    feature = feature if family_of(chip).is_rdna else ""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "code.o")
        refused = _refused(chip, feature, sources, file)
        _listings.update(dict.fromkeys((chip, source) for source in refused))
        sources = [source for source in sources if source not in refused]
        if refused:
            assert not _refused(chip, feature, sources, file)
        command = [emulated.find_disassembler(), *DISASSEMBLE, file]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    parts = re.split(r"^\w+ <source\d+>:$", text, flags=re.MULTILINE)[1:]
    for source, part in zip(sources, parts, strict=True):
        _listings[chip, source] = list(instructions_in(part))


def _refused(chip, feature, sources, file):
    lines = [
        (source, line)
        for n, source in enumerate(sources)
        # The last gives a branch over the rest somewhere to land.
        for line in (f"source{n}:", *source.split(";"), "s_nop 0")
    ]
    target = ["--triple=amdgcn-amd-amdhsa", f"--mcpu={chip}", f"--mattr={feature}"]
    done = subprocess.run(
        [_assembler(), *target, "--filetype=obj", "-o", file],
        input="\n".join(line for _, line in lines),
        capture_output=True,
        text=True,
    )
    return {lines[int(n) - 1][0] for n in re.findall(r"<stdin>:(\d+):\d+: error", done.stderr)}


def _assembler():
    required_emulator()
    disassembler = Path(emulated.find_disassembler()).resolve()
    assembler = disassembler.with_name(disassembler.name.replace("objdump", "mc"))
    require(assembler.exists(), f"llvm-mc beside {disassembler}")
    return assembler
