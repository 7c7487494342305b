"""The `numerics` command. A verb's module is imported only when it is used, to start quickly."""

import argparse
import contextlib
import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from harness.core.errors import UsageError, suggestion
from harness.system import step_log

VERBS = {
    "run": "evaluate cells, print the table and write a run",
    "list": "list the cases of the catalogue or of a file",
    "show": "show a run again, or the evidence for one cell",
    "compare": "compare two runs, or two tensor files",
    "merge": "join the shards of a run",
    "golden": "record results in the baseline",
    "bisect": "find the flag, release, operation, dispatch or shape at fault",
    "reduce": "write the smallest program that fails in the same way",
    "hunt": "search generated programs for faults, and reduce each one",
    "ranges": "show how close each operation comes to overflow, using only PyTorch",
    "harvest": "turn a model into a case for each distinct operation",
    "repro": "write a reproducer that needs only IREE's tools",
    "triage": "read a pasted log or report, and say what to try",
    "nightly": "add a run to a history, rebuild its site, and report what is new",
    "dashboard": "write the static site of a history",
    "crosscheck": "compare the emulator with an AMD GPU",
    "cache": "inspect or clear the cache",
    "doctor": "say what each backend can do on this machine",
}
_STEP, _STOP_BISECTING = ["bisect", "step"], 255
# Their values start with a dash, which argparse takes for another option.
_FLAG_OPTIONS = ("--flag", "--runtime-flag")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (-[^\s=]+)", message)
        if unknown and unknown[1].startswith("--iree-"):
            message += f". Compiler flags go through --flag, as in --flag={unknown[1]}"
        elif unknown:
            message += "." + suggestion(unknown[1], self._option_string_actions)
        raise UsageError(
            f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`."
        )


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    words = list(sys.argv[1:] if argv is None else argv)
    # `git bisect run` takes any status below 128 as a verdict on the commit.
    is_step = words[:2] == _STEP
    received: list[int] = []
    try:
        with _signals_as_interrupts(received):
            return _dispatch(words)
    except UsageError as error:
        print(f"numerics: {error}", file=sys.stderr)
        return _STOP_BISECTING if is_step else 2
    except KeyboardInterrupt as interrupt:
        with contextlib.suppress(OSError):  # the terminal may have closed
            print(f"numerics: interrupted. {interrupt}".strip(), file=sys.stderr)
        return 128 + (received[0] if received else signal.SIGINT)
    except MemoryError:
        print("numerics: out of memory. Free some, or raise `ulimit -v`.", file=sys.stderr)
        return _STOP_BISECTING if is_step else 2
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        print(f"numerics: {error.strerror or error}{place}", file=sys.stderr)
        return _STOP_BISECTING if is_step else 1
    except Exception as error:
        _report_internal(error)
        return _STOP_BISECTING if is_step else 1


def _report_internal(error: Exception) -> None:
    from harness.system import tracebacks  # here, to start quickly

    what = f"{type(error).__name__}: {error}".strip().split("\n")[0].removesuffix(":")
    print(f"numerics: internal error ({what}); {tracebacks.kept(error)}", file=sys.stderr)


@contextlib.contextmanager
def _signals_as_interrupts(received: list[int]) -> Iterator[None]:
    """Raises KeyboardInterrupt on SIGTERM or SIGHUP, unless ignored already, as under nohup."""

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
            with contextlib.suppress(ValueError):  # outside the main thread
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help"):
        print(_overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    if words[0] == "--version":
        print("numerics", importlib.import_module("importlib.metadata").version("numerics-harness"))
        return 0
    verb = words[0]
    if verb not in VERBS:
        raise UsageError(
            f"unknown command '{verb}'.{suggestion(verb, VERBS)} The commands: {', '.join(VERBS)}."
        )
    named = _STEP if words[:2] == _STEP else [verb]
    module = importlib.import_module(f"harness.cli.{'_'.join(named)}")
    parser = Parser(
        prog=f"numerics {' '.join(named)}", description=module.__doc__, allow_abbrev=False
    )
    module.add_arguments(parser)
    text = "log each step of each cell to standard error, with its command and its time"
    parser.add_argument("-v", "--verbose", action="store_true", help=text)
    arguments = parser.parse_intermixed_args(_with_flag_values_joined(words[len(named) :]))
    arguments.command = ["numerics", *words]
    with step_log.shown() if arguments.verbose else contextlib.nullcontext():
        return int(module.main(arguments))


def _with_flag_values_joined(words: list[str]) -> list[str]:
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in _FLAG_OPTIONS:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _overview() -> str:
    verbs = "".join(f"\n  {verb:<11}{summary}" for verb, summary in VERBS.items())
    return (
        "usage: numerics COMMAND [options]\n\n"
        "Compiles PyTorch programs with IREE and says whether the numbers are right.\n\n"
        f"commands:{verbs}\n\n`numerics COMMAND --help` gives a command's options."
    )
