"""Random queries give the same rows on our tables as on ordinary tables filled from them."""

import random
from collections import Counter

import numpy as np
import pytest

from support import bytes_read

NAMES = ["w", "W", "w ", "bias", "1", "01", "1.0", "", "a/b", "é"]
COLUMNS = {"tensors": "file, name, dtype, shape, elements, variable, source",
           "tensor_stats": "file, name, dtype, shape, elements, variable, source, max",
           "variables": "file, name, dtype, shape, elements, tensor, slot_of, source",
           "slices": "file, name, shape, bytes, source"}
SOURCES = ["a.npz", "b.npz", "?.npz"]


@pytest.fixture
def tables(db):
    np.savez("a", **{name: np.full(i % 3 + 1, i, "f4") for i, name in enumerate(NAMES[:8])})
    np.savez("b", **{name: np.full(i % 2 + 1, i, "i8") for i, name in enumerate(NAMES[2:])})
    for table, columns in COLUMNS.items():
        for source in SOURCES:
            db.execute(f"CREATE TABLE \"{table} {source}\" AS SELECT {columns} FROM {table}('{source}')")
    db.execute("CREATE TABLE picks(k, n NUMERIC, t TEXT COLLATE NOCASE)")
    db.executemany("INSERT INTO picks VALUES (?1, ?1, ?1)", [[1], ["w"], [None], [b"w"], ["01"], [1.0]])


def condition(pick, alias, depth=0):
    name = pick(["'w'", "'W'", "'bias'", "1", "1.0", "'01'", "''", "NULL", "x'77'", "'none'"])
    simple = [f"{alias}.name = {name}", f"{alias}.name = {name} COLLATE NOCASE",
              f"{alias}.name COLLATE RTRIM = {name}", f"{alias}.name IS {name}",
              f"{alias}.name IN ({name}, 'w', 'a/b')", f"{alias}.name != {name}",
              f"{alias}.name > {name}", f"{alias}.name LIKE 'w%'", f"{alias}.shape = '[2]'",
              f"{alias}.file = 'a.npz'", f"{alias}.file = 'B.NPZ' COLLATE NOCASE",
              f"{alias}.file IN ('b.npz', 'c.npz')", f"{alias}.file IS NULL",
              f"{alias}.name IN (SELECT {pick('knt')} FROM picks)",
              f"EXISTS (SELECT 1 FROM picks WHERE {pick('knt')} = {alias}.name)"]
    if depth > 1 or pick([0, 1]):
        return pick(simple)
    return f"({condition(pick, alias, depth + 1)} {pick(['OR', 'OR', 'AND'])}" \
           f" {condition(pick, alias, depth + 1)})"


def query(pick):
    on = pick(["x.name = y.name", "x.name = y.name AND x.file = y.file", "lower(x.name) = y.name",
               "x.name = y.name COLLATE NOCASE", "x.name = y.name OR x.shape = y.shape"])
    join, distinct = pick(["JOIN", "LEFT JOIN", "FULL JOIN", "CROSS JOIN"]), pick(["", "DISTINCT"])
    where = condition(pick, "x")
    return pick([
        f"SELECT {distinct} x.name, x.shape FROM {{0}} x WHERE {where}",
        f"SELECT x.name, x.file FROM {{0}} x WHERE {where} ORDER BY 1, 2 LIMIT 3 OFFSET 1",
        f"SELECT {distinct} x.name, y.name, y.file FROM {{0}} x {join} {{1}} y ON {on}",
        f"SELECT x.file, y.name FROM {{0}} x {join} {{1}} y ON {on} WHERE {where}",
        f"SELECT x.name, y.name FROM {{0}} x {join} {{1}} y ON ({on}) AND {condition(pick, 'y')}",
        f"SELECT name, x.shape, y.shape FROM {{0}} x {join} {{1}} y USING (name)",
        f"SELECT x.name, (SELECT count(*) FROM {{1}} y WHERE {on}) FROM {{0}} x WHERE {where}",
        f"SELECT k, x.name FROM picks {join} {{0}} x ON {pick('knt')} = x.name",
        f"SELECT name FROM {{0}} x WHERE {where} {pick(['EXCEPT', 'UNION'])} SELECT name FROM {{1}}",
        f"SELECT x.shape, count(*) FROM {{0}} x WHERE name NOT IN (SELECT name FROM {{1}} y"
        f" WHERE {condition(pick, 'y')}) GROUP BY 1"])


@pytest.mark.parametrize("seed", range(10))
def test_random_queries(db, tables, seed):
    pick, answered = random.Random(seed).choice, 0
    for _ in range(300):
        sql, sides = query(pick), [(pick(list(COLUMNS)), pick(SOURCES)) for _ in range(2)]
        ours = sql.format(*(f"{table}('{source}')" for table, source in sides))
        wanted = db.rows(sql.format(*(f'"{table} {source}"' for table, source in sides)))
        assert Counter(db.rows(ours)) == Counter(wanted), ours
        answered += bool(wanted)
    assert answered > 150


def test_random_ranges_of_position(db):
    np.save("v", np.arange(700) * 2)
    db.execute("CREATE TABLE plain AS SELECT * FROM tensor_values('v.npy')")
    pick = random.Random(0).choice
    bounds = ["-1", "0", "255", "256.5", "-0.5", "699", "700", "1e30", "-1e30", "'300'", "'x'", "NULL"]
    for _ in range(400):
        terms = [f"position {pick(['<', '<=', '=', '>=', '>', '!='])} {pick(bounds)}" for _ in "ab"]
        terms.append(f"position IN (5, {pick(bounds)}, 3)")
        sql = f"SELECT * FROM {{}} WHERE {pick(terms)} {pick(['AND', 'OR'])} {pick(terms)}" \
              f" ORDER BY position {pick(['', 'DESC'])} LIMIT {pick([3, 999])}"
        assert db.rows(sql.format("tensor_values('v.npy')")) == db.rows(sql.format("plain")), sql


def test_sources_as_conditions(db, tables):
    assert db.rows("SELECT file FROM tensors WHERE (source = 'a.npz' AND name = '1')"
                   " OR (source = 'b.npz' AND name = '1') ORDER BY 1") == [("a.npz",), ("b.npz",)]
    assert db.one("SELECT count(*) FROM tensors WHERE source IN ('a.npz', 'b.npz')") == 16
    assert db.rows("SELECT * FROM tensors('a.npz') WHERE source = 'b.npz'") == []
    assert db.one("SELECT count(*) FROM tensors(c.file), checkpoints('.') c") == 16


def test_blobs_outlive_their_rows(db, tables):
    assert db.one("SELECT min(data) FROM tensors('b.npz')") == bytes(8)


@pytest.mark.parametrize("sql", [
    "SELECT count(*) FROM tensors('m.npz') x FULL JOIN tensors('m.npz') y USING (name)",
    "SELECT sum((SELECT 1 FROM tensors('*.npz') y WHERE y.name = x.name)) FROM tensors('m.npz') x",
    "SELECT count(*) FROM tensors('m.npz') x, variables(x.ref)"])
def test_a_statement_parses_a_file_once(db, sql):
    np.savez("m", **{f"w{i}": 1 for i in range(500)})
    start = bytes_read()
    db.rows("SELECT count(*) FROM tensors('m.npz')")
    middle = bytes_read()
    assert db.one(sql) == 500
    assert bytes_read() - middle < 1.5 * (middle - start)
