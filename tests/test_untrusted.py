"""A database or a BLOB from elsewhere reaches no file."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import builders
from support import EXTENSION, IS_SANITIZED, Database, fixture


def stored(db, schema):
    """Opens a database whose author wrote this into its schema."""
    author = Database("theirs.db")
    author.executescript("CREATE TABLE t(x); INSERT INTO t VALUES (1); PRAGMA writable_schema = ON")
    kind, name = schema.split()[1:3]
    if kind == "TABLE":
        author.execute("UPDATE sqlite_schema SET sql = ?", [schema])
    else:
        author.execute("INSERT INTO sqlite_schema VALUES (?, ?, ?, 0, ?)",
                       [kind.lower(), name, "t" if kind == "TRIGGER" else name, schema])
    author.close()
    return Database("theirs.db")


@pytest.mark.parametrize("table", [
    "tensors({0})", "slices({0})", "variables({0})", "checkpoints({0})", "tensor_stats({0})",
    "tensor_diff({0}, {0})", "tensor_values({0})", "tensor_histogram({0})", "tensor_check({0})"])
def test_stored_views_are_refused(db, table):
    select = "SELECT * FROM " + table.format(repr(fixture("pytorch/alone.pt")))
    theirs = stored(db, f"CREATE VIEW v AS {select}")
    theirs.refuses("unsafe use", "SELECT * FROM v")
    theirs.execute(f"CREATE TEMP VIEW mine AS {select}")
    assert theirs.rows("SELECT * FROM mine") == theirs.rows(select)


@pytest.mark.parametrize("schema, use", [
    ("CREATE VIEW v AS SELECT {}", "SELECT * FROM v"),
    ("CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT {}; END", "INSERT INTO t VALUES (2)"),
    ("CREATE TABLE t (x CHECK ({} IS NOT NULL))", "INSERT INTO t VALUES (2)"),
    ("CREATE TABLE t (x CHECK ({} IS NOT NULL))", "PRAGMA integrity_check"),
    ("CREATE TABLE t (x DEFAULT ({}))", "INSERT INTO t DEFAULT VALUES"),
    ("CREATE TABLE t (x, y AS ({}))", "SELECT y FROM t")])
def test_a_stored_schema_writes_nothing(db, schema, use):
    refs = json.dumps({"w": db.ref(fixture("pytorch/alone.pt"))})
    stored(db, schema.format(f"tensor_write('out.npz', '{refs}')")).refuses("unsafe use", use)
    assert os.listdir() == ["theirs.db"]


def test_a_blob_leads_to_no_file(db):
    Path("weights").write_bytes(bytes(8))
    Path("model.onnx").write_bytes(builders.onnx_external("weights"))
    assert db.one("SELECT data FROM tensors('model.onnx')") == bytes(8)
    db.refuses("BLOB never leads", "SELECT data FROM tensors(?)", builders.onnx_external("weights"))
    db.refuses("BLOB", "SELECT * FROM tensors(?)", b'{"weight_map": {"w": "weights"}}')
    db.refuses("not a checkpoint", "SELECT * FROM tensors(?)", b"model.onnx")
    db.refuses("not a checkpoint", "SELECT * FROM tensors(?)", db.ref("model.onnx", "w").encode())


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers don't run under strace")
def test_reading_opens_nothing_for_writing(db):
    subprocess.run(["strace", "-f", "-o", "calls", "-e", "trace=openat", "sqlite3", ":memory:",
                    f".load '{EXTENSION}'", f"SELECT * FROM tensor_check('{fixture('**')}')"], check=True)
    opened = [line for line in Path("calls").read_text().splitlines() if "fixtures/" in line]
    assert len(opened) > 100 and all("O_RDONLY" in line for line in opened)
