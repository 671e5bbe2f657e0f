"""Look inside model checkpoints. A source is a file, a prefix, a folder, a URL or a quoted glob."""

import argparse
import os
import signal
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NoReturn

from . import connect
from .output import Table, print_aligned, print_csv, print_json, printable
from .progress import fetch

FOUND_SOMETHING, FAILED, INTERRUPTED = 1, 2, 130

LISTINGS = {
    "ls": "SELECT file, name, dtype, shape, elements, bytes FROM tensors(:source)",
    "stats": "SELECT file, name, dtype, shape, min, max, mean, std, l2, nans, infs, zeros"
             " FROM tensor_stats(:source)"}
DIFF = """SELECT name, name_b, variable, status, dtype_a, dtype_b, shape_a, shape_b, differing,
                 max_abs, relative, cosine
          FROM tensor_diff(:a, :b) WHERE status != 'same'"""
# A trainer's own single values, such as the best score so far, are often Inf on purpose.
CHECK = """WITH damage AS MATERIALIZED (SELECT * FROM tensor_check(:source))
           SELECT * FROM damage UNION ALL
           SELECT s.file, s.name, 'not_finite', format('%d NaN and %d Inf', s.nans, s.infs)
           FROM (SELECT DISTINCT iif(:source GLOB 'tensor:*', :source, file) AS sound
                 FROM checkpoints(:source, true) WHERE file NOT IN (
                   SELECT file FROM damage WHERE code NOT IN ('unexamined', 'trailing_bytes')))
           CROSS JOIN tensor_stats(sound) s
           WHERE s.nans OR s.infs AND (s.role IS NOT 'other' OR s.elements > 1)"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILED, f"{self.prog}: {printable(message)} (see --help)\n")


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="sqlite-tensors", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        styles = command.add_mutually_exclusive_group()
        for flag, show in (("--json", print_json), ("--csv", print_csv)):
            styles.add_argument(flag, dest="show", action="store_const", const=show)
        return command

    for name, summary in (("ls", "list the tensors"), ("stats", "summarise each tensor's values"),
                          ("check", "list damage, NaN, Inf and unread values; exit with 1 if any")):
        add(name, summary).add_argument("sources", nargs="+", metavar="source")
    diff = add("diff", "list the tensors that differ, or may; exit with 1 if there are any")
    diff.add_argument("a")
    diff.add_argument("b")
    sql = add("sql", "run SQL")
    sql.add_argument("script", nargs="?", help="default: standard input")
    sql.add_argument("--set", action="append", type=setting, default=[], metavar="NAME=VALUE",
                     help="the value of :NAME")
    return parser.parse_args()


def statements(script: str) -> Iterator[str]:
    pending = ""
    for part in script.removeprefix("\ufeff").split(";"):
        pending += part + ";"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    yield pending[:-1]


def each_source(connection: sqlite3.Connection, sql: str, sources: list[str]) -> Table:
    """A shell expands `run/*` to every file of every checkpoint, so repeats are dropped."""
    tables = [fetch(connection, sql, {"source": source}) for source in sources]
    first_table = {row[0]: table for table in reversed(tables) for row in table.rows}
    return Table(tables[0].columns,
                 [row for table in tables for row in table.rows if first_table[row[0]] is table])


def without_clutter(table: Table) -> Table:
    """Drops the columns that are empty or repeat a name, and `file` if there is only one."""
    values = dict(zip(table.columns, zip(*table.rows)))

    def says_little(column: str) -> bool:
        if column in ("name_b", "variable"):
            return all(value in (None, name) for value, name in zip(values[column], values["name"]))
        return len(set(values[column])) == 1 if column == "file" else set(values[column]) == {None}

    kept = [column for column in values if not says_little(column)]
    return Table(kept, list(zip(*(values[column] for column in kept))))


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    if options.command == "sql":
        # As in the sqlite3 shell, a parameter that is not set is NULL.
        settings: dict[str, str | None] = defaultdict(lambda: None, options.set)
        for statement in statements(sys.stdin.read() if options.script is None else options.script):
            if (table := fetch(connection, statement, settings)).columns:
                (options.show or print_aligned)(table)
        return 0
    if options.command == "diff":
        table = fetch(connection, DIFF, {"a": options.a, "b": options.b})
    else:
        table = each_source(connection, LISTINGS.get(options.command, CHECK), options.sources)
    if options.show:
        options.show(table)
    elif table.rows:
        print_aligned(table if options.command == "check" else without_clutter(table))
    return FOUND_SOMETHING if table.rows and options.command not in LISTINGS else 0


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    options = parse_arguments()
    try:
        with closing(connect(check_same_thread=False, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="backslashreplace")
            status = run(connection, options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
        print(f"sqlite-tensors: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        # Python would try a failed write again on leaving, and exit with another status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
