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
from ..listing import (LABEL, NATURAL_ORDER, Columns, add_filter, all_of, by_column, bytes_to_read,
                       is_for_people, name_column, print_exact, role_column, split_filters)
from ..output import Table
from ..paths import without_secrets
from ..progress import expecting, fetch
from ..terminal import bar, counted, print_wrapped, printable, readable_number

BAR_CELLS = 10
STATUSES = ("changed", "retyped", "reshaped", "added", "removed", "unknown")
EXACT = ["name", "name_b", "variable", "status", "dtype_a", "dtype_b", "shape_a", "shape_b", "differing",
         "max_abs", "relative", "cosine"]
BY_NAME = "tensor_diff(:a, :b, 'variable', true)"
# The columns of tensor_diff, for tensors that are paired with a prefix taken off their names.
WITHOUT_PREFIX = f"""(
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
  FROM b WHERE key NOT IN (SELECT key FROM a)
  UNION ALL
  SELECT name, name_b, variable, role, status, dtype_a, dtype_b, shape_a, shape_b,
         differing, max_abs, l2, relative, cosine
  FROM {BY_NAME} WHERE name NOT IN (SELECT name FROM keyed))"""

# The columns that tell how a tensor differs, and not which one it is.
OUTCOMES = {*EXACT[EXACT.index("status"):], "l2"}
HAS_PARTS = "SELECT 1 FROM tensors(:source) WHERE quantization -> 'parts' IS NOT NULL LIMIT 1"
# These are parts of a quantized weight, but have no share in its values, and so none in the measures.
ACTIVATION_SCALES = r"""SELECT quantization ->> 'weight', name, hash FROM tensors(:source)
                        WHERE name REGEXP '(^|\.)(input|output|activation)_\w*(scale|zero_point)$'"""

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


def common_prefix(longer: dict[str, bool], shorter: dict[str, bool]) -> tuple[int, int, str]:
    """The prefix that leads from the most of the shorter names to a longer one, and from how many.

    Each name says whether it is a weight. The count of those comes second, so that they beat their average.
    """
    counts: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    for name, is_weight in longer.items():
        for cut in re.finditer(r"[./]", name[:200]):
            if name[cut.end():] in shorter:
                counts[name[:cut.end()]] += 1
                weights[name[:cut.end()]] += is_weight
    return max(((count, weights[prefix], prefix) for prefix, count in counts.items()), default=(0, 0, ""))


def find_prefixes(connection: sqlite3.Connection, sides: dict[str, str]) -> dict[str, str]:
    """A prefix counts if it pairs more tensors than their names do, and most of one side's others."""
    rows = fetch(connection, "SELECT name, role, dtype_a, dtype_b FROM tensor_diff(:a, :b)", sides).rows
    only_a = {str(name): role == "model" for name, role, _, dtype_b in rows if dtype_b is None}
    only_b = {str(name): role == "model" for name, role, dtype_a, _ in rows if dtype_a is None}
    n_paired = len(rows) - len(only_a) - len(only_b)
    count, _, prefix, side = max((*common_prefix(only_a, only_b), "a"), (*common_prefix(only_b, only_a), "b"))
    if count <= n_paired or 2 * count <= min(len(only_a), len(only_b)):
        return {}
    others = only_b if side == "a" else only_a
    names = [str(row[0]) for row in rows if row[0] not in others]
    if len({name.removeprefix(prefix) for name in names}) < len(names):
        return {}
    # Codes and scales that agree may still mean other values, and their distances mean nothing.
    if any(fetch(connection, HAS_PARTS, {"source": source}).rows for source in sides.values()):
        return {}
    return {"prefix_a": "", "prefix_b": "", f"prefix_{side}": prefix}


def recalibrated(connection: sqlite3.Connection, sides: dict[str, str]) -> set[Any]:
    """The quantized weights whose activations have other scales on the two sides."""
    a, b = (set(fetch(connection, ACTIVATION_SCALES, {"source": source}).rows) for source in sides.values())
    return {row[0] for row in a ^ b}


def verdicts(rows: list[Row], allowed: Tolerance | None, unmeasured: set[Any]) -> list[str]:
    """Each row's status, or else why it is no difference. No tolerance covers the `unmeasured` names."""
    def change(row: Row) -> tuple[Any, ...]:
        return tuple(row[column] for column in EXACT[EXACT.index("status"):])

    changes = {change(row) for row in rows if row["role"] != "copy" and row["differing"] is not None}

    def verdict(row: Row) -> str:
        # A copy that has gone its own way on the other side is a difference.
        if row["role"] == "copy" and (row["status"] in ("added", "removed") or change(row) in changes):
            return "tied"
        is_measured = row["status"] == "changed" and row["name"] not in unmeasured
        if allowed and (is_measured or row["status"] == "retyped"):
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
            source = without_secrets(sides[parameter.removeprefix("prefix_")])
            print_wrapped(printable(f"Ignoring the prefix '{prefix}' of the names in {source}"), sys.stderr)
    choices, tests = split_filters(options, OUTCOMES)
    chosen = f"{WITHOUT_PREFIX if prefixes else BY_NAME} WHERE {all_of(choices)}"
    if choices and not fetch(connection, f"SELECT 1 FROM {chosen} LIMIT 1", sides | prefixes).rows:
        raise ValueError("--where matches no tensor")
    # A test that is NULL, as `max_abs > 1` is for what wasn't measured, must not hide the row.
    kept = "".join(f" AND {all_of([test])} IS NOT false" for test in tests)
    sql = f"SELECT {', '.join(EXACT)}, role, {LABEL} AS label FROM {chosen}{kept}"
    if is_for_people(options):
        sql += f" ORDER BY {NATURAL_ORDER}"
    with expecting(bytes_to_read(connection, list(sides.values()), options)):
        table = fetch(connection, sql, sides | prefixes)
    rows = [dict(zip(table.columns, row)) for row in table.rows]
    unmeasured = recalibrated(connection, sides) if options.tolerance else set()
    found = verdicts(rows, options.tolerance, unmeasured)
    differing = [place for place, verdict in enumerate(found) if verdict in STATUSES]
    values = by_column(Table(table.columns, [table.rows[place] for place in differing]))
    if not is_for_people(options):
        print_exact({title: values[title] for title in EXACT}, options)
    else:
        if differing:
            print("\n".join(lines_of([rows[place] for place in differing], values)), end="\n\n")
        print_wrapped(totals(Counter(found)))
    return FOUND_SOMETHING if differing else 0
