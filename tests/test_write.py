import json
import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders
from support import EXPECTED, fixture

WRITE = "SELECT tensor_write(?, json_group_object(name, ref), ?) FROM tensors(?)"
NUMPY = set("bool float16 float32 float64 complex64 complex128 int8 int16 int32 int64 uint8 uint16"
            " uint32 uint64".split())
HELD = {
    "npz": NUMPY,
    "safetensors": NUMPY - {"complex128"} | {"bfloat16", "float8_e5m2", "float8_e4m3fn"},
    "tf-v1": NUMPY - {"uint32", "uint64"} | {"string", "qint8", "quint8", "qint32"},
    "tf-v2": NUMPY | {"string", "qint8", "qint16", "bfloat16", "float8_e4m3fn", "int4", "uint4"}}


def write(db, path, tensors, **options):
    return db.one("SELECT tensor_write(?, ?, ?)", path, json.dumps(tensors), json.dumps(options))


@pytest.mark.parametrize("target", HELD)
def test_every_hash_survives_from_any_mix_of_formats(db, target):
    rows = [row for case in EXPECTED for row in db.rows(
        "SELECT ref, hash, dtype, shape FROM tensors(?) WHERE name NOT LIKE '%OBJECT_GRAPH'"
        " AND hash IS NOT NULL AND quantization IS NULL AND (?2 != 'tf-v2' OR file NOT GLOB '*/[ks][ea][rv]*'"
        " AND file NOT GLOB '*iterator')", fixture(case["source"]), target) if row[2] in HELD[target]]
    assert {row[2] for row in rows} == HELD[target]
    assert write(db, "./out", {f"t{i}": row[0] for i, row in enumerate(rows)}, format=target) == "out"
    assert {row[0]: row[1:] for row in db.rows("SELECT name, hash, dtype, shape FROM tensors('out')")
            } == {f"t{i}": row[1:] for i, row in enumerate(rows)}
    assert db.codes("out") == []


@pytest.mark.parametrize("seed", range(12))
def test_random_checkpoints_keep_their_hashes(db, seed):
    random = np.random.default_rng(seed)
    dtypes = sorted(set.intersection(*HELD.values()) - {"bool"})
    arrays = {f"{random.integers(9)}/é {i}": np.frombuffer(
        random.bytes(8 * int(random.choice([0, 1, 3000, 400_000 * (i < 3)]))), random.choice(dtypes))
        for i in range(40)}
    np.savez("source", **arrays)
    source = "source.npz"
    for target in random.permutation(list(HELD)).tolist():
        source = db.one(WRITE, target, json.dumps({"format": target}), source)
        assert db.hashes(source) == db.hashes("source.npz")
    assert {name: array.tobytes() for name, array in np.load("npz").items()} == {
        name: array.tobytes() for name, array in arrays.items()}


def test_four_bit_floats_are_packed(db):
    ref = db.one("SELECT tensor_cast(?, 'float4_e2m1fn')", db.ref_of([1.0, -6.0]))
    write(db, "a.safetensors", {"w": ref})
    assert Path("a.safetensors").read_bytes()[-1:] == b"\xf2"


def test_variants_and_tables_are_copied(db):
    source = fixture("v2/iterator")
    db.one(WRITE, "out", "{}", source)
    assert db.rows("SELECT name FROM tensor_diff(?, 'out') WHERE status != 'same'", source) == []


def test_safetensors_metadata(db):
    def metadata(*refs, **options):
        write(db, "a.safetensors", dict(zip("abc", refs)), overwrite=True, **options)
        return json.loads(db.one("SELECT metadata FROM checkpoints('a.safetensors')"))

    ref = db.one("SELECT tensor_transpose(?)", db.ref(fixture("safetensors/dtypes.safetensors"), "int8"))
    assert metadata(ref) == {"format": "pt", "note": 'a "quote"'}
    assert metadata(ref, metadata={}) == metadata(db.ref_of([1])) == {}
    write(db, "b.safetensors", {"w": ref}, metadata={"format": "np", "by": "me"})
    assert metadata(ref, db.ref("b.safetensors", "w")) == {"note": 'a "quote"', "by": "me"}


def test_names_stay_text(db):
    name = 'a", "b": {\\ \n\u2028é'
    write(db, "a.safetensors", {name: db.ref_of([1])})
    content = Path("a.safetensors").read_bytes()
    assert list(json.loads(content[8:-8])) == [name]
    write(db, "a.npz", {"layer/..w": db.ref_of([1])})
    assert zipfile.ZipFile("a.npz").namelist() == ["layer/..w.npy"]


