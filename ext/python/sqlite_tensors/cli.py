"""Look inside model checkpoints. A source is a file, a prefix, a folder, a URL or a quoted glob."""

import argparse
import gc
import importlib
import io
import os
import re
import signal
import sqlite3
import sys
from contextlib import closing
from typing import NoReturn

from . import connect
from .commands import FAILED, SIGNALLED
from .paths import without_secrets
from .terminal import decoded, printable, terminal_columns

PROGRAM = "sqlite-tensors"
QUOTED_LENGTH = 200
# Each is a module in commands/.
COMMANDS = {
    "summary": "show a model's format, size and layers; start here",
    "ls": "list the tensors",
    "stats": "summarise each tensor's values",
    "diff": "list the tensors that differ, or may; exit with 1 if there are any",
    "check": "list damage, NaN, Inf and unread values; exit with 1 if any",
    "report": "write a page of HTML about a model, a run, or what changed between two models",
    "convert": "write the model's weights in another format or dtype",
    "run": "run a recipe, or list them",
    "sql": "run SQL",
}


def shown(message: str) -> str:
    """A message may quote what was typed, as it is or as Python would write it."""
    for word in sys.argv[1:]:
        harmless = without_secrets(word)
        if harmless != word:
            message = message.replace(word, harmless).replace(repr(word), repr(harmless))
    return printable(message)


def formatter(prog: str) -> argparse.HelpFormatter:
    """Without a width, argparse imports `shutil` and its compressors on every run."""
    return argparse.HelpFormatter(prog, width=terminal_columns() - 2)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILED, f"{self.prog}: {shown(message)} (see --help)\n")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if words and words[0] in COMMANDS:
        module = importlib.import_module(f".commands.{words[0]}", __package__)
        command = Parser(prog=f"{PROGRAM} {words[0]}", description=COMMANDS[words[0]],
                         formatter_class=formatter, conflict_handler="resolve")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        # Options may stand between the other words, but argparse's way to allow that loses a `--`.
        return command.parse_args(words[1:]) if "--" in words else command.parse_intermixed_args(words[1:])
    parser = Parser(prog=PROGRAM, description=__doc__)
    parser.add_argument("-V", "--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if words and not words[0].startswith("-"):
        import difflib
        hints = [f"; did you mean {name}?" for name in difflib.get_close_matches(words[0], COMMANDS, n=1)]
        parser.error(f"there is no command '{words[0]}'{''.join(hints)}")
    if not parser.parse_args(words).version:
        parser.error("name a command, such as `summary SOURCE`")
    return argparse.Namespace(run=print_version)


def print_version(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    [version] = connection.execute("SELECT tensors_version()").fetchone()
    print(f"{PROGRAM} {version} (SQLite {sqlite3.sqlite_version})")
    return 0


def regexp(pattern: str | None, value: object) -> bool | None:
    if pattern is None or value is None:
        return None
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return re.search(str(pattern), text) is not None


def open_connection() -> sqlite3.Connection:
    """It has what the manual's examples use of SQLite's own shell."""
    os.environ["TENSORS_SHELL"] = "1"
    connection = connect(check_same_thread=False, isolation_level=None)
    connection.create_function("regexp", 2, regexp, deterministic=True)
    connection.text_factory = decoded
    return connection


def explain(error: Exception) -> str:
    # Python keeps the cause to itself, and `regexp` is the only such function.
    if str(error) == "user-defined function raised exception":
        return "the pattern of a REGEXP is not a regular expression"
    if isinstance(error, UnicodeEncodeError):
        text = without_secrets(error.object)[:QUOTED_LENGTH]
        return printable(f"{text}: SQL must be UTF-8. Give such a path as a parameter, with --set")
    if str(error).startswith("no such column: "):
        return shown(f"{error} (if it is text, put it in single quotes)")
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, (sqlite3.Error, OSError, ValueError)):
        return shown(str(error))
    return shown(f"internal error: {type(error).__name__}: {error}")


def leave(number: int, frame: object) -> NoReturn:
    """As an exception, so that unfinished files are removed."""
    sys.exit(SIGNALLED + number)


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, leave)
    # Rows hold no cycles, and looking through many of them again and again is slow.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse_arguments(sys.argv[1:])
    try:
        with closing(open_connection()) as connection:
            status: int = options.run(connection, options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except Exception as error:  # Python's own status, 1, would be a verdict
        print(f"{PROGRAM}: {explain(error)}", file=sys.stderr)
        # Python would try a failed write again on leaving, and exit with another status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return FAILED
