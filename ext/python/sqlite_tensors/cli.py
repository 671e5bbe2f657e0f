"""Look inside model checkpoints. A source is a file, a prefix, a folder, a URL or a quoted glob."""

import argparse
import importlib
import os
import signal
import sqlite3
import sys
from contextlib import closing
from typing import NoReturn

from . import connect
from .commands import FAILED, INTERRUPTED
from .terminal import printable

# Each is a module in commands/.
COMMANDS = {
    "summary": "show a model's format, size and layers; start here",
    "ls": "list the tensors",
    "stats": "summarise each tensor's values",
    "diff": "list the tensors that differ, or may; exit with 1 if there are any",
    "check": "list damage, NaN, Inf and unread values; exit with 1 if any",
    "report": "write a page of HTML about a model, a run, or what changed between two models",
    "sql": "run SQL",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILED, f"{self.prog}: {printable(message)} (see --help)\n")


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="sqlite-tensors", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if sys.argv[1:2] == [name]:
            module = importlib.import_module(f".commands.{name}", __package__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args()


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    options = parse_arguments()
    try:
        with closing(connect(check_same_thread=False, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="backslashreplace")
            status: int = options.run(connection, options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
        print(f"sqlite-tensors: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        # Python would try a failed write again on leaving, and exit with another status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
