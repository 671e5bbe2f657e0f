"""Damage, NaN, Inf and values that could not be read."""

import argparse
import json
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from . import FOUND_SOMETHING
from ..causes import Finding, by_cause, depths_that_tell_apart, line_of, take_apart
from ..listing import (add_sources, all_of, condition, each_source, is_for_people, is_ref, new_files,
                       require_known_values, split_filters)
from ..output import Table, print_aligned
from ..progress import bytes_read, expecting, fetch, is_watched
from ..shards import with_shards_joined
from ..terminal import counted, print_wrapped, printable, readable_size, terminal_columns

CODES = ("changed checksum coverage empty graph_mismatch index_mismatch lfs_pointer limit malformed "
         "missing_shard mixed_saves not_checkpoint not_finite shadowed trailing_bytes truncated unexamined "
         "unreadable unsupported usage zero_filled").split()
CHECK = "SELECT file, name, code, problem FROM tensor_check(:source, true)"
CHECKPOINTS = "SELECT file, tensors, bytes, error FROM checkpoints(:source, true)"
DETAILS = ["variable", "role", "dtype", "shape", "elements"]

Row = tuple[Any, ...]  # one of CHECK, and then its DETAILS


def code(text: str) -> str:
    if text not in CODES:
        raise argparse.ArgumentTypeError(f"'{text}' is none of {', '.join(CODES)}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--allow", action="extend", type=lambda text: [*map(code, text.split(","))],
                        default=[], metavar="CODE", help="list such findings, but don't fail for them")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="show every finding in full, with what to do about it")


def with_details(connection: sqlite3.Connection, table: Table) -> list[Row]:
    """They are NULL for a whole file, and where damage hides them."""
    details: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for file in {row[0] for row in table.rows if row[1] is not None}:
        with suppress(sqlite3.Error):
            found = fetch(connection, f"SELECT name, {', '.join(DETAILS)} FROM tensors(:file)",
                          {"file": file})
            details |= {(file, row[0]): row[1:] for row in found.rows}
    return [row + details.get(row[:2], (None,) * len(DETAILS)) for row in table.rows]


def filtered(connection: sqlite3.Connection, findings: list[Row], where: str) -> list[Row]:
    """A finding stays unless the condition is false, so that a filter on names hides no lost file."""
    columns = ", ".join(f"value ->> {place} AS {column}"
                        for place, column in enumerate(["file", "name", "code", "problem", *DETAILS]))
    kept: list[Any] = fetch(connection, f"""SELECT key FROM (SELECT key, {columns} FROM json_each(:rows))
                                            WHERE ({where}) IS NOT false""",
                            {"rows": json.dumps(findings)}).rows
    return [findings[place] for [place] in kept]


def require_a_match(connection: sqlite3.Connection, options: argparse.Namespace) -> None:
    """A misspelt name, role or code would drop every finding, and pass for a sound model."""
    choices, tests = split_filters(options, {"code", "problem"})
    require_known_values(tests, code=CODES)
    if not choices:
        return
    sql = f"SELECT 1 FROM tensors(:file) WHERE {all_of(choices)} LIMIT 1"
    was_listed = False
    for source in options.sources:
        beneath = [] if is_ref(source) else fetch(connection, CHECKPOINTS, {"source": source}).rows
        for file in [source, *(row[0] for row in beneath)]:
            # What can't be listed is among the findings.
            with suppress(sqlite3.Error):
                if fetch(connection, sql, {"file": file}).rows:
                    return
                was_listed = True
    if was_listed:
        raise ValueError("--where matches no tensor")


def print_causes(causes: list[list[Finding]], allowed: list[str], checkpoints: list[Any]) -> None:
    files = [cause[0].file for cause in causes] + [row[0] for row in checkpoints if row[0]]
    depths = depths_that_tell_apart(files)
    cells = terminal_columns()
    lines = [line_of(cause, cause[0].code in allowed, depths[cause[0].file], cells) for cause in causes]
    for line, _ in lines:
        print(line)
    if any(is_cut for _, is_cut in lines):
        print_wrapped("(--verbose shows the whole messages)")


