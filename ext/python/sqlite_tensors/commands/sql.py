import argparse
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator

from ..output import Value, add_styles, print_aligned
from ..progress import fetch


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def statements(script: str) -> Iterator[str]:
    pending = ""
    for part in script.removeprefix("\ufeff").split(";"):
        pending += part + ";"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    yield pending[:-1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_styles(parser)
    parser.add_argument("script", nargs="?", help="default: standard input")
    parser.add_argument("--set", action="append", type=setting, default=[], metavar="NAME=VALUE",
                        help="the value of :NAME")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    settings: dict[str, Value] = defaultdict(lambda: None, options.set)
    for statement in statements(sys.stdin.read() if options.script is None else options.script):
        if (table := fetch(connection, statement, settings)).columns:
            (options.show or print_aligned)(table)
    return 0
