"""Lists cases: the whole catalogue, or what the selectors choose."""

import argparse

from harness.cli import options
from harness.core.cell import Case, Settings, as_literal
from harness.frontend.catalogue import FAULTS, catalogue, in_catalogue, select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    parser.add_argument(
        "--long", action="store_true", help="also show parameters, tags and reports"
    )


def main(arguments: argparse.Namespace) -> int:
    selectors, suites = tuple(arguments.selectors), tuple(arguments.suites or ())
    if not selectors and not suites:
        cases = list(catalogue())
    elif all(map(in_catalogue, selectors)) and FAULTS not in map(str.lower, suites):
        cases = select(selectors, suites, in_catalogue)
    else:
        cases = _with_files(selectors, suites)
    width = max(len(case.name) for case in cases)
    for case in cases:
        print(f"{case.name:<{width}}  {case.about}".rstrip())
        if arguments.long:
            params = " ".join(f"{name}={as_literal(value)}" for name, value in case.params.items())
            print(f"    parameters: {params or 'none'}\n    tags: {' '.join(case.tags) or 'none'}")
            for line in case.story:
                print(f"    {line}")
    return 0


def _with_files(selectors: tuple[str, ...], suites: tuple[str, ...]) -> list[Case]:
    # These take ten times as long to import as the catalogue takes to list.
    from harness.frontend.builder import Builder
    from harness.runs import selection
    from harness.runs.request import Request
    from harness.system.cache import Cache, cache_directory

    builder = Builder(Cache(cache_directory()), Settings())
    programs, files = selection.select(Request(selectors, suites), builder.declared_in)
    return [*programs, *files]
