"""What changed between two checkpoints."""

import math
import sqlite3
from typing import NamedTuple

from ..overview import query
from ..pairing import Renaming, paired

COLUMNS = """name, coalesce(variable, name), role, status, relative, l2, max_abs, cosine,
             dtype_a || ' ' || shape_a, dtype_b || ' ' || shape_b"""


class Change(NamedTuple):
    tensor: str
    name: str
    role: str
    status: str
    relative: float | None
    l2: float | None
    max_abs: float | None
    cosine: float | None
    before: str | None  # its dtype and shape
    after: str | None

    def size(self) -> float | None:
        """Relative to the first checkpoint, so a change from all zeros is infinite. None if not measured."""
        if self.status == "same" or self.l2 == 0:
            return 0
        if self.l2 is None:
            return None
        return math.inf if self.relative is None else self.relative


def compare(connection: sqlite3.Connection, a: str, b: str, renaming: Renaming | None = None) -> list[Change]:
    pairs, parameters = paired({"a": a, "b": b}, renaming)
    return [Change(*row) for row in query(connection, f"SELECT {COLUMNS} FROM {pairs}", **parameters)]
