"""Printing rows. Names come from files, and must stay text in a terminal and in a spreadsheet."""

import argparse
import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

from .terminal import (is_terminal, padded, printable, printables, readable_size, terminal_columns, widest,
                       with_bytes_escaped)

Value = str | int | float | bytes | None
FORMULA_SIGNS = ("=", "+", "-", "@")


class Table(NamedTuple):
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


def cells(column: str, values: Sequence[Value], for_people: bool) -> list[str]:
    """The title and the values, padded alike."""
    types = set(map(type, values))
    if types == {str}:
        texts = [printable(column), *printables(cast(list[str], values))]
    else:
        texts = [printable(column), *(cell(column, value, for_people) for value in values)]
    return padded(texts, widest(texts), right=bool(types & {int, float}))


def aligned_lines(columns: list[tuple[str, list[Value]]]) -> list[str]:
    texts = [cells(title, values, is_terminal()) for title, values in columns]
    return list(map(str.rstrip, map("  ".join, zip(*texts))))


def columns_of(table: Table) -> list[tuple[str, list[Any]]]:
    return [(title, list(map(itemgetter(place), table.rows))) for place, title in enumerate(table.columns)]


def records(table: Table) -> Iterator[str]:
    """Each row, with a line for each column."""
    titles = printables(table.columns)
    titles = padded(titles, widest(titles))
    for row in table.rows:
        texts = (cell(column, value, for_people=True) for column, value in zip(table.columns, row))
        yield "\n".join(f"{title}  {text}".rstrip() for title, text in zip(titles, texts))


def print_aligned(table: Table) -> None:
    """Rows that a terminal would wrap are shown one by one, so that nothing is cut."""
    lines = aligned_lines(columns_of(table))
    would_wrap = is_terminal() and widest(lines) > terminal_columns()
    if would_wrap and table.rows and len(table.columns) > 1:
        print("\n\n".join(records(table)))
    else:
        print("\n".join(lines))


def converted(table: Table, convert: Callable[[Value], Value],
              are_plain: Callable[[list[str]], bool]) -> Iterable[tuple[Value, ...]]:
    """The rows. A column of integers, or of texts that are plain, needs no converting."""
    def column(values: list[Any]) -> Iterable[Value]:
        types = set(map(type, values))
        is_plain = types == {int} or (types == {str} and are_plain(values))
        return values if is_plain else map(convert, values)

    return zip(*(column(values) for _, values in columns_of(table)))


def json_value(value: Value) -> Value:
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, str):
        return with_bytes_escaped(value)
    return value.hex() if isinstance(value, bytes) else value


def json_rows(table: Table) -> Iterable[tuple[Value, ...]]:
    return converted(table, json_value, lambda texts: all(map(str.isascii, texts)))


def print_json(table: Table) -> None:
    if len(set(table.columns)) < len(table.columns):
        raise ValueError("JSON needs each column to have a name of its own; use AS")
    print(json.dumps([dict(zip(table.columns, row)) for row in json_rows(table)]))


def csv_value(value: Value) -> Value:
    if not isinstance(value, str):
        return value.hex() if isinstance(value, bytes) else value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(FORMULA_SIGNS) else text


def are_plain_in_csv(texts: list[str]) -> bool:
    """Whether they need neither quotes nor escapes."""
    joined = "".join(texts)
    if not joined.isprintable() or "," in joined or '"' in joined:
        return False
    may_be_formula = any(sign in joined for sign in FORMULA_SIGNS)
    return not may_be_formula or not re.search(r"\n *[-=+@]", "\n" + "\n".join(texts))


def csv_lines(table: Table) -> list[str]:
    """Of its rows. Each is one line, since line breaks are escaped."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(converted(table, csv_value, are_plain_in_csv))
    return text.getvalue().split("\n")[:-1]


def print_csv(table: Table) -> None:
    print("\n".join(csv_lines(Table(table.columns, [tuple(table.columns)])) + csv_lines(table)))


def add_styles(parser: argparse.ArgumentParser) -> None:
    """Adds --json and --csv, which set `show` to the function that prints a Table."""
    styles = parser.add_mutually_exclusive_group()
    for name, show in (("JSON", print_json), ("CSV", print_csv)):
        styles.add_argument(f"--{name.lower()}", dest="show", action="store_const", const=show,
                            help=f"print exact values as {name}")
