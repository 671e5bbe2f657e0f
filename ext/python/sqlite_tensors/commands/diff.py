"""The tensors that differ between two checkpoints."""

import argparse
import math
import sqlite3
import sys
from collections import Counter
from typing import Any, NamedTuple

from . import FOUND_SOMETHING
from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, NATURAL_ORDER, Columns, add_filter, all_of, by_column, is_for_people, is_ref,
                       name_column, print_exact, require_known_values, role_column, split_filters)
from ..output import Table
from ..pairing import Renaming, find_renaming, paired
from ..paths import without_secrets
from ..progress import expecting, fetch
from ..terminal import bar, counted, print_wrapped, printable, readable_number
from ..workload import measure, source_bytes, tensor_bytes

BAR_CELLS = 10
STATUSES = ("changed", "retyped", "reshaped", "added", "removed", "unknown")
EXACT = ["name", "name_b", "variable", "status", "dtype_a", "dtype_b", "shape_a", "shape_b", "differing",
         "max_abs", "relative", "cosine"]
# The columns that tell how a tensor differs, and not which one it is.
OUTCOMES = {*EXACT[EXACT.index("status"):], "l2"}
# These are parts of a quantized weight, but have no share in its values, and so none in the measures.
ACTIVATION_SCALES = r"""SELECT quantization ->> 'weight', name, hash FROM tensors(:source)
                        WHERE name REGEXP '(^|\.)(input|output|activation)_\w*(scale|zero_point)$'"""

Row = dict[str, Any]


class Tolerance(NamedTuple):
    column: str
    most: float


def tolerance(text: str) -> Tolerance:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is no tolerance, such as 1e-5 or 1%")
    return Tolerance("relative", number / 100) if text.endswith("%") else Tolerance("max_abs", number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the checkpoint before")
    parser.add_argument("b", metavar="B", help="the checkpoint after")
    add_filter(parser)
    parser.add_argument("--tolerance", type=tolerance, metavar="X",
                        help="accept a tensor if no element is off by more than X; or, as in 1%%, if"
                             " the norm of its change is at most that share of its own")
    parser.add_argument("--keep-prefix", action="store_true",
                        help="don't pair names that differ by a common prefix, such as _orig_mod.")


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


def announce(renaming: Renaming, sides: dict[str, str]) -> None:
    source = without_secrets(sides[renaming.side])
    note = f"Ignoring the prefix '{renaming.prefix}' of the names in {source}"
    if renaming.prefix is None:
        note = f"Pairing the weights of {source} by their variables' names"
    print_wrapped(printable(note), sys.stderr)


def bytes_to_compare(connection: sqlite3.Connection, chosen: str, parameters: dict[str, Any]) -> int:
    """Only pairs of one shape are read."""
    def side_bytes(side: str) -> str:
        names = f"(SELECT {side} FROM compared)"
        return tensor_bytes(f":{side}", f"(name IN {names} OR quantization ->> 'weight' IN {names})")

    refs = [side for side in "ab" if is_ref(parameters[side])]
    sizes = [side_bytes(side) for side in "ab" if side not in refs]
    total = f"""(WITH compared(a, b) AS MATERIALIZED (SELECT name, name_b FROM {chosen} AND shape_a = shape_b)
                 SELECT {' + '.join(sizes) or 0})"""
    in_refs = sum(source_bytes(connection, parameters[side], "true") for side in refs)
    return in_refs + measure(connection, total, parameters)


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sides = {"a": options.a, "b": options.b}
    renaming = find_renaming(connection, sides, options.keep_prefix)
    if renaming:
        announce(renaming, sides)
    pairs, parameters = paired(sides, renaming)
    choices, tests = split_filters(options, OUTCOMES)
    require_known_values(tests, status=(*STATUSES, "same"))
    unread, _ = paired(sides, renaming, is_measured=False)
    chosen = f"{unread} WHERE {all_of(choices)}"
    if choices and not fetch(connection, f"SELECT 1 FROM {chosen} LIMIT 1", parameters).rows:
        raise ValueError("--where matches no tensor")
    # A test that is NULL, as `max_abs > 1` is for what wasn't measured, must not hide the row.
    kept = "".join(f" AND {all_of([test])} IS NOT false" for test in tests)
    sql = f"SELECT {', '.join(EXACT)}, role, {LABEL} AS label FROM {pairs} WHERE {all_of(choices)}{kept}"
    if is_for_people(options):
        sql += f" ORDER BY {NATURAL_ORDER}"
    is_bound = bool(tests) or any(map(is_ref, sides.values()))
    with expecting(bytes_to_compare(connection, chosen, parameters), is_bound):
        table = fetch(connection, sql, parameters)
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
