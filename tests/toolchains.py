"""Build trees whose tools are shell scripts around the real ones, to misbehave on request."""

import shlex

from harness.iree.toolchain import find_toolchain


def build_tree(directory, *, compiler="", runtime="", release=None):
    """Each script runs before its tool, which it can call as "$REAL"."""
    real = find_toolchain(release)
    (directory / "tools").mkdir(parents=True, exist_ok=True)
    for tool, script in ((real.compiler, compiler), (real.runtime, runtime)):
        path = directory / "tools" / tool.name
        path.write_text(f'#!/bin/sh\nREAL={shlex.quote(str(tool))}\n{script}\nexec "$REAL" "$@"\n')
        path.chmod(0o755)
    return directory


def when(pattern, action):
    """A line of script that acts when the tool's arguments match a shell pattern."""
    return f'case "$*" in {pattern}) {action};; esac'


def gpu_listing(driver, cards):
    """A line of script that lists `cards`, by UUID, as IREE's HIP or CUDA driver would."""
    facts = "- gpu-arch-name: gfx1100\n- gpu-compute-capability: 8.0\n"
    dump = "".join(f"# --device={driver}://GPU-{uuid}\n#   Card\n\n{facts}" for uuid in cards)
    return when(f"--dump_devices={driver}", f"printf %s {shlex.quote(dump)}; exit") + "\n"
