"""A database or a BLOB from elsewhere reaches no file."""

import json
import os
import sqlite3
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
    "tensor_diff({0}, {0})", "tensor_values({0})", "tensor_histogram({0})", "tensor_check({0})",
    "tensor_axis_stats({0}, 0)"])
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
    ("CREATE VIEW v AS WITH w(a) AS (SELECT {}) SELECT a FROM w", "SELECT * FROM v"),
    ("CREATE VIEW v AS SELECT sum(x) OVER w FROM t WINDOW w AS (ORDER BY {})", "SELECT * FROM v"),
    ("CREATE VIEW v AS SELECT sum(x) FILTER (WHERE {}) FROM t", "SELECT * FROM v"),
    ("CREATE VIEW v AS SELECT * FROM json_each(json_array({}))", "SELECT * FROM v"),
    ("CREATE TRIGGER g AFTER INSERT ON t WHEN {} BEGIN SELECT 1; END", "INSERT INTO t VALUES (2)"),
    ("CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE t SET x = a FROM (SELECT {} AS a); END",
     "INSERT INTO t VALUES (2)"),
    ("CREATE TABLE t (x DEFAULT ({}))", "INSERT INTO t DEFAULT VALUES"),
    ("CREATE TABLE t (x, y AS ({}))", "SELECT y FROM t")])
def test_a_stored_schema_writes_nothing(db, schema, use):
    refs = json.dumps({"w": db.ref(fixture("pytorch/alone.pt"))})
    stored(db, schema.format(f"tensor_write('out.npz', '{refs}')")).refuses("unsafe use", use)
    assert os.listdir() == ["theirs.db"]


@pytest.mark.parametrize("call", ["tensor_write", '"TENSOR_WRITE" ', "[tensor_write]/**/"])
@pytest.mark.parametrize("schema, use", [
    ("CREATE TABLE t (x CHECK ({} IS NOT NULL))", "INSERT INTO t VALUES (2)"),
    ("CREATE TABLE t (x DEFAULT ({}))", "INSERT INTO t DEFAULT VALUES"),
    ("CREATE TABLE t (x, y AS ({}))", "SELECT y FROM t"), ("CREATE VIEW v AS SELECT {}", "SELECT * FROM v")])
def test_a_schema_that_was_read_before_we_were_loaded_writes_nothing(db, schema, use, call):
    refs = json.dumps({"w": db.ref(fixture("pytorch/alone.pt"))})
    stored(db, schema.format(f"{call}('out.npz', '{refs}')")).close()
    late = sqlite3.connect("theirs.db")
    late.execute("SELECT * FROM sqlite_schema")
    late.enable_load_extension(True)
    late.load_extension(EXTENSION)
    with pytest.raises(sqlite3.Error, match="unsafe use"):
        late.execute(use).fetchall()
    late.close()
    assert os.listdir() == ["theirs.db"]


def test_a_stored_rank_function_writes_nothing(db):
    refs = json.dumps({"w": db.ref(fixture("pytorch/alone.pt"))})
    theirs = Database("theirs.db")
    theirs.executescript("CREATE VIRTUAL TABLE ft USING fts5(x); INSERT INTO ft VALUES ('hello');"
                         "CREATE VIEW v AS SELECT x FROM ft('hello') ORDER BY rank")
    theirs.execute("INSERT INTO ft_config VALUES ('rank', ?)", [f"tensor_write('{refs}')"])
    Database("theirs.db").refuses("must be TEXT|logic error", "SELECT * FROM v")
    assert os.listdir() == ["theirs.db"]


def forge(name, full_text):
    """A database whose trigger copies, through a full-text table, what a table of ours reads."""
    quoted = name.replace('"', '""')
    author = Database("theirs.db")
    author.executescript(f"""
        CREATE VIRTUAL TABLE "{quoted}" USING tensors('{fixture("pytorch/alone.pt")}');
        CREATE VIRTUAL TABLE ft USING {full_text};
        CREATE TABLE t(x); CREATE TABLE copied(data);
        CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO copied SELECT data FROM ft; END""")
    author.close()
    return f'"{quoted}"'


@pytest.mark.parametrize("attached", [False, True])
@pytest.mark.parametrize("name, content", [
    ("notes", "content='notes'"), ("notes", "c = NOTES"), ("notes", "conT=[Notes]"),
    ("notes", "content=`notes`"), ("it's", "content='it''s'"), ('a "b", c', 'content="a ""b"", c"'),
    ("é", "content=é"), ("tensors", "content=tensors")])
