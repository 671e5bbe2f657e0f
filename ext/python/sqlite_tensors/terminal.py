"""Text for people. Names come from files, so they go through `printable` before anything else."""

import os
import sys
import unicodedata

DEFAULT_COLUMNS = 80
EIGHTHS = " ▏▎▍▌▋▊▉"


def is_terminal() -> bool:
    return sys.stdout.isatty()


def terminal_columns(descriptor: int = 1) -> int:
    chosen = os.environ.get("COLUMNS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    try:
        return os.get_terminal_size(descriptor).columns or DEFAULT_COLUMNS
    except OSError:
        return DEFAULT_COLUMNS


def has_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width(text: str) -> int:
    """How many of a terminal's cells the text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
               for c in text)


def pad(text: str, cells: int, right: bool = False) -> str:
    """Fills the text up to `cells`, and aligns it to the left unless `right`."""
    spaces = " " * (cells - width(text))
    return spaces + text if right else text + spaces


def _start(text: str, cells: int) -> str:
    text = text[:cells]
    while width(text) > cells:
        text = text[:-1]
    return text


def fit(text: str, cells: int) -> str:
    """Cuts the middle out of a long name. Most is kept of its end, which tells names apart."""
    if width(text) <= cells:
        return text
    gap = "…" if has_unicode() else "..."
    room = max(cells - len(gap), 0)
    start = _start(text, room // 3)
    return start + gap + _start(text[::-1], room - width(start))[::-1]


def _scaled(number: float, units: list[str]) -> str:
    while number >= 999.5 and len(units) > 1:
        number /= 1000
        units = units[1:]
    return f"{number:.3g}{units[0]}"


def readable_size(size: float) -> str:
    """As in `13.5 GB`."""
    return _scaled(size, [" B", " kB", " MB", " GB", " TB", " PB", " EB"])


def readable_count(count: float) -> str:
    """As in `6.74B`."""
    return _scaled(count, ["", "K", "M", "B", "T"])


def counted(count: int, noun: str) -> str:
    """As in `1,024 tensors`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def bar(fraction: float, cells: int) -> str:
    """At most `cells` wide, and not padded. Anything above zero can be seen."""
    if not fraction > 0:
        return ""
    eighths = max(round(min(fraction, 1) * cells * 8), 1)
    if not has_unicode():
        return "#" * max(eighths // 8, 1)
    return ("█" * (eighths // 8) + EIGHTHS[eighths % 8]).rstrip()
