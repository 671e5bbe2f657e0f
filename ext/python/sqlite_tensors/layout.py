"""Tables for people, which fit the terminal. What doesn't fit is a pipe or a --csv away."""

from collections.abc import Callable, Iterable, Sequence
from operator import add
from typing import Any, NamedTuple

from .terminal import cut_all, pad, padded, terminal_columns, widest, width

GAP = "  "
FEWEST_NAME_CELLS = 12


class Column(NamedTuple):
    title: str
    texts: Sequence[str]  # printable
    is_number: bool = False
    spare: int = 0  # the columns with the highest are the first to go; 0 always stays
    is_grouped: bool = False  # the rows are in its order, so headings can take its place


def each(show: Callable[[Any], str], values: Sequence[Any]) -> list[str]:
    """Shows each distinct value once, and NULL as nothing."""
    texts = {value: "" if value is None else show(value) for value in set(values)}
    return list(map(texts.__getitem__, values))


def shortened(names: Sequence[str], cells: int) -> Sequence[str] | None:
    """None if names that differ would then look alike."""
    if widest(names) <= cells:
        return names
    n_distinct = len(set(names))
    for start_share in (0, 1 / 3):
        short = cut_all(names, cells, start_share)
        if len(set(short)) == n_distinct:
            return short
    return None


def _folded(text: str, cells: int) -> Iterable[str]:
    step = cells if text.isascii() else max(cells // 2, 1)
    return (text[start:start + step] for start in range(0, len(text), step))


def _room(shown: list[tuple[Column, int]]) -> int:
    return terminal_columns() - sum(len(GAP) + cells for _, cells in shown)


def _choose(columns: list[Column], name_cells: int) -> list[tuple[Column, int]]:
    """The columns that leave the names that much room, with their widths."""
    shown = [(column, max(len(column.title), widest(set(column.texts))))
             for column in columns if any(column.texts)]
    for spare in sorted({column.spare for column in columns} - {0}, reverse=True):
        if _room(shown) < name_cells:
            shown = [(column, cells) for column, cells in shown if column.spare != spare]
    return shown


def fitted_lines(names: Column, columns: list[Column], name_cells: int = 34,
                 kind_of: Sequence[int] | None = None) -> list[str]:
    """A line of titles, and the rows. A column with nothing in it is left out.

    Spare columns give way until the names have `name_cells`, or all that they need.
    If names share their other texts, `kind_of` gives the place of each one's in the columns.
    """
    def for_each_name(texts: Sequence[str]) -> Sequence[str]:
        return texts if kind_of is None else list(map(texts.__getitem__, kind_of))

    needed = max(len(names.title), widest(names.texts))
    # More columns go if that keeps the names apart. If it doesn't, they come back.
    for wanted in (name_cells, needed, name_cells):
        shown = _choose(columns, min(needed, wanted))
        room = min(needed, max(_room(shown), FEWEST_NAME_CELLS))
        short = shortened(names.texts, room)
        if short:
            break
    firsts = short or [name if width(name) <= room else "" for name in names.texts]
    cells = [[""] * (1 + len(columns[0].texts))]
    cells += [padded([column.title, *column.texts], size, column.is_number) for column, size in shown]
    title_end, *ends = map(GAP.join, zip(*cells))
    titles = (pad(names.title, room) + title_end).rstrip()
    rows = list(map(str.rstrip, map(add, padded(firsts, room), for_each_name(ends))))
    if not short:
        # Names that can't be cut stand above their rows.
        screen = terminal_columns()
        rows = [row if first else "\n".join([*_folded(name, screen), row])
                for name, first, row in zip(names.texts, firsts, rows)]
    for column in columns:
        if column.is_grouped and column.title not in (kept.title for kept, _ in shown):
            _add_headings(rows, for_each_name(column.texts))
    return [titles, *rows]


def _add_headings(rows: list[str], groups: Sequence[str]) -> None:
    for group in set(groups) - {""}:
        first = groups.index(group)
        rows[first] = f"[{group}]\n{rows[first]}"
