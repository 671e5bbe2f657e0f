"""The tensors' names, dtypes, shapes and sizes. It reads no values."""

import argparse
import sqlite3
from collections import Counter
from typing import Any

from ..kinds import Listing, fetch_listing, print_aligned_listing, print_csv_listing, print_json_listing
from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, ROLES, add_sources, by_column, condition, distinct_sources, is_for_people,
                       print_table, role_column)
from ..output import print_csv, print_json
from ..terminal import counted, print_wrapped, printable, printables, readable_size

DETAILS = ["dtype", "shape", "elements", "bytes"]
PRINTERS = {None: print_aligned_listing, print_json: print_json_listing, print_csv: print_csv_listing}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser)


def lines_of(listing: Listing) -> list[str]:
    kinds = by_column(listing.kinds)
    return fitted_lines(Column("name", printables(listing.names)), [
        role_column(kinds, spare=4),
        Column("dtype", each(printable, kinds["dtype"])),
        Column("shape", each(str, kinds["shape"])),
        Column("elements", each("{:,}".format, kinds["elements"]), is_number=True, spare=3),
        Column("bytes", each(readable_size, kinds["bytes"]), is_number=True, spare=2)],
        kind_of=listing.kind_of)


def by_file(listing: Listing) -> dict[Any, Listing]:
    """Within a file, the names are put in the order of their roles."""
    places: dict[Any, dict[Any, list[int]]] = {}
    places_of_kind = [places.setdefault(file, {}).setdefault(role, [])
                      for file, role, *_ in listing.kinds.rows]
    if sum(map(len, places.values())) <= 1:
        return dict.fromkeys(places, listing)
    for place, kind in enumerate(listing.kind_of):
        places_of_kind[kind].append(place)
    return {file: listing.chosen([place for role in (*ROLES, None) for place in by_role.get(role, [])])
            for file, by_role in places.items()}


def print_totals(listing: Listing) -> None:
    kinds = by_column(listing.kinds)
    counts = Counter(listing.kind_of)

    def print_total(heading: str, chosen: list[int]) -> None:
        tensors = sum(counts[kind] for kind in chosen)
        elements, size = (sum((kinds[column][kind] or 0) * counts[kind] for kind in chosen)
                          for column in ("elements", "bytes"))
        print_wrapped(f"{heading + ':':<10} {counted(tensors, 'tensor')}, {counted(elements, 'element')}, "
                      + readable_size(size))

    roles = [role for role in ROLES if role in kinds["role"]]
    for role in roles:
        print_total(role, [kind for kind in counts if kinds["role"][kind] == role])
    if len(roles) != 1:
        print_total("total", list(counts))


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sources = distinct_sources(connection, options.sources)

    def listed(function: str, arguments: str, *titles: str) -> Listing:
        sql = (f"SELECT {function}({arguments}, {', '.join(DETAILS)}) FROM tensors(:source)"
               f" WHERE {condition(options)}")
        return fetch_listing(connection, sql, [*titles, *DETAILS], sources)

    if not is_for_people(options):
        PRINTERS[options.show](listed("tensors_listing", "name, file", "file"))
        return 0
    try:
        listing = listed("tensors_sorted_listing", f"{LABEL}, file, role", "file", "role")
    except sqlite3.Error as error:
        # A checkpoint whose object graph is damaged can still be listed by its keys.
        listing = listed("tensors_sorted_listing", "name, file, NULL", "file", "role")
        print_wrapped(f"These are keys, since the variables can't be read: {printable(str(error))}")
    files = by_file(listing)
    for file, own in files.items():
        print_table(lines_of(own), file if max(len(files), len(sources)) > 1 else None)
    print_totals(listing)
    return 0
