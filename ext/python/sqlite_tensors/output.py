"""Printing rows. Names come from files, and must stay text in a terminal and in a spreadsheet."""

import argparse
import csv
import json
import math
import sys
from dataclasses import dataclass

from .terminal import printable, readable_size, width

Value = str | int | float | bytes | None


@dataclass
class Table:
    columns: list[str]
    rows: list[tuple[Value, ...]]


def cell(column: str, value: Value, for_people: bool) -> str:
    if isinstance(value, bytes):
        return f"<{readable_size(len(value))}>"
    if isinstance(value, float):
        return f"{value:.6g}" if for_people else repr(value)
    if isinstance(value, int) and for_people and column in ("bytes", "elements"):
        return readable_size(value) if column == "bytes" else f"{value:,}"
    return "" if value is None else printable(str(value))


def print_aligned(table: Table) -> None:
    for_people = sys.stdout.isatty()
    lines: list[list[str]] = [[] for _ in range(len(table.rows) + 1)]
    for column, *values in zip(table.columns, *table.rows):
        texts = [printable(column)] + [cell(column, value, for_people) for value in values]
        widths = [len(text) if text.isascii() else width(text) for text in texts]
        widest, is_number = max(widths), any(isinstance(value, (int, float)) for value in values)
        for line, text, used in zip(lines, texts, widths):
            line.append(" " * (widest - used) + text if is_number else text + " " * (widest - used))
    for line in lines:
        print("  ".join(line).rstrip())


def json_value(value: Value) -> Value:
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value.hex() if isinstance(value, bytes) else value


def print_json(table: Table) -> None:
    if len(set(table.columns)) < len(table.columns):
        raise ValueError("JSON needs each column to have a name of its own; use AS")
    print(json.dumps([dict(zip(table.columns, map(json_value, row))) for row in table.rows]))


def csv_value(value: Value) -> Value:
    if not isinstance(value, str):
        return value.hex() if isinstance(value, bytes) else value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def print_csv(table: Table) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(map(csv_value, row) for row in [table.columns, *table.rows])


def add_styles(parser: argparse.ArgumentParser) -> None:
    """Adds --json and --csv, which set `show` to the function that prints a Table."""
    styles = parser.add_mutually_exclusive_group()
    for name, show in (("JSON", print_json), ("CSV", print_csv)):
        styles.add_argument(f"--{name.lower()}", dest="show", action="store_const", const=show,
                            help=f"print exact values as {name}")
