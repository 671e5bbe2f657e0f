"""What the subcommands that list tensors share: their sources, --where, and their order."""

import argparse
import sqlite3
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from .layout import Column, each
from .output import Table, add_styles, aligned_lines, columns_of
from .progress import fetch
from .syntax import texts_compared_with, words_of
from .terminal import fit, is_terminal, printable, printables, terminal_columns

# A table's values, by the names of its columns.
Columns = dict[str, list[Any]]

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


def all_of(conditions: list[str]) -> str:
    # The line break ends any comment.
    return " AND ".join(f"({text}\n)" for text in conditions) or "true"


def condition(options: argparse.Namespace) -> str:
    return all_of(options.where)


def split_filters(options: argparse.Namespace, outcomes: set[str]) -> tuple[list[str], list[str]]:
    """Those that only choose tensors, and those that use a column which tells what was found."""
    return ([text for text in options.where if not outcomes & words_of(text)],
            [text for text in options.where if outcomes & words_of(text)])


def require_known_values(tests: list[str], **known: Sequence[str]) -> None:
    """A test of what was found may rightly match nothing, so only its spelling can show a slip."""
    for column, values in [("role", ROLES), *known.items()]:
        for value in texts_compared_with(column, all_of(tests)):
            if value not in values:
                raise ValueError(f"--where: the {column} '{value}' is none of {', '.join(values)}")


def is_for_people(options: argparse.Namespace) -> bool:
    return not options.show and is_terminal()


def print_exact(columns: Columns, options: argparse.Namespace) -> None:
    if options.show:
        options.show(Table(list(columns), list(zip(*columns.values()))))
    elif columns["name"]:
        print("\n".join(aligned_lines(without_clutter(columns))))


def without_clutter(columns: Columns) -> list[tuple[str, list[Any]]]:
    """Drops the columns that are empty or repeat a name, and `file` if there is only one."""
    def says_little(title: str, values: list[Any]) -> bool:
        if title in ("name_b", "variable"):
            return all(value in (None, name) for value, name in zip(values, columns["name"]))
        if title == "file":
            return values.count(values[0]) == len(values)
        return all(value is None for value in values)

    return [column for column in columns.items() if not says_little(*column)]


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


def by_column(table: Table) -> Columns:
    return dict(columns_of(table))


def name_column(values: Columns) -> Column:
    return Column("name", printables(values["label"]))


def role_column(values: Columns, spare: int) -> Column:
    return Column("role", each(str, values["role"]), spare=spare, is_grouped=True)


def print_table(lines: list[str], file: str | None) -> None:
    """Under the name of its checkpoint, if one is given."""
    if file is not None:
        print(fit(printable(file), terminal_columns()))
    print("\n".join(lines), end="\n\n")


def print_by_file(values: Columns, lines_of: Callable[[Columns], list[str]], n_sources: int) -> None:
    """Each checkpoint gets a table of its own, under its name if there are several, or several sources."""
    counts = [(file, len(list(rows))) for file, rows in groupby(values["file"])]
    start = 0
    for file, count in counts:
        own = {title: column[start:start + count] for title, column in values.items()}
        print_table(lines_of(own), file if max(len(counts), n_sources) > 1 else None)
        start += count
