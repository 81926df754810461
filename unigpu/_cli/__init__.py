"""The `unigpu` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import unigpu
from unigpu._cli import cache, compile, info, matrix

_COMMANDS = {
    "info": (info, "show the backends and devices of this machine"),
    "matrix": (matrix, "run tests on every backend and print a table"),
    "compile": (compile, "compile a file for GPUs that need not be here"),
    "cache": (cache, "show or empty the compile cache"),
}

_FAILED, _MISUSED = 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    warnings.formatwarning = lambda message, *_, **__: f"unigpu: warning: {message}\n"
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (unigpu.Error, OSError, ValueError) as error:
        print(f"unigpu {arguments.command}: error: {_explain(error)}", file=sys.stderr)
        return _FAILED if isinstance(error, unigpu.Error) else _MISUSED
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="unigpu",
        description=unigpu.__doc__,
        epilog="Exit status: 0 success, 1 failure, 2 bad arguments.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"unigpu {unigpu.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    end = argv.index("--") if argv[:1] == ["matrix"] and "--" in argv else len(argv)
    arguments, others = parser.parse_known_args(argv[:end])
    if arguments.command == "matrix" and not any(other.startswith("-") for other in others):
        arguments.paths += others  # argparse stops taking paths at the first flag after one.
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if arguments.command is None:
        parser.exit(_MISUSED, parser.format_help())
    arguments.passed_on = argv[end + 1 :]
    return arguments


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)
