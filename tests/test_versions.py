"""No answer comes from another file, or another version of it, than the one that was meant."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import builders
from builders import save
from support import Database, fixture

REWRITE = "tensor_write('m.safetensors', json_object('w', ?1), '{\"overwrite\": true}')"


def write(db, path, values, kind):
    db.one("SELECT tensor_write(?, json_object('w', ?), json_object('format', ?, 'overwrite', true))",
           path, db.ref_of(np.float32(values)), kind)


@pytest.mark.parametrize("kind", ["tf-v2", "tf-v1", "safetensors", "npz"])
def test_a_ref_knows_the_values_that_it_was_made_from(db, kind, monkeypatch):
    for folder, value in (("a", 1), ("b", 2)):
        os.mkdir(folder)
        write(db, f"{folder}/m", [value, 0], kind)
        for path in Path(folder).iterdir():
            os.utime(path, (1, 1))  # as in an archive
    shutil.copytree("a", "copy")
    monkeypatch.chdir("a")
    ref = db.one("SELECT tensor_cast(ref, 'float64') FROM tensors('m')")
    monkeypatch.chdir("../copy")
    assert db.array(ref).tolist() == [1, 0]
    monkeypatch.chdir("../b")
    db.refuses("m: tensor 'w': it has changed .* or the working folder", "SELECT * FROM tensors(?)", ref)
    monkeypatch.chdir("../a")
    write(db, "m", [3, 0], kind)
    db.refuses("it has changed", "SELECT tensor_write('out', json_object('w', ?))", ref)
    assert db.array("tensor:at(m,w,float32,[2])").tolist() == [3, 0]


@pytest.mark.parametrize("file, former, name", [
    ("keys.pt", "7,float32,[1]", "head"), ("keys.pt", "8,float32,[1]", "2"),
    ("fx.pt", "0._modules.0.bias,float32,[3]", "0.bias"),
    ("compiled.pt", "0.0.weight,float32,[3,2]", "_orig_mod.0.weight"),
    ("dtensor.pt", "w.1._local_tensor,float32,[2,4]", "w"),
    ("float4.pt", "rows,unknown%28float4_e2m1fn_x2%29,[2,6]", "rows")])
def test_a_ref_of_version_1_keeps_its_tensor_under_a_new_name(db, file, former, name):
    shutil.copy(fixture(f"pickles/{file}"), file)
    [expected] = db.rows("SELECT shape, data FROM tensors(?) WHERE name = ?", file, name)
    assert db.rows("SELECT shape, data FROM tensors(?)", f"tensor:at({file},{former})") == [expected]
    assert db.rows("SELECT shape, data FROM tensors(?)", db.ref(file, name)) == [expected]


def test_a_ref_with_a_checksum_outlives_its_files_time_and_its_neighbours(db):
    np.savez("a", w=[1, 2], other=3)
    ref = db.ref("a.npz", "w")
    np.savez("a", other=[4, 5], w=[1, 2])
    assert db.array(ref).tolist() == [1, 2]


def test_a_ref_knows_which_view_of_a_storage_it_is(db):
    builders.write_torch("a.pt", builders.pickled_tensor([2], [1]))
    ref = db.ref("a.pt")
    for view in (builders.pickled_tensor([2], [2]), builders.pickled_tensor([2], [1], offset=1)):
        builders.write_torch("a.pt", view)
        db.refuses("it has changed", "SELECT * FROM tensors(?)", ref)


def test_the_fingerprints_that_users_have_stored(db):
    shutil.copy(fixture("safetensors/dtypes.safetensors"), "m")
    os.utime("m", (1, 1))
    assert db.ref("m", "int8").endswith(",@c234226d1368c0b1)")
    assert db.ref(fixture("v2/dtypes"), "scalar").endswith(",@7480425d80154652)")


PAUSED = [
    "SELECT s.mean FROM tensors('m.safetensors') t, tensor_stats(t.ref) s",
    "SELECT s.mean FROM tensors('m.safetensors') t JOIN tensor_stats('m.safetensors') s USING (name)",
    "SELECT (SELECT max(mean) FROM tensor_stats('m.safetensors') WHERE name != value)"
    " FROM json_each('[1,2,3,4]')",
    "SELECT mean FROM tensor_stats('m.safetensors') UNION ALL SELECT mean FROM tensor_stats('*.safetensors')",
    "SELECT (SELECT mean FROM tensor_stats(t.file) WHERE name = t.name) FROM tensors('m.safetensors') t"]


@pytest.mark.parametrize("sql", PAUSED)
@pytest.mark.parametrize("writer", ["another program", "this connection"])
def test_a_statement_sees_one_version_whatever_runs_meanwhile(db, sql, writer):
    save("m.safetensors", a=[1], b=[1], c=[1], d=[1])
    save("new", a=[2], b=[2], c=[2], d=[2])
    cursor = db.execute(sql)
    first = cursor.fetchone()
    if writer == "this connection":
        db.one("SELECT tensor_write('m.safetensors', json_group_object(name, ref), '{\"overwrite\": true}')"
               " FROM tensors('new')")
    else:
        os.rename("new", "m.safetensors")
    other = db.execute(sql)
    assert other.fetchone() == (2,)
    rest = cursor.fetchall()
    assert len(rest) >= 3 and {first, *rest} == {(1,)} and set(other.fetchall()) == {(2,)}
    assert set(db.column(sql)) == {2}


@pytest.mark.parametrize("has_company", [False, True])
@pytest.mark.parametrize("sql, wanted", [
    (f"SELECT a.mean, b.mean FROM tensor_stats('m.safetensors') a, tensor_stats(iif(a.mean, {REWRITE}, 0)) b",
     [(1, 2)]),
    (f"SELECT mean FROM tensor_stats('*.safetensors') UNION ALL SELECT 0 WHERE {REWRITE} IS NULL"
     " UNION ALL SELECT mean FROM tensor_stats('./*.safetensors')", [(1,), (2,)])])
def test_a_statement_sees_what_it_has_written(db, sql, wanted, has_company):
    save("m.safetensors", w=[1])
    ref = db.ref_of(np.float32([2]))
    company = db.execute("SELECT * FROM tensors(?)", [fixture("v2/dtypes")]) if has_company else None
    assert db.rows(sql, ref) == wanted
    assert not company or company.fetchall()


def test_two_spellings_of_a_path_give_one_version(db):
    save("m", w=[1])
    db.create_function("save_again", 0, lambda: save("m", w=[2]))
    db.refuses("changed", "SELECT (SELECT value FROM tensors('m')), save_again(),"
               " (SELECT value FROM tensors(?))", os.path.abspath("m"))


def test_a_statement_finds_the_files_that_it_has_added(db):
    np.savez("a", x=1, y=2)
    assert db.column("SELECT (SELECT count(*) FROM checkpoints('*.npz') WHERE w) FROM (SELECT"
                     " length(tensor_write(name || '.npz', json_object(name, ref))) AS w"
                     " FROM tensors('a.npz') LIMIT -1)") == [2, 3]


def test_a_check_that_straddles_a_save_says_changed(db):
    def save_bundle(prefix, value):
        builders.write_v2(prefix, {name: np.full(9, value, "f4") for name in "abc"})

    save_bundle("m", 1)
    save_bundle("next", 2)
    os.rename("next.data-00000-of-00001", "m.data-00000-of-00001")
    assert (None, "mixed_saves") in db.codes("m")
    db.create_function("finish_saving", 0, lambda: os.rename("next.index", "m.index"))
    assert db.column("SELECT code FROM checkpoints('m') c CROSS JOIN"
                     " tensor_check(coalesce(iif(c.tensors, finish_saving(), NULL), 'm'))") == ["changed"]
    assert db.codes("m") == []


def test_checks_on_other_threads_never_see_an_overwrite_as_damage(db):
    for value in (0, 1):
        np.savez(str(value), **{name: np.full(9, value) for name in "abcd"})
    sql = "SELECT tensor_write('m', json_group_object(name, ref), ?) FROM tensors(?)"
    db.one(sql, "{}", "0.npz")
    writer = threading.Thread(target=lambda: [
        own.one(sql, json.dumps({"overwrite": True}), f"{turn % 2}.npz")
        for own in [Database()] for turn in range(100)])
    writer.start()
    codes = set()
    while writer.is_alive():
        codes.update(db.column("SELECT code FROM tensor_check('m')"))
    assert codes <= {"changed"}


def test_a_named_table_refuses_another_source(db):
    save("a.safetensors", w=[1, 2], v=[3])
    save("b.safetensors", w=[1])
    db.execute("CREATE VIRTUAL TABLE temp.named USING tensor_values('a.safetensors')")
    for sql in ("named('b.safetensors', 'w')", "named(NULL, 'w')",
                "checkpoints('b.safetensors') c, named(c.file, 'w')"):
        db.refuses("made with the source 'a.safetensors'|is NULL", f"SELECT * FROM {sql}")
    assert db.column("SELECT value FROM named('a.safetensors', 'w')") == [1, 2]
    assert db.column("SELECT value FROM named WHERE name = 'v'") == [3]
