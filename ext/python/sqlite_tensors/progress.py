"""Running a query so that it shows progress, and so that Ctrl-C stops it."""

import re
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from . import connect
from .output import Table, Value
from .syntax import NOT_CODE, PARAMETER
from .terminal import encoded, readable_size, readable_time, terminal_columns, with_bytes_escaped

QUIET_SECONDS, TICK_SECONDS = 0.5, 0.2
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def bytes_read() -> int:
    """The count is the whole process's, so a spare connection can ask while another is busy."""
    with closing(connect()) as spare:
        return int(spare.execute("SELECT tensors_bytes_read()").fetchone()[0])


def describe(done: int, expected: int, is_bound: bool, seconds: float) -> str:
    if not done:
        return f"working: {readable_time(seconds)}"
    rate = f"{readable_size(done / seconds)}/s"
    if done >= expected:
        return f"working: {readable_size(done)}, {rate}, {readable_time(seconds)} so far"
    up_to = "up to " if is_bound else ""
    left = readable_time((expected - done) * seconds / done)
    return f"working: {readable_size(done)} of {up_to}{readable_size(expected)}, {rate}, {up_to}{left} left"


def is_watched() -> bool:
    return sys.stderr.isatty()


class Meter:
    """One piece of work, which is to read `expected` bytes, or fewer if it `is_bound`. 0 is unknown."""

    def __init__(self, expected: int, is_bound: bool) -> None:
        self.expected = expected
        self.is_bound = is_bound
        self.start = time.monotonic()
        self.read_before = bytes_read() if is_watched() else 0
        self.is_shown = False

    def show(self) -> None:
        seconds = time.monotonic() - self.start
        if is_watched() and seconds > QUIET_SECONDS:
            line = describe(bytes_read() - self.read_before, self.expected, self.is_bound, seconds)
            print(f"\r{line[:terminal_columns(2) - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_shown = True

    def clear(self) -> None:
        if self.is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


_meters: list[Meter] = []


@contextmanager
def expecting(size: int, is_bound: bool = False) -> Iterator[Meter]:
    """The queries that are fetched within this share one progress line. The outermost call counts."""
    _meters.append(_meters[0] if _meters else Meter(size, is_bound))
    try:
        yield _meters[0]
    finally:
        meter = _meters.pop()
        if not _meters:
            meter.clear()


def bindable(sql: str, parameters: Mapping[str, Value]) -> tuple[str, Mapping[str, Value]]:
    """Python binds no text that is not UTF-8, so such a path goes as bytes, and is cast back."""
    raw = {name: encoded(value) for name, value in parameters.items()
           if isinstance(value, str) and not value.isascii() and with_bytes_escaped(value) != value}
    if not raw:
        return sql, parameters

    def with_cast(part: re.Match[str]) -> str:
        return f"CAST({part[0]} AS TEXT)" if part[1] in raw else part[0]

    return re.sub(f"{NOT_CODE}|{PARAMETER}", with_cast, sql, flags=re.S), {**parameters, **raw}


def fetch(connection: sqlite3.Connection, sql: str, parameters: Mapping[str, Value]) -> Table:
    """Python sees no signal while it is inside SQLite, so the query gets a thread of its own."""
    outcome: list[Table | Exception] = []
    is_done = threading.Event()

    def run() -> None:
        try:
            cursor = connection.execute(*bindable(sql, parameters))
            rows = cursor.fetchall()
            outcome.append(Table([column[0] for column in cursor.description or []], rows))
        except Exception as error:
            outcome.append(error)
        is_done.set()

    with expecting(0) as meter:
        # A signal that came as the thread started would leave it writing, with nobody to stop it.
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
        threading.Thread(target=run).start()
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
            meter.show()
            while not is_done.wait(TICK_SECONDS):
                meter.show()
        finally:
            while not is_done.is_set():
                connection.interrupt()
                is_done.wait(TICK_SECONDS / 4)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]
