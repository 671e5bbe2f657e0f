"""Tensors that carry their own scale, against torch's dequantize() and NumPy."""

import io
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest

from builders import pickled_string, write_torch
from support import ROOT, fixture, flip

ALL = fixture("quantized/all.pt")
TRUTH = dict(np.load(f"{ALL}.npz"))
BASE = fixture("quantized/base.pt")


def plain(value):
    return pickle.dumps(value, 2)[2:-1]


def view(kind, key, count, shape, strides):
    return (b"(" + pickled_string("storage") + f"ctorch\n{kind}Storage\n".encode() + pickled_string(key)
            + pickled_string("cpu") + plain(count) + b"tQ" + plain(0) + plain(shape) + plain(strides))


def vector(kind, key, count):
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + view(kind, key, count, (count,), (1,)) + b"\x89}tR"


def write_quantized(path, integers, arguments, scheme="per_channel_affine", **members):
    write_torch(path, b"ctorch._utils\n_rebuild_qtensor\n("
                + view("QInt8", "0", integers.size, integers.shape, integers.strides)
                + f"(ctorch\n{scheme}\n".encode() + arguments + b"t\x89}tR", integers.tobytes("A"), **members)


def write_channels(path, integers, scales, zeros, axis):
    arguments = vector("Double", "1", len(scales)) + vector("Long", "2", len(zeros)) + plain(axis)
    write_quantized(path, integers, arguments, **{"data/1": scales.tobytes(), "data/2": zeros.tobytes()})


def description(db, ref):
    return json.loads(db.one("SELECT quantization FROM tensors(?)", ref))


@pytest.mark.parametrize("source", [ALL, fixture("quantized/all-legacy.pt")])
def test_real_values(db, source):
    rows = db.dicts("SELECT *, npy, proto, ref, value FROM tensor_stats(?)", source)
    assert [row["name"] for row in rows] == list(TRUTH)
    for row in rows:
        truth, ref = TRUTH[row["name"]], row["ref"]
        for encoded in row["npy"], row["proto"], db.one("SELECT tensor_cast(?, 'float32')", ref):
            np.testing.assert_array_equal(db.array(encoded), truth, row["name"], strict=True)
        assert db.column("SELECT value FROM tensor_values(?)", ref) == truth.ravel().tolist()
        assert row["value"] == (truth.item() if truth.size == 1 else None)
        if truth.size > 1:
            assert (row["min"], row["max"], row["zeros"]) == (truth.min(), truth.max(), (truth == 0).sum())
            assert db.column("SELECT count FROM tensor_histogram(?, 7)", ref) \
                == np.histogram(truth.astype(float), 7)[0].tolist()
    assert db.codes(source) == []
    assert db.rows("SELECT DISTINCT status, max_abs FROM tensor_diff(?, ?)", source, f"{ALL}.npz") \
        == [("retyped", 0)]
    assert db.column("SELECT DISTINCT status FROM tensor_diff(?, ?)", source, ALL) == ["same"]


@pytest.mark.parametrize("name", ["layers.pt", "script.pt"])
def test_packed_layers(db, name):
    truth = np.load(fixture("quantized/layers.pt.npz"))
    blobs = db.column("SELECT npy FROM tensors(?) WHERE dtype = 'qint8'", fixture(f"quantized/{name}"))
    assert [np.load(io.BytesIO(blob)).tolist() for blob in blobs] \
        == [truth["linear"].tolist(), truth["convolution"].tolist()]


