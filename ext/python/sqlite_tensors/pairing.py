"""Pairing two checkpoints' tensors where one was renamed as a whole, which tensor_diff doesn't do."""

import re
import sqlite3
from collections import Counter
from typing import Any, NamedTuple

from .progress import fetch

BY_NAME = "tensor_diff(:a, :b, 'variable', true)"
# The columns of tensor_diff, for tensors that are paired after a Renaming.
RENAMED = f"""(
  WITH sides(side, source) AS (VALUES ('a', :a), ('b', :b)),
  keyed AS MATERIALIZED (
    SELECT side, name, variable, role, dtype, shape, ref,
           CASE WHEN side != :side THEN name
                WHEN :prefix IS NULL THEN iif(role = 'model', variable, name)
                WHEN instr(name, :prefix) = 1 THEN substr(name, length(:prefix) + 1)
                ELSE name END AS key
    FROM sides CROSS JOIN tensors(sides.source)),
  a AS MATERIALIZED (SELECT * FROM keyed WHERE side = 'a'),
  b AS MATERIALIZED (SELECT * FROM keyed WHERE side = 'b')
  SELECT a.name, b.name AS name_b, a.variable, a.role, dtype_a, dtype_b, shape_a, shape_b, {{measures}}
  FROM a CROSS JOIN b USING (key) CROSS JOIN tensor_diff(a.ref, b.ref)
  UNION ALL
  SELECT name, NULL, variable, role, dtype, NULL, shape, NULL, 'removed', NULL, NULL, NULL, NULL, NULL
  FROM a WHERE key NOT IN (SELECT key FROM b)
  UNION ALL
  SELECT name, name, variable, role, NULL, dtype, NULL, shape, 'added', NULL, NULL, NULL, NULL, NULL
  FROM b WHERE key NOT IN (SELECT key FROM a)
  UNION ALL
  SELECT name, name_b, variable, role, dtype_a, dtype_b, shape_a, shape_b, {{measures}}
  FROM {BY_NAME} WHERE name NOT IN (SELECT name FROM keyed))"""
MEASURES = ("status", "differing", "max_abs", "l2", "relative", "cosine")
HAS_PARTS = "SELECT 1 FROM tensors(:source) WHERE quantization -> 'parts' IS NOT NULL LIMIT 1"
LONGEST_PREFIX = 200


class Renaming(NamedTuple):
    side: str  # a or b
    prefix: str | None  # what its names lose. None: its weights go by their variables' names


class Entry(NamedTuple):
    name: str
    variable: str | None
    is_weight: bool


def paired(sides: dict[str, str], renaming: Renaming | None,
           is_measured: bool = True) -> tuple[str, dict[str, Any]]:
    """A table like tensor_diff, and its parameters. SQLite may compute measures that a query doesn't use."""
    if not renaming:
        return BY_NAME, sides
    measures = MEASURES if is_measured else [f"NULL AS {measure}" for measure in MEASURES]
    return RENAMED.format(measures=", ".join(measures)), sides | renaming._asdict()


def common_prefix(longer: list[Entry], shorter: list[Entry]) -> tuple[int, int, str]:
    """The prefix that leads from the most of the shorter names to a longer one, and from how many.

    The count of weights comes second, so that they beat their average.
    """
    names = {entry.name for entry in shorter}
    counts: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    for name, is_weight in {entry.name: entry.is_weight for entry in longer}.items():
        for cut in re.finditer(r"[./]", name[:LONGEST_PREFIX]):
            if name[cut.end():] in names:
                counts[name[:cut.end()]] += 1
                weights[name[:cut.end()]] += is_weight
    return max(((count, weights[prefix], prefix) for prefix, count in counts.items()), default=(0, 0, ""))


def are_distinct(names: list[Any]) -> bool:
    return len(set(names)) == len(names)


def by_prefix(both: list[Entry], only: dict[str, list[Entry]]) -> Renaming | None:
    """A prefix counts if it pairs more tensors than their names do, and most of one side's others."""
    count, _, prefix, side = max((*common_prefix(only["a"], only["b"]), "a"),
                                 (*common_prefix(only["b"], only["a"]), "b"))
    if count <= len(both) or 2 * count <= min(map(len, only.values())):
        return None
    names = [entry.name.removeprefix(prefix) for entry in both + only[side]]
    return Renaming(side, prefix) if are_distinct(names) else None


def by_variable(both: list[Entry], only: dict[str, list[Entry]]) -> Renaming | None:
    """For keys that are only places, as in TensorFlow 2 and Keras, against the names that `convert` gives."""
    if any(entry.is_weight and entry.variable != entry.name for entry in both):
        return None
    for side, other in ("a", "b"), ("b", "a"):
        other_keys = {entry.name for entry in only[other]}
        keys = [entry.variable if entry.is_weight else entry.name for entry in both + only[side]]
        if not other_keys.isdisjoint(keys) and are_distinct(keys):
            return Renaming(side, None)
    return None


def find_renaming(connection: sqlite3.Connection, sides: dict[str, str],
                  keep_prefix: bool = False) -> Renaming | None:
    sql = """SELECT CASE WHEN dtype_b IS NULL THEN 'a' WHEN dtype_a IS NULL THEN 'b' END,
                    name, variable, role = 'model' FROM tensor_diff(:a, :b)"""
    rows: list[Any] = fetch(connection, sql, sides).rows
    only = {side: [Entry(*row[1:]) for row in rows if row[0] == side] for side in sides}
    if not all(only.values()):
        return None
    both = [Entry(*row[1:]) for row in rows if row[0] is None]
    renaming = by_variable(both, only)
    if not renaming and not keep_prefix:
        renaming = by_prefix(both, only)
    # Codes and scales that agree may still mean other values, and their distances mean nothing.
    if renaming and any(fetch(connection, HAS_PARTS, {"source": source}).rows for source in sides.values()):
        return None
    return renaming
