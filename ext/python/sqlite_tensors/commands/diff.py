"""The tensors that differ between two checkpoints."""

import argparse
import math
import re
import sqlite3
import sys
from collections import Counter
from typing import Any, NamedTuple

from . import FOUND_SOMETHING
from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, NATURAL_ORDER, Columns, add_filter, by_column, bytes_to_read, condition,
                       is_for_people, name_column, print_exact, role_column)
from ..output import Table
from ..progress import expecting, fetch
from ..terminal import bar, counted, print_wrapped, printable, readable_number

BAR_CELLS = 10
STATUSES = ("changed", "retyped", "reshaped", "added", "removed", "unknown")
EXACT = ["name", "name_b", "variable", "status", "dtype_a", "dtype_b", "shape_a", "shape_b", "differing",
         "max_abs", "relative", "cosine"]
BY_NAME = "tensor_diff(:a, :b)"
# The columns of tensor_diff, for tensors that are paired with a prefix taken off their names.
WITHOUT_PREFIX = """(
  WITH sides(side, source, prefix) AS (VALUES ('a', :a, :prefix_a), ('b', :b, :prefix_b)),
  keyed AS MATERIALIZED (
    SELECT side, name, variable, role, dtype, shape, ref,
           iif(instr(name, prefix) = 1, substr(name, length(prefix) + 1), name) AS key
    FROM sides CROSS JOIN tensors(sides.source)),
  a AS MATERIALIZED (SELECT * FROM keyed WHERE side = 'a'),
  b AS MATERIALIZED (SELECT * FROM keyed WHERE side = 'b')
  SELECT a.name, b.name AS name_b, a.variable, a.role, status, dtype_a, dtype_b, shape_a, shape_b,
         differing, max_abs, l2, relative, cosine
  FROM a CROSS JOIN b USING (key) CROSS JOIN tensor_diff(a.ref, b.ref)
  UNION ALL
  SELECT name, NULL, variable, role, 'removed', dtype, NULL, shape, NULL, NULL, NULL, NULL, NULL, NULL
  FROM a WHERE key NOT IN (SELECT key FROM b)
  UNION ALL
  SELECT name, name, variable, role, 'added', NULL, dtype, NULL, shape, NULL, NULL, NULL, NULL, NULL
  FROM b WHERE key NOT IN (SELECT key FROM a))"""

Row = dict[str, Any]


class Tolerance(NamedTuple):
    column: str
    most: float