def print_in_full(rows: list[Row], allowed: list[str]) -> None:
    for file, name, kind, problem, *_ in rows:
        message = problem.removeprefix(f"{file}: ")
        if kind == "not_finite":
            message = f"tensor '{name}': {message}"
        print(printable(f"{file}: {kind}{' (allowed)' if kind in allowed else ''}: {message}"))


def extent(checkpoints: list[Any], n_bytes_read: int) -> str:
    """What is incomplete can't be listed, so there only the bytes that were read tell how much."""
    whole = [row for row in checkpoints if row[3] is None]
    n_broken = len(checkpoints) - len(whole)
    if not whole:
        return f"Examined {counted(n_broken, 'incomplete checkpoint')}, {readable_size(n_bytes_read)} read"
    tensors, size = (sum(row[place] or 0 for row in whole) for place in (1, 2))
    files = {row[0] for row in whole}  # several refs may lead into one
    parts = [counted(len(files), "checkpoint"), counted(tensors, "tensor"), readable_size(size)]
    return f"Examined {', '.join(parts)}" + (f", and {n_broken:,} incomplete" if n_broken else "")


def print_summary(examined: str, verdict: str, options: argparse.Namespace) -> None:
    sys.stdout.flush()
    stream = sys.stdout if is_for_people(options) else sys.stderr
    line = f"{examined}: {verdict}"
    is_too_long = stream.isatty() and len(line) > terminal_columns(stream.fileno())
    for part in [f"{examined}:", verdict] if is_too_long else [line]:
        print_wrapped(part, stream)


def distinct(connection: sqlite3.Connection, typed: list[str],
             listed: Callable[[str], list[Any]]) -> dict[str, set[str]]:
    """As `new_files`. A source is left out if a wider one covers it, even a later one."""
    def files_of(source: str) -> list[str]:
        return [row[0] for row in listed(source)]

    sources = with_shards_joined(connection, typed, files_of)
    if len(sources) == 1:
        return new_files(sources, files_of)
    needed = new_files(sorted(sources, key=lambda source: -len(files_of(source))), files_of)
    return {source: needed[source] for source in sources if source in needed}


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    @cache
    def listed(source: str) -> list[Any]:
        return fetch(connection, CHECKPOINTS, {"source": source}).rows

    sources = distinct(connection, options.sources, listed)
    has_summary = is_for_people(options) or is_watched() or options.verbose
    checkpoints = [row for source, repeats in sources.items() if has_summary for row in listed(source)
                   if is_ref(source) or row[0] not in repeats]
    read_before = bytes_read()
    with expecting(sum(row[2] or 0 for row in checkpoints)):
        table = each_source(connection, CHECK, sources)
    n_bytes_read = bytes_read() - read_before
    rows = with_details(connection, table) if options.where or is_for_people(options) else table.rows
    if options.where:
        rows = filtered(connection, rows, condition(options))
    rows.sort(key=lambda row: str(row[2]) == "not_finite")
    causes = by_cause([take_apart(*row[:5]) for row in rows], options.allow)
    n_allowed = sum(cause[0].code in options.allow for cause in causes)
    n_problems = len(causes) - n_allowed
    if not n_problems:
        require_a_match(connection, options)

    if options.verbose and not options.show:
        print_in_full(rows, options.allow)
    elif is_for_people(options):
        print_causes(causes, options.allow, checkpoints)
    elif options.show or rows:
        (options.show or print_aligned)(Table(table.columns, [row[:4] for row in rows]))
    if is_for_people(options) and rows:
        print()
    if has_summary:
        verdict = counted(n_problems, "problem") if n_problems else "no problems"
        verdict += " that --where keeps" if options.where else ""
        verdict += f", {n_allowed:,} allowed" if n_allowed else ""
        print_summary(extent(checkpoints, n_bytes_read), verdict, options)
    return FOUND_SOMETHING if n_problems else 0