@pytest.mark.parametrize("path, tensors, options, words", [
    ("a.pt", {"w": 1}, {}, "suffix"), ("a.gguf", {"w": 1}, {}, "suffix"),
    ("a.index", {"w": 1}, {}, "prefix"), ("no/a", {"w": 1}, {}, "No such file"),
    (".", {"w": 1}, {}, "folder"), ("a/", {"w": 1}, {}, "folder"),
    ("ftp://127.0.0.1/a", {"w": 1}, {}, "machine"),
    ("a", {}, {}, "no tensors"), ("a", {"w": "text"}, {}, "'w' is not a ref"),
    ("a", {"w": None}, {}, "not a ref"), ("a", {"": 1}, {}, "is empty"), ("a", {"\0a": 1}, {}, "reserved"),
    ("a", {"w": 1}, {"overwite": True}, "'overwite' is unknown"), ("a", {"w": 1}, [], "JSON object"),
    ("a", {"w": 1}, {"overwrite": "false"}, "wrong type"), ("a", {"w": 1}, {"format": "h5"}, "none of"),
    ("a", {"w": 1}, {"metadata": {}}, "no place"),
    ("a.safetensors", {"w": 1}, {"metadata": {"n": 1}}, "only text"),
    ("a.safetensors", {"__metadata__": 1}, {}, "reserved"),
    ("a.npz", {"w": 1}, {}, "'w', which is bfloat16.*tensor_cast"),
    ("a", {"w": 1}, {"format": "tf-v1"}, "'w', which is bfloat16.*tensor_cast"),
    *(("a.npz", {name: 1}, {}, "can't hold the name")
      for name in ("../up", "/root", "a/../../b", "a\\b", "C:x", "a\0b"))])
def test_refusals_leave_nothing(db, path, tensors, options, words):
    ref = db.ref(fixture("v2/dtypes"), "bfloat16")
    refs = {name: ref if value == 1 else value for name, value in tensors.items()}
    db.refuses(words, "SELECT tensor_write(?, ?, ?)", path, json.dumps(refs), json.dumps(options))
    assert os.listdir() == []


def test_repeated_names_and_failing_rows_leave_nothing(db):
    for name, words in (("'w'", "'w' is repeated"), ("iif(name = 'word', json('{'), name)", "JSON")):
        db.refuses(words, f"SELECT tensor_write('a', json_group_object({name}, ref)) FROM tensors(?)",
                   fixture("v2/dtypes"))
    assert os.listdir() == []


def test_overwriting(db):
    first, second = db.ref_of([1]), db.ref_of([2])
    write(db, "a.npz", {"w": first})
    os.chmod("a.npz", 0o600)
    db.refuses("a.npz: it exists already", WRITE, "a.npz", "{}", second)
    write(db, "a.npz", {"w": second}, overwrite=1)
    assert np.load("a.npz")["w"] == 2 and stat.S_IMODE(os.stat("a.npz").st_mode) == 0o600
    os.symlink("a.npz", "link.npz")
    for path in ("a.npz", "link.npz"):
        db.refuses("one of the sources", WRITE, path, '{"overwrite": true}', "a.npz")


def test_overwriting_leaves_no_stale_shard_to_hide_the_new(db):
    builders.write_v2("m", {"old": np.ones(1, "f4")}, shards=3)
    ref = db.ref(fixture("v2/dtypes"), "scalar")
    for kind, files in (("tf-v1", ["m"]), ("tf-v2", ["m.data-00000-of-00001", "m.index"])):
        write(db, "m", {"new": ref}, format=kind, overwrite=True)
        assert sorted(os.listdir()) == files
        assert db.rows("SELECT name, value FROM tensors('m')") == [("new", 2.5)]


def test_slots_travel_with_their_variables(db):
    source = fixture("keras2/first")
    db.one("SELECT tensor_write('out', json_group_object('new/' || name, ref)) FROM tensors(?)"
           " WHERE variable NOT LIKE '%bias%'", source)
    sql = "SELECT name, path, role, slot FROM variables(?) WHERE name NOT LIKE '%bias%' ORDER BY 1, 2"
    assert db.rows(sql, "out") == db.rows(sql, source)
    assert db.one("SELECT count(*) FROM variables('out') WHERE tensor NOT LIKE 'new/%'") == 0


def test_a_renamed_variable_gets_an_alias_that_keras_3_can_restore(db):
    source = fixture("keras3/tuned")
    for target in ("once", "twice"):
        db.one("SELECT tensor_write(?, json_group_object(?1 || variable, ref)) FROM tensors(?)"
               " WHERE role = 'model'", target, source)
        assert b"fc1/bias/.ATTRIBUTES/VARIABLE_VALUE" in Path(f"{target}.index").read_bytes()
        assert db.rows("SELECT count(*), sum(name = ?1 || variable) FROM tensors(?1)", target) == [(11, 10)]
        source = target
    ref = db.ref("once", "oncefc1/bias")
    db.refuses("alias", "SELECT tensor_write('out', json_object('a', ?, 'a/.ATTRIBUTES/VARIABLE_VALUE', ?))",
               ref, db.ref_of([1]))