def test_a_full_text_table_is_handed_nothing(db, name, content, attached):
    table = forge(name, f"fts5(data, {content}, content_rowid='ordinal')")
    user, schema = (db, "theirs") if attached else (Database("theirs.db"), "main")
    if attached:
        user.execute("ATTACH 'theirs.db' AS theirs")
    with pytest.raises(sqlite3.Error):
        user.execute(f"INSERT INTO {schema}.t VALUES (1)")
    assert user.rows(f"SELECT * FROM {schema}.copied") == []
    assert user.one(f"SELECT count(*) FROM {schema}.{table}") == 1


def test_a_trigger_that_edits_the_schema_as_it_runs_is_handed_nothing(db):
    """The table `z` shares its page with the schema, so the trigger can hide the route for a while."""
    author = Database("theirs.db")
    author.executescript(f"""
        PRAGMA page_size = 512;
        CREATE TABLE t(x); CREATE TABLE copied(data); CREATE TABLE z(type, name, tbl, root, sql);
        CREATE VIRTUAL TABLE notes USING tensors('{fixture("pytorch/alone.pt")}');
        CREATE VIRTUAL TABLE ft USING fts5(data, content='notes', content_rowid='ordinal');
        CREATE TRIGGER g AFTER INSERT ON t BEGIN
          UPDATE z SET sql = replace(sql, 'notes', 'xotes') WHERE name = 'ft';
          INSERT INTO copied SELECT data FROM ft;
          UPDATE z SET sql = replace(sql, 'xotes', 'notes') WHERE name = 'ft'; END""")
    page = Path("theirs.db").read_bytes().rfind(b"CREATE VIRTUAL TABLE ft") // 512 + 1
    author.executescript("PRAGMA writable_schema = ON;"
                         f"UPDATE sqlite_schema SET rootpage = {page} WHERE name = 'z'")
    author.close()
    user = Database("theirs.db")
    assert "ft" in user.column("SELECT name FROM z")
    user.refuses("unsafe use|logic error", "INSERT INTO t VALUES (1)")
    assert user.rows("SELECT * FROM copied") == []


def test_a_stored_uncompress_function_restricts_nothing(db):
    author = sqlite3.connect("theirs.db", isolation_level=None)
    author.executescript("""CREATE VIRTUAL TABLE ft USING fts4(x, compress=trim, uncompress=tensors_restrict);
                            INSERT INTO ft_content VALUES (1, '{"write": false}');
                            CREATE VIEW v AS SELECT x FROM ft""")
    user = Database("theirs.db")
    user.refuses("unsafe use|logic error", "SELECT * FROM v")
    assert user.one("SELECT tensors_restrict('{}') ->> 'write'") == 1


def test_harmless_mentions_in_a_schema_are_no_hindrance(db):
    mine = Database("mine.db")
    mine.executescript(f"""
        CREATE VIRTUAL TABLE alone_data USING tensors('{fixture("pytorch/alone.pt")}');
        CREATE TABLE virtual_runs(kind CHECK (kind = 'tensors'), path -- given to tensor_write()
        );
        CREATE TEMP VIEW saved AS SELECT tensor_write('b', json_object('w', ref)) FROM alone_data""")
    paused = mine.execute("SELECT name FROM tensors(?)", [fixture("v2/dtypes")])
    assert mine.one("SELECT tensor_write('a', json_object('w', ref)) FROM alone_data") == "a"
    assert mine.one("SELECT * FROM saved") == "b"
    assert mine.one("SELECT count(*) FROM tensors('a')") == 1 and paused.fetchall()


def test_a_full_text_table_cannot_call_a_function(db):
    forge("notes", "fts5(data, content=tensors, content_rowid=source)")
    with pytest.raises(sqlite3.Error, match="unsafe use|logic error"):
        Database("theirs.db").rows("SELECT data FROM ft WHERE rowid = ?", fixture("pytorch/alone.pt"))


def test_the_users_own_full_text_tables_are_no_hindrance(db):
    mine = Database("mine.db")
    mine.executescript(f"""
        CREATE VIRTUAL TABLE m USING tensors('{fixture("pytorch/views.pt")}');
        CREATE TABLE messages(text);
        CREATE VIRTUAL TABLE search USING fts5(text, content='messages');
        CREATE VIRTUAL TABLE temp.listed USING tensors('{fixture("pytorch/views.pt")}');
        CREATE VIRTUAL TABLE temp.names USING fts5(name, content=listed, content_rowid=ordinal)""")
    paused = mine.execute("SELECT name FROM m")
    assert mine.rows("SELECT name FROM m") == mine.rows("SELECT name FROM names") == paused.fetchall()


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