@pytest.mark.parametrize("name", [name for name, array in TRUTH.items() if array.shape == (3, 4, 5)])
@pytest.mark.parametrize("sql, compute", [
    ("tensor_slice(?1, '1:, 1:3, 2:')", lambda x: x[1:, 1:3, 2:]),
    ("tensor_slice(tensor_transpose(?1, '[2,0,1]'), '3, 1:, 2')", lambda x: x[1:, 2, 3]),
    ("tensor_transpose(tensor_slice(?1, '2'))", lambda x: x[2].T),
    ("tensor_reshape(?1, '[3,20]')", lambda x: x.reshape(3, 20)),
    ("tensor_slice(tensor_reshape(?1, '[10,6]'), '3:, 1')", lambda x: x.reshape(10, 6)[3:, 1]),
    ("tensor_concat(json_array(?1, tensor_slice(?1, ':, 1:')), 1)", lambda x: np.hstack([x, x[:, 1:]])),
    ("tensor_cast(tensor_transpose(?1), 'float16')", lambda x: x.T.astype("float16")),
    ("tensor_mean(json_array(?1, ?1))", lambda x: x)])
def test_operations_keep_real_values(db, name, sql, compute):
    ref = db.one(f"SELECT {sql}", db.ref(ALL, name))
    truth = compute(TRUTH[name])
    np.testing.assert_array_equal(db.array(ref), truth, strict=True)
    dtype, data, text = db.rows("SELECT dtype, data, quantization FROM tensors(?)", ref)[0]
    scheme = json.loads(text or "{}")
    assert bool(scheme) == dtype.startswith("q")
    if "scale" in scheme:
        integers = np.frombuffer(data, {"qint8": "i1", "qint32": "i4"}.get(dtype, "u1")).reshape(truth.shape)
        along = [-1 if axis == scheme.get("axis") else 1 for axis in range(truth.ndim)]
        scale, zero = (np.reshape(scheme[key], along) for key in ("scale", "zero_point"))
        np.testing.assert_allclose((integers - zero) * scale, truth, 1e-6)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape, axis", [((700, 900), 0), ((700, 900), 1), ((3, 100_003), 1),
                                         ((100_003, 3), 0), ((50, 70, 90), 1)])
def test_many_slabs(db, shape, axis, order):
    random = np.random.default_rng(0)
    integers = np.asarray(random.integers(-128, 128, shape, "int8"), order=order)
    scales, zeros = random.random(shape[axis]), random.integers(-9, 9, shape[axis])
    write_channels("m.pt", integers, scales, zeros, axis)
    along = [-1 if index == axis else 1 for index in range(len(shape))]
    truth = ((integers - zeros.reshape(along)) * scales.reshape(along)).astype("float32")
    ref = db.ref("m.pt")
    assert np.array_equal(db.array(ref), truth)
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(?)", ref)), truth.T)
    assert db.one("SELECT l2 FROM tensor_stats('m.pt')") == pytest.approx(np.linalg.norm(truth.astype(float)))
    assert description(db, ref) == {
        "scheme": "affine", "scale": scales.tolist(), "zero_point": zeros.tolist(), "axis": axis}


def test_scales_in_lists(db):
    write_quantized("m.pt", np.int8([[1, 2], [3, 4]]), plain([0.5, 2.0]) + plain([1, -1]) + plain(0))
    assert db.array(db.ref("m.pt")).tolist() == [[0, 0.5], [8, 10]]


def test_the_column(db):
    wanted = [("whole", '{"scheme":"affine","scale":0.5,"zero_point":0}'),
              ("rows", '{"scheme":"affine","scale":[0.25,0.5],"zero_point":[0,0],"axis":0}')]
    for table in "tensors", "variables":
        assert db.rows(f"SELECT name, quantization FROM {table}(?) LIMIT 2", BASE) == wanted
    assert description(db, db.ref(fixture("gguf/quantized.gguf"), "q4_k")) \
        == {"scheme": "q4_k", "axis": 1, "group": 256}
    assert db.column("SELECT DISTINCT quantization FROM tensors(?)", fixture("v2/dtypes")) == [None]