def test_graphs_that_disagree(db):
    db.refuses("graphs of .*ckpt-5 and .*tuned/ckpt disagree",
               "SELECT tensor_write('out', json_group_object(file || name, ref)) FROM tensors"
               " WHERE source IN (?, ?)", fixture("keras3/run/ckpt-5"), fixture("keras3/tuned"))


def test_v1_slices_a_tensor_over_its_limit(db):
    size = 215_000_000  # at up to ten bytes each
    fill = builders.field(1, 6) + builders.field(2, builders.shape_message([1000, size // 1000]))
    Path("fill.pb").write_bytes(fill + builders.field(7, b"\1\2"))
    write(db, "big", {"w": db.ref("fill.pb")}, format="tf-v1")
    assert db.column("SELECT spec FROM slices('big')") == ["0,998:0,215000", "998,2:0,215000"]
    assert db.column("SELECT value FROM tensor_values('big', 'w') WHERE position IN (0, ?)",
                     size - 1) == [1, 2]
    os.remove("big")


@pytest.mark.parametrize("path, kind", [
    ("A.SAFETENSORS", "safetensors"), ("a.Npz", "numpy"), ("model.ckpt", "tf-v2"), ("v1.5", "tf-v2"),
    ("from_safetensors", "tf-v2"), ("a.best", "tf-v2"), ("model.npu.ckpt", "tf-v2")])
def test_the_suffix_picks_the_format_in_any_case(db, path, kind):
    write(db, path, {"w": db.ref(fixture("v2/dtypes"), "scalar")})
    assert db.rows("SELECT file, format FROM checkpoints('.')") == [(path, kind)]


@pytest.mark.parametrize("path", [
    "a.safetensor", "a.saftensors", "a.safe_tensors", "a.safetensors.", "a,safetensors", "a.safe", "a.st",
    "a.nzp", "a.npzz", "a.npz.gz", "a.npz.1", "a.PT", "a.Bin", "a.H5", "a.INDEX", "a.npz ", '"a.npz"',
    "a.safetensors (1)", "a.safetensors_v2", "a.npz-100", "a.gguff", "a.onx"])
def test_a_near_miss_of_a_suffix_is_refused(db, path):
    db.refuses("suffix|index|space|quotation", WRITE, path, "{}", fixture("pytorch/alone.pt"))
    assert os.listdir() == []


@pytest.mark.parametrize("options, wanted", [
    ({}, {"format": "pt"}), ({"metadata": {"by": "me"}}, {"format": "pt", "by": "me"}),
    ({"metadata": {"format": "flax"}}, {"format": "flax"})])
def test_pytorch_weights_say_so_in_safetensors(db, options, wanted):
    db.one(WRITE, "a.safetensors", json.dumps(options), fixture("pytorch/sharded"))
    assert json.loads(db.one("SELECT metadata FROM checkpoints('a.safetensors')")) == wanted


@pytest.mark.parametrize("target", ["tf-v2", "tf-v1"])
def test_object_based_keys_need_a_graph(db, target):
    source = fixture("keras3/tuned")
    key, kernel = db.rows("SELECT name, ref FROM tensors(?) WHERE variable = 'fc1/kernel'", source)[0]
    graph, plain = db.ref(source, "_CHECKPOINTABLE_OBJECT_GRAPH"), db.ref_of(np.ones((6, 8), "f4"))
    for tensors in ({key: plain}, {key: kernel, f"other/{key}": plain}):
        db.refuses("no object graph leads to it", "SELECT tensor_write('out', ?, json_object('format', ?))",
                   json.dumps(tensors), target)
    write(db, "out", {key: plain, "graph": graph}, format=target)
    assert db.rows("SELECT name, tensor FROM variables('out')") == [("fc1/kernel", key)]


def test_v1_refuses_a_renamed_variable_that_its_graph_would_lead_to(db):
    db.refuses("renamed variable 'w'", "SELECT tensor_write('out', json_group_object(iif(variable ="
               " 'fc1/bias', 'w', name), ref), json_object('format', 'tf-v1')) FROM tensors(?)",
               fixture("keras3/tuned"))


def test_a_value_fills_the_variable_whose_key_it_is_given(db):
    source = fixture("keras3/tuned")
    sql = "SELECT name, ref FROM tensors(?) WHERE variable = ?"
    [(first, _)], [(_, second)] = db.rows(sql, source, "fc1/bias"), db.rows(sql, source, "fc2/bias")
    write(db, "out", {first: second})
    assert db.rows("SELECT name, tensor FROM variables('out')") == [("fc1/bias", first)]


def test_a_call_that_is_evaluated_twice_writes_once(db):
    np.savez("a", x=1, y=2)
    sql = ("SELECT f FROM (SELECT tensor_write(name || '.npz', json_object(name, ref)) AS f"
           " FROM tensors('a.npz')) WHERE f IS NOT NULL")
    assert db.column(sql) == ["x.npz", "y.npz"]
    db.refuses("exists already", sql)
    db.refuses("exists already", "SELECT tensor_write('z.npz', json_object(name, ref)) FROM tensors('a.npz')")
