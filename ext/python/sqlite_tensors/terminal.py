"""Text for people. Names come from files, so they go through `printable` before anything else."""

import os
import re
import sys
import unicodedata
from collections.abc import Collection, Sequence
from itertools import repeat
from operator import methodcaller
from typing import TextIO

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


# Paths and names need not be UTF-8. Their other bytes are kept as `os.fsdecode` keeps them.
decoded = methodcaller("decode", "utf-8", "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def with_bytes_escaped(text: str) -> str:
    """Those that are not UTF-8 become \\xNN."""
    return encoded(text).decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    text = re.sub("[\udc80-\udcff]", lambda byte: with_bytes_escaped(byte[0]), text)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printables(texts: Sequence[str]) -> Sequence[str]:
    return texts if "".join(texts).isprintable() else list(map(printable, texts))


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


def widest(texts: Collection[str]) -> int:
    return max(map(len if "".join(texts).isascii() else width, texts), default=0)


def padded(texts: Sequence[str], cells: int, right: bool = False) -> list[str]:
    """As `pad`, for a whole column at once."""
    if "".join(texts).replace("…", ".").isascii():
        return list(map(str.rjust if right else str.ljust, texts, repeat(cells)))
    return [pad(text, cells, right) for text in texts]


def _start(text: str, cells: int) -> str:
    text = text[:cells]
    while width(text) > cells:
        text = text[:-1]
    return text


def _gap() -> str:
    return "…" if has_unicode() else "..."


def _cut(text: str, cells: int, start_share: float) -> str:
    if width(text) <= cells:
        return text
    gap = _gap()
    room = max(cells - len(gap), 0)
    start = _start(text, int(room * start_share))
    return start + gap + _start(text[::-1], room - width(start))[::-1]


def fit(text: str, cells: int) -> str:
    """Cuts the middle out of a long name. Most is kept of its end, which tells names apart."""
    return _cut(text, cells, 1 / 3)


def cut_all(texts: Sequence[str], cells: int, start_share: float) -> list[str]:
    """As `fit`, for a whole column at once, giving that share of the room to each one's start."""
    if not "".join(texts).isascii():
        return [_cut(text, cells, start_share) for text in texts]
    gap = _gap()
    n_first = int((cells - len(gap)) * start_share)
    n_last = cells - len(gap) - n_first
    return [text if len(text) <= cells else f"{text[:n_first]}{gap}{text[-n_last:]}" for text in texts]


def print_wrapped(text: str, stream: TextIO | None = None, indent: str = "") -> None:
    """Breaks printable text between words, if it goes to a terminal."""
    stream = stream or sys.stdout
    cells = terminal_columns(stream.fileno())
    if not stream.isatty() or width(indent + text) <= cells:
        print(indent + text, file=stream)
        return
    import textwrap
    print(textwrap.fill(text, cells, initial_indent=indent, subsequent_indent=indent or "  ",
                        break_on_hyphens=False), file=stream)


def readable_number(number: float) -> str:
    """Three digits, with a short exponent."""
    if isinstance(number, int) and abs(number) < 10**7:
        return str(number)
    text = f"{number:.2e}" if 0 < abs(number) < 0.001 else f"{number:.3g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def readable_time(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 1), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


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