@pytest.mark.parametrize("other", ["scale", "zero"])
def test_the_same_integers_with_other_scales(db, other):
    other = fixture(f"quantized/{other}.pt")
    assert db.hashes(BASE)["rows"] == db.hashes(other)["rows"]
    assert db.one("SELECT data FROM tensors(?) WHERE name = 'rows'", other) \
        == np.arange(-3, 3, dtype="i1").tobytes()
    assert db.rows("SELECT status, differing FROM tensor_diff(?, ?)", BASE, other) in (
        [("changed", 5), ("changed", 2), ("changed", 0)], [("changed", 6), ("changed", 3), ("changed", 0)])
    shutil.copy(BASE, "m.pt")
    refs = db.column("SELECT ref FROM tensors('m.pt')")
    shutil.copy(other, "m.pt")
    for ref in refs:
        db.refuses("has changed since the ref", "SELECT mean FROM tensor_stats(?)", ref)

    shutil.copy(BASE, "n.pt")
    for recipe, values, count in (("duplicate_tensors", {"source": "*.pt"}, 0),
                                  ("what_changed", {"a": BASE, "b": other}, 3),
                                  ("quantization_error", {"a": BASE, "b": other}, 3)):
        assert len(db.execute((ROOT / f"sql/{recipe}.sql").read_text(), values).fetchall()) == count


def test_joining_other_scales(db):
    refs = json.dumps([db.ref(source, "whole") for source in (BASE, fixture("quantized/scale.pt"))])
    integers = np.arange(-3, 3).reshape(2, 3)
    joined = db.one("SELECT tensor_concat(?, 0)", refs)
    assert np.array_equal(db.array(joined), np.vstack([integers * 0.5, integers * 50]))
    assert description(db, joined) == {"scheme": "affine"}
    assert np.array_equal(db.array(db.one("SELECT tensor_mean(?)", refs)), integers * 25.25)
    bare = db.one("SELECT tensor_cast(?, 'qint8')", db.ref_of(integers))
    db.refuses("only one of .* has a scale", "SELECT * FROM tensors(tensor_concat(json_array(?, ?), 0))",
               bare, db.ref(BASE, "whole"))


@pytest.mark.parametrize("kind", ["tf-v1", "tf-v2", "safetensors", "npz"])
def test_writing_never_loses_the_scale(db, kind):
    sql = "SELECT tensor_write('out', json_object('w', {}), json_object('format', ?2))"
    ref = db.ref(ALL, "qint8.axis1")
    for value in "?1", "tensor_transpose(?1)":
        db.refuses(r"can't hold the scale.*tensor_cast\(ref, 'float32'\)", sql.format(value), ref, kind)
    written = db.one(sql.format("tensor_cast(?1, 'float32')"), ref, kind)
    assert np.array_equal(db.array(db.ref(written, "w")), TRUTH["qint8.axis1"])


def test_a_damaged_or_infinite_scale_is_seen(db):
    write_channels("m.pt", np.int8([[1, 2], [3, 4]]), np.array([np.inf, np.nan]), np.zeros(2, int), 0)
    assert db.rows("SELECT nans, infs FROM tensor_stats('m.pt')") == [(2, 2)]
    with zipfile.ZipFile("m.pt") as archive:
        member = archive.getinfo("archive/data/1")
    flip("m.pt", member.header_offset + len(member.FileHeader()))
    assert db.codes("m.pt") == [("", "checksum")]
    for column in "mean", "npy", "quantization":
        db.refuses("checksum|CRC", f"SELECT {column} FROM tensor_stats('m.pt')")


@pytest.mark.parametrize("scheme, arguments, words", [
    ("per_channel_affine", plain([1.0]) + plain([0]) + plain(0), "has 2 channels"),
    ("per_channel_affine", plain([1.0, 1.0]) + plain([0, 0]) + plain(1), "none of its axes"),
    ("per_channel_affine", plain(None) + plain(None) + plain(0), "not a plain tensor"),
    ("per_tensor_affine", plain("big") + plain(0), "not a number"),
    ("per_tensor_symmetric", plain(1.0) + plain(0), "is not known")])
def test_a_bad_quantizer(db, scheme, arguments, words):
    write_quantized("m.pt", np.int8([1, 2]), arguments, scheme)
    assert db.column("SELECT shape FROM tensors('m.pt')") == ["[2]"]
    db.refuses(words, "SELECT mean FROM tensor_stats('m.pt')")
