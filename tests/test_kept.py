"""A connection keeps checkpoints parsed from one statement to the next, and is never wrong for it."""

import os
import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders
from support import EXPECTED, Database, bytes_read, fixture

MANY = {f"layer_{i}/kernel": np.float32([i]) for i in range(3000)}


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    """Files that are old enough to be kept. Each test changes only its own."""
    folder = tmp_path_factory.mktemp("settled")
    for name in ("loop", "check", "restricted"):
        builders.write_v2(folder / name, MANY, per_block=1000)
    for name, value in (("same-times", 1), ("mapped", 1), ("a/m", 1), ("b/m", 2)):
        (folder / name).parent.mkdir(exist_ok=True)
        np.savez(folder / name, **{f"w{value}": np.full(5000, value, "u1")})
        os.utime(folder / f"{name}.npz", (1, 1))
    (folder / "link").symlink_to("a")
    for ending in (".index", ".data-00000-of-00001"):
        shutil.copy(fixture("tf1/model.ckpt-100" + ending), folder / f"no-graph{ending}")
    for i in range(20):
        builders.write_v2(folder / f"run-{i}", dict(list(MANY.items())[:300]))
    # Only the first store to a page of a mapping changes the file's times.
    mapping = np.memmap(folder / "mapped.npz", "u1", "r+")
    mapping[2500] = 1
    shutil.copy(fixture("schemes/int4-zeros.pt"), folder / "packed.pt")
    packed = np.memmap(folder / "packed.pt", "u1", "r+")
    codes = zipfile.ZipFile(folder / "packed.pt").read("int4-zeros/data/1")
    first_code = packed[packed.tobytes().index(codes):][:1]
    first_code[0] = codes[0]
    time.sleep(3.1)
    return folder, mapping, first_code


@pytest.fixture
def folder(settled, db, monkeypatch):
    monkeypatch.chdir(settled[0])


def parses(db, sql, prefix):
    before = bytes_read()
    db.rows(sql, prefix)
    return bytes_read() - before >= os.path.getsize(prefix + ".index")


LIST = "SELECT count(*) FROM tensors(?)"


def test_a_statement_for_each_tensor(db, folder):
    refs = dict(db.rows("SELECT name, ref FROM tensors('loop')"))
    before = bytes_read()
    for name, ref in refs.items():
        assert db.array(ref) == MANY[name]
    assert bytes_read() - before < len(MANY) * os.path.getsize("loop.index") / 20


def test_a_new_file_is_not_kept(db):
    builders.write_v2("new", MANY, per_block=1000)
    os.utime("new.index", (1, 1))
    assert parses(db, LIST, "new") and parses(db, LIST, "new")


def test_only_a_few_are_kept(db, folder):
    db.rows(LIST, "run-*")
    assert not parses(db, LIST, "run-19") and parses(db, LIST, "run-0")


@pytest.mark.parametrize("sql", [
    "SELECT * FROM tensor_check(?)", "SELECT * FROM checkpoints(?)",
    "SELECT * FROM (SELECT ref FROM tensors(?) LIMIT 1) t, tensor_check(t.ref)"])
def test_a_check_reads_afresh(db, folder, sql):
    assert parses(db, LIST, "check") and not parses(db, LIST, "check")
    assert parses(db, sql, "check")


def test_a_rewrite_that_keeps_the_size_and_the_time(db, folder):
    assert db.column("SELECT name FROM tensors('same-times.npz')") == ["w1"]
    np.savez("same-times", w2=np.full(5000, 2, "u1"))
    os.utime("same-times.npz", (1, 1))
    assert db.column("SELECT name FROM tensors('same-times.npz')") == ["w2"]


def test_values_are_verified_each_time(db, folder, settled):
    db.hashes("mapped.npz")
    settled[1][2500] = 7
    for column in ("hash", "data"):
        db.refuses("checksum", f"SELECT {column} FROM tensors('mapped.npz')")


def test_the_parts_of_a_quantized_weight_are_verified_each_time(db, folder, settled):
    sql = "SELECT s.l2 FROM variables('packed.pt') v, tensor_stats(v.ref) s WHERE v.name = 'fc.weight'"
    assert db.one(sql) == db.one(sql)
    settled[2][0] ^= 1
    db.refuses("checksum", sql)


def test_a_file_that_was_absent(db, folder):
    sql = "SELECT count(trainable) FROM variables('no-graph')"
    assert db.one(sql) == 0
    shutil.copy(fixture("tf1/model.ckpt-100.meta"), "no-graph.meta")
    assert db.one(sql) > 0


def test_a_path_that_comes_to_lead_elsewhere(db, folder, monkeypatch):
    assert list(db.hashes("link/m.npz")) == ["w1"]
    os.remove("link")
    os.symlink("b", "link")
    assert list(db.hashes("link/m.npz")) == ["w2"]
    for place, name in (("a", "w1"), ("../b", "w2")):
        monkeypatch.chdir(place)
        assert list(db.hashes("m.npz")) == [name]


def test_a_restriction_covers_what_was_kept(db, folder):
    ref = db.ref("restricted", "layer_0/kernel")
    db.one("SELECT tensors_restrict(json_object('folders', json_array(?)))", Path("a").resolve())
    for source in ("restricted", ref):
        db.refuses("is restricted", "SELECT name FROM tensors(?)", source)


def test_every_fixture_answers_alike_and_holds_no_descriptor():
    db = Database()
    descriptors = os.listdir("/proc/self/fd")
    queries = ["SELECT *, hash, ref, variable, role FROM tensors(?)", "SELECT * FROM tensor_stats(?)",
               "SELECT * FROM variables(?)"]
    for source in sorted({fixture(row["source"]) for row in EXPECTED}):
        first = [repr(db.rows(sql, source)) for sql in queries]
        assert [repr(db.rows(sql, source)) for sql in queries] == first
        assert os.listdir("/proc/self/fd") == descriptors
    db.close()
