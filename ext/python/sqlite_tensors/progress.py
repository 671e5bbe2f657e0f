"""Running a query so that it shows progress, and so that Ctrl-C stops it."""

import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

from .output import Table, Value

QUIET_SECONDS = 0.5


def fetch(connection: sqlite3.Connection, sql: str, parameters: dict[str, Value]) -> Table:
    """Python sees no signal while it is inside SQLite, so the query gets a thread of its own."""
    rows: list[tuple[Value, ...]] = []

    def run() -> Table:
        cursor = connection.execute(sql, parameters)
        rows.extend(cursor)
        return Table([column[0] for column in cursor.description or []], rows)

    start, is_shown = time.monotonic(), False
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(run)
        try:
            while wait([result], 0.2).not_done:
                seconds = time.monotonic() - start
                if is_shown := sys.stderr.isatty() and seconds > QUIET_SECONDS:
                    print(f"\rworking: {len(rows):,} rows, {seconds:.1f} s", end="", file=sys.stderr,
                          flush=True)
        finally:
            while not result.done():
                connection.interrupt()
                wait([result], 0.05)
            if is_shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return result.result()
