"""The tensors' names, dtypes, shapes and sizes. It reads no values."""

import argparse
import sqlite3
from itertools import compress

from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, NATURAL_ORDER, ROLES, Columns, add_sources, condition, distinct_sources,
                       each_source_by_column, is_for_people, name_column, print_by_file, print_exact,
                       role_column)
from ..terminal import counted, print_wrapped, printable, readable_size

EXACT = "SELECT file, name, dtype, shape, elements, bytes FROM tensors(:source) WHERE {}"
FOR_PEOPLE = f"""SELECT file, {LABEL} AS label, role, dtype, shape, elements, bytes FROM tensors(:source)
                 WHERE {{}} ORDER BY file COLLATE natural_order, {NATURAL_ORDER}"""
WITHOUT_VARIABLES = """SELECT file, name AS label, NULL AS role, dtype, shape, elements, bytes
                       FROM tensors(:source)
                       WHERE {} ORDER BY file COLLATE natural_order, name COLLATE natural_order"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser)


def lines_of(values: Columns) -> list[str]:
    return fitted_lines(name_column(values), [
        role_column(values, spare=4),
        Column("dtype", each(printable, values["dtype"])),
        Column("shape", each(str, values["shape"])),
        Column("elements", each("{:,}".format, values["elements"]), is_number=True, spare=3),
        Column("bytes", each(readable_size, values["bytes"]), is_number=True, spare=2)])


def print_totals(values: Columns) -> None:
    def total(chosen: list[bool]) -> str:
        elements, size = (sum(filter(None, compress(values[column], chosen)))
                          for column in ("elements", "bytes"))
        return f"{counted(sum(chosen), 'tensor')}, {counted(elements, 'element')}, {readable_size(size)}"

    roles = sorted(set(values["role"]) - {None}, key=ROLES.index)
    for role in roles:
        print_wrapped(f"{role + ':':<10} {total([other == role for other in values['role']])}")
    if len(roles) != 1:
        print_wrapped(f"{'total:':<10} {total([True] * len(values['role']))}")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sources = distinct_sources(connection, options.sources)

    def listed(sql: str, *names: str) -> Columns:
        titles = ["file", *names, "dtype", "shape", "elements", "bytes"]
        return each_source_by_column(connection, titles, sql.format(condition(options)), sources)

    if not is_for_people(options):
        print_exact(listed(EXACT, "name"), options)
        return 0
    try:
        values = listed(FOR_PEOPLE, "label", "role")
    except sqlite3.Error as error:
        # A checkpoint whose object graph is damaged can still be listed by its keys.
        values = listed(WITHOUT_VARIABLES, "label", "role")
        print_wrapped(f"These are keys, since the variables can't be read: {printable(str(error))}")
    print_by_file(values, lines_of)
    print_totals(values)
    return 0