def tolerance(text: str) -> Tolerance:
    number = float(text.removesuffix("%"))
    if not 0 <= number < math.inf:
        raise ValueError(text)
    return Tolerance("relative", number / 100) if text.endswith("%") else Tolerance("max_abs", number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    add_filter(parser)
    parser.add_argument("--tolerance", type=tolerance, metavar="X",
                        help="accept a tensor if no element is off by more than X; or, as in 1%%, if"
                             " the norm of its change is at most that share of its own")
    parser.add_argument("--keep-prefix", action="store_true",
                        help="don't pair names that differ by a common prefix, such as _orig_mod.")


def common_prefix(longer: set[str], shorter: set[str]) -> tuple[int, str]:
    """The prefix that leads from the most of the shorter names to a longer one, and from how many."""
    counts = Counter(name[:cut.end()] for name in longer for cut in re.finditer(r"[./]", name[:200])
                     if name[cut.end():] in shorter)
    return max(((count, prefix) for prefix, count in counts.items()), default=(0, ""))


def find_prefixes(connection: sqlite3.Connection, sides: dict[str, str]) -> dict[str, str]:
    """A prefix counts if it pairs more tensors than their names do, and most of one side's others."""
    rows = fetch(connection, f"SELECT name, dtype_a, dtype_b FROM {BY_NAME}", sides).rows
    only_a = {str(name) for name, _, dtype_b in rows if dtype_b is None}
    only_b = {str(name) for name, dtype_a, _ in rows if dtype_a is None}
    n_paired = len(rows) - len(only_a) - len(only_b)
    count, prefix, side = max((*common_prefix(only_a, only_b), "a"), (*common_prefix(only_b, only_a), "b"))
    if count <= n_paired or 2 * count <= min(len(only_a), len(only_b)):
        return {}
    return {"prefix_a": "", "prefix_b": "", f"prefix_{side}": prefix}


def verdicts(rows: list[Row], allowed: Tolerance | None) -> list[str]:
    """Each row's status, or else why it is no difference."""
    def change(row: Row) -> tuple[Any, ...]:
        return tuple(row[column] for column in EXACT[EXACT.index("status"):])

    changes = {change(row) for row in rows if row["role"] != "copy" and row["differing"] is not None}

    def verdict(row: Row) -> str:
        # A copy that has gone its own way on the other side is a difference.
        if row["role"] == "copy" and (row["status"] in ("added", "removed") or change(row) in changes):
            return "tied"
        if allowed and row["status"] in ("changed", "retyped"):
            size = 0 if row["differing"] == 0 else row[allowed.column]
            if size is not None and size <= allowed.most:
                return "tolerated"
        return str(row["status"])

    return ["same" if row["status"] == "same" else verdict(row) for row in rows]


def detail(row: Row) -> str:
    if row["status"] in ("reshaped", "retyped"):
        kind = "shape" if row["status"] == "reshaped" else "dtype"
        return printable(f"{row[kind + '_a']} -> {row[kind + '_b']}")
    return ""


def lines_of(rows: list[Row], values: Columns) -> list[str]:
    largest = max((size for size in values["relative"] if size and size < math.inf), default=1)
    return fitted_lines(name_column(values), [
        role_column(values, spare=4),
        Column("status", values["status"]),
        Column("from -> to", list(map(detail, rows)), spare=1),
        Column("differing", each("{:,}".format, values["differing"]), is_number=True, spare=5),
        Column("max_abs", each(readable_number, values["max_abs"]), is_number=True, spare=3),
        Column("relative", each(readable_number, values["relative"]), is_number=True),
        Column("", each(lambda size: bar(size / largest, BAR_CELLS), values["relative"]))], name_cells=30)


def totals(counts: Counter[str]) -> str:
    words = {status: status for status in (*STATUSES, "same")} | {"tolerated": "within the tolerance"}
    parts = [f"{counts[verdict]:,} {word}" for verdict, word in words.items() if counts[verdict]]
    if counts["tied"]:
        parts.append(f"{counts['tied']:,} ignored as tied")
    return ": ".join(filter(None, [counted(counts.total(), "tensor"), ", ".join(parts)]))


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sides = {"a": options.a, "b": options.b}
    prefixes = {} if options.keep_prefix else find_prefixes(connection, sides)
    for parameter, prefix in prefixes.items():
        if prefix:
            source = sides[parameter.removeprefix("prefix_")]
            print_wrapped(printable(f"Ignoring the prefix '{prefix}' of the names in {source}"), sys.stderr)
    sql = f"""SELECT {', '.join(EXACT)}, role, {LABEL} AS label
              FROM {WITHOUT_PREFIX if prefixes else BY_NAME} WHERE {condition(options)}"""
    if is_for_people(options):
        sql += f" ORDER BY {NATURAL_ORDER}"
    with expecting(bytes_to_read(connection, list(sides.values()), options)):
        table = fetch(connection, sql, sides | prefixes)
    rows = [dict(zip(table.columns, row)) for row in table.rows]
    found = verdicts(rows, options.tolerance)
    differing = [place for place, verdict in enumerate(found) if verdict in STATUSES]
    values = by_column(Table(table.columns, [table.rows[place] for place in differing]))
    if not is_for_people(options):
        print_exact({title: values[title] for title in EXACT}, options)
    else:
        if differing:
            print("\n".join(lines_of([rows[place] for place in differing], values)), end="\n\n")
        print_wrapped(totals(Counter(found)))
    return FOUND_SOMETHING if differing else 0
