"""What the subcommands that list tensors share."""

import argparse
import sqlite3

from .output import Table, print_aligned
from .progress import fetch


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


def show(table: Table, options: argparse.Namespace) -> None:
    if options.show:
        options.show(table)
    elif table.rows:
        print_aligned(without_clutter(table))
