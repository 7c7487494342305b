"""Build trees whose tools are shell scripts around the real ones, to misbehave on request."""

import re
import shlex
import shutil
import uuid
from pathlib import Path

from harness.iree.dispatches import split_location
from harness.iree.toolchain import find_toolchain
from harness.system.cache import cache_directory, key_of
from harness.system.processes import Finished

# To the harness every tree is a new compiler, and most are asked for the same few modules.
_COMPILE_ONCE = """real_once() {
    case "$*" in *-dump-*|*print-ir*|--*) "$TOOL" "$@"; return;; esac
    for module; do :; done
    kept="$KEPT/$({
        echo "$BUILD"; cat "$1"
        for word; do [ "$word" = "$1" ] || [ "$word" = "$module" ] || echo "$word"; done
    } | sed 's#filename=/.*/#filename=#' | sha256sum | cut -c1-32)"
    [ -e "$kept" ] && cp "$kept" "$module" && return
    "$TOOL" "$@" && cp "$module" "$kept.$$" && mv "$kept.$$" "$kept"
}
"""


def build_tree(directory, *, compiler="", runtime="", release=None, reuses_modules=True):
    """Each script runs before its tool, which it can call as "$REAL"."""
    real, kept = find_toolchain(release), cache_directory() / "compiled"
    kept.mkdir(exist_ok=True)
    (directory / "tools").mkdir(parents=True, exist_ok=True)
    for tool, script in ((real.compiler, compiler), (real.runtime, runtime)):
        start, end = f"REAL={shlex.quote(str(tool))}\n", 'exec "$REAL" "$@"'
        if tool == real.compiler and reuses_modules:
            start += f"TOOL=$REAL REAL=real_once KEPT={shlex.quote(str(kept))}\n"
            start += f"BUILD={key_of(real.fingerprint)}\n{_COMPILE_ONCE}"
            end = '"$REAL" "$@"'
        path = directory / "tools" / tool.name
        path.write_text(f"#!/bin/sh\n{start}{script}\n{end}\n")
        path.chmod(0o755)
    return directory


def reusing_modules(compile_it, cache):
    """Many tests write the same program. Only its source locations differ, so one module serves."""

    def compile_once(toolchain, arguments, timeout):
        source, *flags, _, module = arguments
        is_special = any(re.search("debuginfo|dump|print-ir|filename|path", flag) for flag in flags)
        if is_special or toolchain.compiler.parent.name == "tools":  # a tree's script must run
            return compile_it(toolchain, arguments, timeout)
        lines = (line for line in Path(source).read_text().split("\n") if line[:4] != "#loc")
        key = key_of([split_location(line)[0] for line in lines], flags, toolchain.fingerprint)
        if (kept := cache / "compiled" / key).exists():
            shutil.copyfile(kept, module)
            return Finished(0, "", 0.0, False)
        finished = compile_it(toolchain, arguments, timeout)
        if finished.returncode == 0 and not finished.output:
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(module, kept.with_suffix(own := f".{uuid.uuid4().hex}"))
            kept.with_suffix(own).replace(kept)
        return finished

    return compile_once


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
