"""Damage, NaN, Inf and values that could not be read."""

import argparse
import json
import re
import sqlite3
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

from . import FOUND_SOMETHING
from ..listing import (add_sources, all_of, condition, each_source, is_for_people, is_ref, new_files,
                       split_filters)
from ..output import Table, print_aligned
from ..progress import expecting, fetch, is_watched
from ..terminal import counted, fit, print_wrapped, printable, readable_size, terminal_columns

CODES = ("changed checksum coverage empty graph_mismatch index_mismatch lfs_pointer limit malformed "
         "missing_shard mixed_saves not_checkpoint not_finite shadowed trailing_bytes truncated unexamined "
         "unreadable unsupported usage zero_filled").split()
NAMES_SHOWN = 3
CHECK = "SELECT file, name, code, problem FROM tensor_check(:source, true)"
CHECKPOINTS = "SELECT file, tensors, bytes, error FROM checkpoints(:source, true)"
DETAILS = ["variable", "role", "dtype", "shape", "elements"]

Finding = tuple[Any, ...]  # a row of CHECK, and then its DETAILS


def code(text: str) -> str:
    if text not in CODES:
        raise argparse.ArgumentTypeError(f"'{text}' is none of {', '.join(CODES)}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--allow", action="extend", type=lambda text: [*map(code, text.split(","))],
                        default=[], metavar="CODE", help="list such findings, but don't fail for them")


def with_details(connection: sqlite3.Connection, table: Table) -> list[Finding]:
    """They are NULL for a whole file, and where damage hides them."""
    details: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for file in {row[0] for row in table.rows if row[1] is not None}:
        with suppress(sqlite3.Error):
            found = fetch(connection, f"SELECT name, {', '.join(DETAILS)} FROM tensors(:file)",
                          {"file": file})
            details |= {(file, row[0]): row[1:] for row in found.rows}
    return [row + details.get(row[:2], (None,) * len(DETAILS)) for row in table.rows]


def filtered(connection: sqlite3.Connection, findings: list[Finding], where: str) -> list[Finding]:
    """A finding stays unless the condition is false, so that a filter on names hides no lost file."""
    columns = ", ".join(f"value ->> {place} AS {column}"
                        for place, column in enumerate(["file", "name", "code", "problem", *DETAILS]))
    kept: list[Any] = fetch(connection, f"""SELECT key FROM (SELECT key, {columns} FROM json_each(:rows))
                                            WHERE ({where}) IS NOT false""",
                            {"rows": json.dumps(findings)}).rows
    return [findings[place] for [place] in kept]


def require_a_match(connection: sqlite3.Connection, options: argparse.Namespace) -> None:
    """A misspelt name or role would drop every finding, and pass for a sound model."""
    choices, _ = split_filters(options, {"code", "problem"})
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


def cause_of(finding: Finding) -> str:
    """The message, without the checkpoint and the tensor that it starts with."""
    file, name, _, problem = finding[:4]
    cause: str = problem.removeprefix(f"{file}: ")
    return cause if name is None else re.sub(r"^tensor '.*?': ", "", cause)


def by_cause(findings: list[Finding]) -> list[list[Finding]]:
    """Messages have one cause if they differ only in numbers that stand alone, as no shard's do."""
    groups = defaultdict(list)
    for finding in findings:
        cause = re.sub(r"(?<!\S)(0x)?[0-9a-f]*\d[0-9a-f]*\b(?![-./:]\S)", "", cause_of(finding))
        groups[finding[0], finding[2], cause].append(finding)
    return list(groups.values())


def print_cause(findings: list[Finding], is_allowed: bool) -> None:
    file, _, kind = findings[0][:3]
    names = [printable(finding[4] or finding[1]) for finding in findings if finding[1] is not None]
    cause = cause_of(findings[0])
    if kind == "not_finite":
        counts = [[int(count) for count in re.findall(r"\d+", finding[3])] for finding in findings]
        cause = "{:,} NaN and {:,} Inf".format(*map(sum, zip(*counts)))
    head = f": {kind}{' (allowed)' if is_allowed else ''}"
    head += f" in {counted(len(names), 'tensor')}" if names else ""
    head += f": {cause}" if kind == "not_finite" else ""
    print(fit(printable(str(file)), max(terminal_columns() - len(head), 20)) + head)
    if kind != "not_finite":
        print_wrapped(printable(cause), indent="  ")
    if names:
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        print_wrapped(", ".join(names[:NAMES_SHOWN]) + more, indent="  ")


def extent(checkpoints: list[Any]) -> str:
    whole = [row for row in checkpoints if row[3] is None]
    tensors, size = (sum(row[place] or 0 for row in whole) for place in (1, 2))
    parts = [f"{counted(len(whole), 'checkpoint')}, {counted(tensors, 'tensor')}, {readable_size(size)}"]
    n_broken = len(checkpoints) - len(whole)
    if n_broken:
        parts = parts if whole else []
        parts.append(f"what could be read of {counted(n_broken, 'incomplete checkpoint')}")
    return "Examined " + ", and ".join(parts)


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    listed: dict[str, list[Any]] = {}

    def files_of(source: str) -> list[str]:
        if source not in listed:
            listed[source] = fetch(connection, CHECKPOINTS, {"source": source}).rows
        return [row[0] for row in listed[source]]

    sources = new_files(options.sources, files_of)
    checkpoints = []
    if is_for_people(options) or is_watched():
        for source, repeats in sources.items():
            files_of(source)
            checkpoints += [row for row in listed[source] if is_ref(source) or row[0] not in repeats]
    with expecting(sum(row[2] or 0 for row in checkpoints)):
        table = each_source(connection, CHECK, sources)
    needs_details = options.where or is_for_people(options)
    findings = with_details(connection, table) if needs_details else table.rows
    if options.where:
        findings = filtered(connection, findings, condition(options))
    findings.sort(key=lambda finding: str(finding[2]) == "not_finite")
    causes = by_cause(findings)
    n_allowed = sum(cause[0][2] in options.allow for cause in causes)
    n_problems = len(causes) - n_allowed
    if not n_problems:
        require_a_match(connection, options)

    if is_for_people(options):
        for cause in causes:
            print_cause(cause, cause[0][2] in options.allow)
        print(end="\n" if causes else "")
    elif options.show or findings:
        (options.show or print_aligned)(Table(table.columns, [finding[:4] for finding in findings]))
    if checkpoints:
        verdict = counted(n_problems, "problem") if n_problems else "no problems"
        verdict += " that --where keeps" if options.where else ""
        verdict += f", {n_allowed:,} allowed" if n_allowed else ""
        sys.stdout.flush()
        stream = sys.stdout if is_for_people(options) else sys.stderr
        print_wrapped(f"{extent(checkpoints)}: {verdict}", stream)
    return FOUND_SOMETHING if n_problems else 0
