"""One step of `git bisect run`: tests a build of IREE for the fault that --freeze saved.

Exits with 0 for good, 1 for bad, 125 to skip the commit, and 255 to stop the bisection.
"""

import argparse
import sys
from pathlib import Path

from harness.bisect.fault import Seen
from harness.bisect.frozen import Frozen
from harness.core.errors import UsageError
from harness.reporting.text import one_line
from harness.runs import planning
from harness.runs.request import make_request
from harness.system import host

SKIP = 125


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("frozen", type=Path, metavar="DIR", help="the --freeze directory")
    parser.add_argument("--iree", required=True, metavar="BUILD_DIR", help="the build to try")
    text = "a build command to run first; if it fails, the commit is skipped"
    parser.add_argument("--build", metavar="COMMAND", help=text)
    parser.add_argument("--mended", action="store_true", help="find the commit that fixed it")
    parser.add_argument("--device", action="append", dest="devices", metavar="URI")
    parser.add_argument("--timeout", type=float, metavar="SECONDS")
    parser.add_argument("--budget", type=float, metavar="GFLOP")


def main(arguments: argparse.Namespace) -> int:
    frozen = Frozen(arguments.frozen)
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    request = make_request(frozen.settings | given, arguments.frozen.resolve())
    built = host.run_in_shell(arguments.build) if arguments.build else 0
    if built in host.NO_SUCH_COMMAND:
        raise UsageError(f"cannot run the --build command `{arguments.build}`. Check its spelling.")
    if built != 0:
        print("skip: the build failed", file=sys.stderr)
        return SKIP
    if not Path(arguments.iree).is_dir():
        raise UsageError(f"--iree {arguments.iree} is not a directory. Name the build tree.")
    with planning.open_evaluator(request, concurrent=1) as evaluator:
        seen, why = frozen.try_on(arguments.iree, evaluator)
    print(one_line(f"the fault is {seen}: {why}"), file=sys.stderr)
    if seen in (Seen.UNKNOWN, Seen.OTHER):
        return SKIP
    return int((seen is Seen.PRESENT) != arguments.mended)
