"""The tensors' names, dtypes, shapes and sizes. It reads no values."""

import argparse
import json
import sqlite3
from itertools import compress
from operator import add

from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, NATURAL_ORDER, ROLES, Columns, add_sources, condition, distinct_sources,
                       each_source, each_source_by_column, is_for_people, name_column, print_by_file,
                       print_exact, role_column)
from ..output import Table, Value, aligned_lines, cells, columns_of
from ..terminal import counted, print_wrapped, printable, readable_size

EXACT = "SELECT file, name, dtype, shape, elements, bytes FROM tensors(:source) WHERE {}"
KIND = ["dtype", "shape", "elements", "bytes"]
BY_KIND = f"SELECT json_group_array(name), group_concat(json_array({', '.join(KIND)}), char(10)) FROM ({{}})"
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


def print_by_kind(names: list[Value], kinds: list[str]) -> None:
    """As print_exact. Thousands of tensors share a dtype and a shape, so each kind is laid out once."""
    distinct = list(dict.fromkeys(kinds))
    table = Table(KIND, json.loads(f"[{','.join(distinct)}]"))
    title, *ends = ("  " + line for line in aligned_lines(columns_of(table)))
    end_of = dict(zip(distinct, ends))
    starts = cells("name", names, for_people=False)
    print("\n".join(map(add, starts, [title, *map(end_of.__getitem__, kinds)])))


def print_piped(connection: sqlite3.Connection, sql: str, sources: dict[str, set[str]]) -> bool:
    """The quick way. False if there may be several checkpoints, or JSON can't carry the names."""
    if len(sources) > 1 or set("*?[") & set(*sources):
        return False
    try:
        [(names, kinds)] = each_source(connection, BY_KIND.format(sql), sources).rows
        if kinds is not None:
            print_by_kind(json.loads(str(names)), str(kinds).split("\n"))
        return True
    except (json.JSONDecodeError, sqlite3.DataError):
        return False


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sources = distinct_sources(connection, options.sources)

    def listed(sql: str, *names: str) -> Columns:
        titles = ["file", *names, "dtype", "shape", "elements", "bytes"]
        return each_source_by_column(connection, titles, sql.format(condition(options)), sources)

    if not is_for_people(options):
        if options.show or not print_piped(connection, EXACT.format(condition(options)), sources):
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
