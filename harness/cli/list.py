"""Lists cases: the whole catalogue, or what the selectors choose."""

import argparse

from harness.cli import options
from harness.programs.builder import Builder
from harness.programs.catalogue import catalogue
from harness.runs import planning
from harness.runs.request import Request
from harness.system.cache import Cache, cache_directory
from harness.values.cell import Settings, as_literal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    parser.add_argument("--long", action="store_true", help="with parameters and tags")


def main(arguments: argparse.Namespace) -> int:
    cases = list(catalogue())
    if arguments.selectors or arguments.suites:
        builder = Builder(Cache(cache_directory()), Settings())
        request = Request(tuple(arguments.selectors), tuple(arguments.suites or ()))
        cases = planning.select(request, builder)
    width = max(len(case.name) for case in cases)
    for case in cases:
        print(f"{case.name:<{width}}  {case.about}".rstrip())
        if arguments.long:
            params = " ".join(f"{name}={as_literal(value)}" for name, value in case.params.items())
            print(f"    parameters: {params or 'none'}\n    tags: {' '.join(case.tags) or 'none'}")
    return 0
