"""What changed between two checkpoints."""

import math
import sqlite3
from typing import NamedTuple

from ..overview import query

CHANGES = """SELECT name, coalesce(variable, name), role, status, relative, l2, max_abs, cosine,
                    dtype_a || ' ' || shape_a, dtype_b || ' ' || shape_b
             FROM tensor_diff(:a, :b)"""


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


def compare(connection: sqlite3.Connection, a: str, b: str) -> list[Change]:
    return [Change(*row) for row in query(connection, CHANGES, a=a, b=b)]
