"""Build trees whose tools are shell scripts around the real ones, to misbehave on request."""

import shlex

from harness.iree.toolchain import find_toolchain
from harness.system.cache import cache_directory

# To the harness every tree is a new compiler, and most are asked for the same few modules.
_COMPILE_ONCE = """real_once() {
    case "$*" in *-dump-*|*print-ir*|--*) "$TOOL" "$@"; return;; esac
    for module; do :; done
    kept="$KEPT/$({
        echo "$TOOL"; cat "$1"
        for word; do [ "$word" = "$1" ] || [ "$word" = "$module" ] || echo "$word"; done
    } | sha256sum | cut -c1-32)"
    [ -e "$kept" ] && cp "$kept" "$module" && return
    "$TOOL" "$@" && cp "$module" "$kept.$$" && mv "$kept.$$" "$kept"
}
"""


def build_tree(directory, *, compiler="", runtime="", release=None, reuses_modules=True):
    """Each script runs before its tool, which it can call as "$REAL"."""
    real, kept = find_toolchain(release), cache_directory() / "compiled-for-trees"
    kept.mkdir(exist_ok=True)
    (directory / "tools").mkdir(parents=True, exist_ok=True)
    for tool, script in ((real.compiler, compiler), (real.runtime, runtime)):
        start, end = f"REAL={shlex.quote(str(tool))}\n", 'exec "$REAL" "$@"'
        if tool == real.compiler and reuses_modules:
            start += f"TOOL=$REAL REAL=real_once KEPT={shlex.quote(str(kept))}\n{_COMPILE_ONCE}"
            end = '"$REAL" "$@"'
        path = directory / "tools" / tool.name
        path.write_text(f"#!/bin/sh\n{start}{script}\n{end}\n")
        path.chmod(0o755)
    return directory


def miscompiling(right, wrong):
    """A compiler's script that puts one operation in the place of another, in the real IREE."""
    edited = f"""edited=$(mktemp --suffix=.mlir); sed 's/{right}/{wrong}/' "$1" > "$edited"; shift
        "$REAL" "$edited" "$@"; status=$?; rm "$edited"; exit $status"""
    return when("*program.mlir*", edited)


def when(pattern, action):
    """A line of script that acts when the tool's arguments match a shell pattern."""
    return f'case "$*" in {pattern}) {action};; esac'


def gpu_listing(driver, cards):
    """A line of script that lists `cards`, by UUID, as IREE's HIP or CUDA driver would."""
    facts = "- gpu-arch-name: gfx1100\n- gpu-compute-capability: 8.0\n"
    dump = "".join(f"# --device={driver}://GPU-{uuid}\n#   Card\n\n{facts}" for uuid in cards)
    return when(f"--dump_devices={driver}", f"printf %s {shlex.quote(dump)}; exit") + "\n"
