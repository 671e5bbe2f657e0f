"""What the subcommands that list tensors share: their sources, --where, and their order."""

import argparse
import sqlite3
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from .layout import Column, each
from .output import Table, add_styles, print_aligned
from .progress import fetch, is_watched
from .terminal import fit, is_terminal, printable, printables, terminal_columns

# A table's values, by the names of its columns.
Columns = dict[str, Sequence[Any]]

LABEL = "coalesce(variable, name)"
ROLES = ("model", "optimizer", "copy", "other")
ROLE_RANK = "CASE role WHEN 'model' THEN 0 WHEN 'optimizer' THEN 1 WHEN 'copy' THEN 2 ELSE 3 END"
NATURAL_ORDER = f"{ROLE_RANK}, {LABEL} COLLATE natural_order"


def add_filter(parser: argparse.ArgumentParser) -> None:
    add_styles(parser)
    parser.add_argument("--where", action="append", default=[], metavar="SQL",
                        help="keep the rows for which this holds, as in \"role = 'model'\"")


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE",
                        help="a file, a prefix, a folder, a URL, a quoted glob or a ref")
    add_filter(parser)


def condition(options: argparse.Namespace) -> str:
    # The line break ends any comment.
    return " AND ".join(f"({text}\n)" for text in options.where) or "true"


def is_for_people(options: argparse.Namespace) -> bool:
    return not options.show and is_terminal()


def print_exact(table: Table, options: argparse.Namespace) -> None:
    if options.show:
        options.show(table)
    elif table.rows:
        print_aligned(without_clutter(table))


def without_clutter(table: Table) -> Table:
    """Drops the columns that are empty or repeat a name, and `file` if there is only one."""
    def says_little(place: int, column: str) -> bool:
        if column in ("name_b", "variable"):
            name = table.columns.index("name")
            return all(row[place] in (None, row[name]) for row in table.rows)
        same = table.rows[0][place] if column == "file" else None
        return all(row[place] == same for row in table.rows)

    kept = [place for place, column in enumerate(table.columns) if not says_little(place, column)]
    return Table([table.columns[place] for place in kept], list(map(itemgetter(*kept), table.rows)))


def is_ref(source: str) -> bool:
    return source.startswith("tensor:")


def new_files(sources: list[str], files_of: Callable[[str], list[str]]) -> dict[str, set[str]]:
    """A shell expands `run/*` to every file of every checkpoint, and each is to be read once.

    This gives the sources that bring something new, each with the files that an earlier one has.
    """
    if len(sources) == 1:
        return {sources[0]: set()}
    seen: set[str] = set()
    repeats: dict[str, set[str]] = {}
    for source in dict.fromkeys(sources):
        files = {source} if is_ref(source) else set(files_of(source))
        if not files or files - seen:
            repeats[source] = files & seen
        seen |= files
    return repeats


def each_source(connection: sqlite3.Connection, sql: str, sources: dict[str, set[str]]) -> Table:
    """The query's first column is `file`, and `sources` is from `new_files`."""
    rows = []
    for source, repeats in sources.items():
        table = fetch(connection, sql, {"source": source})
        rows += [row for row in table.rows if row[0] not in repeats] if repeats else table.rows
    return Table(table.columns, rows)


def distinct_sources(connection: sqlite3.Connection, sources: list[str]) -> dict[str, set[str]]:
    def files_of(source: str) -> list[str]:
        table = fetch(connection, "SELECT DISTINCT file FROM tensors(:source)", {"source": source})
        return [str(file) for [file] in table.rows]

    return new_files(sources, files_of)


def bytes_to_read(connection: sqlite3.Connection, sources: list[str], options: argparse.Namespace) -> int:
    """For the progress line. It is 0 if no one is watching, or if a filter leaves it open."""
    if options.where or not is_watched():
        return 0
    sql = "SELECT total(bytes) FROM tensors(:source) WHERE dtype NOT IN ('string', 'variant')"
    sizes: list[Any] = [fetch(connection, sql, {"source": source}).rows[0][0] for source in sources]
    return int(sum(sizes))


def by_column(table: Table) -> Columns:
    return {column: list(map(itemgetter(place), table.rows)) for place, column in enumerate(table.columns)}


def name_column(values: Columns) -> Column:
    return Column("name", printables(values["label"]))


def role_column(values: Columns, spare: int) -> Column:
    return Column("role", each(str, values["role"]), spare=spare, is_grouped=True)


def print_by_file(table: Table, lines_of: Callable[[Columns], list[str]]) -> None:
    """Each checkpoint gets a table of its own, under its name if there are several."""
    groups = [(str(file), list(rows)) for file, rows in groupby(table.rows, itemgetter(0))]
    for file, rows in groups:
        if len(groups) > 1:
            print(fit(printable(file), terminal_columns()))
        print("\n".join(lines_of(by_column(Table(table.columns, rows)))), end="\n\n")
