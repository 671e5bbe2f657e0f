"""Long listings. Thousands of tensors differ only in their names, so each kind is laid out once."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from json.encoder import encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from .output import Table, aligned_lines, are_plain_in_csv, cells, columns_of, csv_lines, json_rows
from .progress import fetch
from .terminal import decoded, with_bytes_escaped

ROWS_AT_ONCE = 500  # few enough that the allocator reuses their memory for the next


class Listing(NamedTuple):
    names: list[str]
    kinds: Table  # the rest of a row, which starts with `file`
    kind_of: list[int]  # for each name, its row of `kinds`

    def chosen(self, places: Sequence[int]) -> "Listing":
        """The names at those places, with only their kinds."""
        old_kinds = list(map(self.kind_of.__getitem__, places))
        new_kinds = {old: new for new, old in enumerate(dict.fromkeys(old_kinds))}
        return Listing(list(map(self.names.__getitem__, places)),
                       Table(self.kinds.columns, [self.kinds.rows[old] for old in new_kinds]),
                       list(map(new_kinds.__getitem__, old_kinds)))


def fetch_listing(connection: sqlite3.Connection, sql: str, titles: list[str],
                  sources: dict[str, set[str]]) -> Listing:
    """The query gives a `tensors_listing` whose kinds have those titles. `sources` is from `new_files`."""
    whole = Listing([], Table(titles, []), [])
    for source, repeats in sources.items():
        blob: Any = fetch(connection, sql, {"source": source}).rows[0][0]
        found = json.loads(decoded(blob))
        part = Listing(found["names"], Table(titles, list(map(tuple, found["kinds"]))), found["kind_of"])
        if len(sources) == 1:
            return part
        part = part.chosen([place for place, kind in enumerate(part.kind_of)
                            if part.kinds.rows[kind][0] not in repeats])
        whole.names.extend(part.names)
        whole.kind_of.extend(kind + len(whole.kinds.rows) for kind in part.kind_of)
        whole.kinds.rows.extend(part.kinds.rows)
    return whole


def write_rows(starts: list[str], names: Iterable[str], ends: list[str], kind_of: list[int]) -> None:
    """Each name goes between the start and the end of its kind."""
    parts = chain.from_iterable(zip(map(starts.__getitem__, kind_of), names, map(ends.__getitem__, kind_of)))
    for _ in range(0, len(kind_of), ROWS_AT_ONCE):
        sys.stdout.write("".join(islice(parts, 3 * ROWS_AT_ONCE)))


def print_aligned_listing(listing: Listing) -> None:
    """It has `file` only if there are several, and no column that is empty."""
    if not listing.names:
        return
    (_, files), *rest = columns_of(listing.kinds)
    starts = [""] * (len(files) + 1)
    if len(set(files)) > 1:
        starts = [text + "  " for text in cells("file", files, for_people=False)]
    filled = [(title, values) for title, values in rest if values.count(None) < len(values)]
    ends = [f"  {line}\n" for line in aligned_lines(filled)]
    names = cells("name", listing.names, for_people=False)
    sys.stdout.write(starts[0] + names[0] + ends[0])
    write_rows(starts[1:], islice(names, 1, None), ends[1:], listing.kind_of)


def json_texts(values: Sequence[Any]) -> list[str]:
    """Each as JSON, which has no line break within a value."""
    return json.dumps(values, separators=("\n", ":"))[1:-1].split("\n")


def print_json_listing(listing: Listing) -> None:
    if not listing.names:
        print("[]")
        return
    titles = listing.kinds.columns
    files, *rest = map(json_texts, zip(*json_rows(listing.kinds)))
    starts = [f', {{"file": {file}, "name": ' for file in files]
    end = "".join(f', "{title}": %s' for title in titles[1:]) + "}"
    ends = [end % values for values in zip(*rest)]
    texts = listing.names if all(map(str.isascii, listing.names)) else map(with_bytes_escaped, listing.names)
    names = map(encode_basestring_ascii, texts)
    first, *later = listing.kind_of
    sys.stdout.write("[" + starts[first].removeprefix(", ") + next(names) + ends[first])
    write_rows(starts, names, ends, later)
    print("]")


def print_csv_listing(listing: Listing) -> None:
    titles, kinds = listing.kinds
    print(",".join([titles[0], "name", *titles[1:]]))
    # An empty field stands where the name goes.
    starts = csv_lines(Table([titles[0], ""], [(kind[0], "") for kind in kinds]))
    ends = [line + "\n" for line in csv_lines(Table(titles, [("", *kind[1:]) for kind in kinds]))]
    names = listing.names
    if not are_plain_in_csv(names):
        names = [line[:-1] for line in csv_lines(Table(["name", ""], [(name, "") for name in names]))]
    write_rows(starts, names, ends, listing.kind_of)
