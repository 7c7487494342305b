"""Shows or clears the cache. Entries that a running command may be using are kept."""

import argparse
from pathlib import Path

from harness.core.errors import UsageError
from harness.system import eviction
from harness.system.cache import cache_directory, size_limit_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "what to do (default: show)"
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show", help=text)
    text = "with clear: also remove the releases of IREE that were fetched"
    parser.add_argument("--releases", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    root = cache_directory()
    if arguments.action == "clear":
        _clear(root, with_releases=arguments.releases)
    elif arguments.releases:
        raise UsageError("--releases goes with `numerics cache clear`.")
    else:
        _show(root)
    return 0


def _show(root: Path) -> None:
    limit = size_limit_bytes()
    kinds = {kind: eviction.stored(root, kind) for kind in eviction.KINDS}
    print(root)
    for kind, entries in kinds.items():
        if entries:
            print(f"  {kind:<9}{len(entries):>7}{_size(sum(e.size for e in entries)):>11}")
    total = sum(entry.size for entries in kinds.values() for entry in entries)
    print(f"{_size(total)} of {limit / 1e9:g} GB. NUMERICS_CACHE_GB sets the limit.")
    if releases := eviction.releases(root):
        size, names = sum(map(eviction.size_of, releases)), ", ".join(r.name for r in releases)
        print(f"Releases, outside the limit: {names} ({_size(size)}).")


def _clear(root: Path, *, with_releases: bool) -> None:
    print(f"Removed {_size(sum(entry.size for entry in eviction.evict(root, 0)))} from {root}.")
    if kept := [entry for kind in eviction.KINDS for entry in eviction.stored(root, kind)]:
        size = _size(sum(entry.size for entry in kept))
        print(f"Kept {size} that a running command may be using, or that cannot be removed.")
    if with_releases and (names := ", ".join(release.name for release in eviction.releases(root))):
        if eviction.remove_releases(root):
            print(f"Removed the releases {names}.")
        else:
            print("Kept the releases, since a command is running.")


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
