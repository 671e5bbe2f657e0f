"""The aggregates through which `ls` takes its rows."""

import json
import sqlite3

import pytest

from support import EXTENSION

ROWS = [("b10", "x", 1), ("b9", "x", "1"), ('"\0', None, -2**63), ("", "", 1), ("b9", "x", 1), ("é", "x", 1)]


@pytest.fixture
def listed(monkeypatch):
    monkeypatch.setenv("TENSORS_SHELL", "1")
    connection = sqlite3.connect(":memory:")
    connection.enable_load_extension(True)
    connection.load_extension(str(EXTENSION))
    connection.execute("CREATE TABLE t(name, a, b)")
    connection.executemany("INSERT INTO t VALUES (?, ?, ?)", ROWS)
    yield lambda sql: json.loads(connection.execute(sql).fetchone()[0])
    connection.close()


def rows_of(listing):
    return [(name, *listing["kinds"][kind]) for name, kind in zip(listing["names"], listing["kind_of"])]


def test_each_kind_is_given_once(listed):
    listing = listed("SELECT tensors_listing(name, a, b) FROM t")
    assert rows_of(listing) == ROWS and len(listing["kinds"]) == 4


def test_names_are_sorted_naturally(listed):
    listing = listed("SELECT tensors_sorted_listing(name, a, b) FROM t")
    assert rows_of(listing) == [ROWS[place] for place in (3, 2, 1, 4, 0, 5)]


def test_no_rows_no_values_and_no_name(listed):
    assert rows_of(listed("SELECT tensors_sorted_listing(name, a) FROM t WHERE false")) == []
    assert rows_of(listed("SELECT tensors_listing('')")) == [("",)]
    for arguments in ("", "a, b"):
        with pytest.raises(sqlite3.Error, match="needs a name"):
            listed(f"SELECT tensors_listing({arguments}) FROM t")
