"""TFLite models. tests/test_formats.py compares plain constants with the interpreter's."""

import json
import sqlite3
import struct
from pathlib import Path

import numpy as np
import pytest

from support import FIXTURES, bytes_read, fixture, flip

FLOAT32, FLOAT16, INT32, STRING, INT8, INT4, INT2, UINT4, FLOAT8_E5M2 = 0, 1, 2, 5, 9, 17, 19, 20, 22
SHAPE, TYPE, BUFFER, NAME, QUANTIZATION, EXTERNAL = 0, 1, 2, 3, 4, 10
SCALE, ZERO_POINT, DETAILS_TYPE, DETAILS, AXIS = 2, 3, 4, 5, 6
ONES = np.ones(4, "f4")


def flatbuffer(root):
    """A dict is a table, by its fields' numbers. A list holds tables. What is met again is shared."""
    out, links, placed = bytearray(b"\0\0\0\0TFL3"), [(0, root)], {}
    for at, value in links:
        if placed.get(id(value), 0) <= at:
            if isinstance(value, dict):
                count = max(value, default=-1) + 1
                places = [4 + 8 * field if field in value else 0 for field in range(count)]
                out += struct.pack(f"<{count + 2}H", 4 + 2 * count, 4 + 8 * count, *places)
                placed[id(value)] = len(out)
                out += struct.pack("<i", 4 + 2 * count)
                for item in map(value.get, range(count)):
                    if item is not None and not isinstance(item, int):
                        links.append((len(out), item))
                    out += struct.pack("<q", item if isinstance(item, int) else 0)
            else:
                placed[id(value)] = len(out)
                out += struct.pack("<I", len(value))
                if isinstance(value, list):
                    links += [(len(out) + 4 * index, item) for index, item in enumerate(value)]
                out += bytes(4 * len(value)) if isinstance(value, list) else bytes(value)
        struct.pack_into("<I", out, at, placed[id(value)] - at)
    return bytes(out)


def tensor(kind, shape, buffer=1, name=b"w", fields={}):
    return {SHAPE: np.array(shape, "i4"), TYPE: kind, BUFFER: buffer, NAME: name} | fields


def scaled(scales, zero_points=(), axis=0):
    return {QUANTIZATION: {SCALE: np.array(scales, "f4"), ZERO_POINT: np.array(zero_points, "i8"),
                           AXIS: axis}}


def blockwise(scales, zero_points, size):
    return {QUANTIZATION: {DETAILS_TYPE: 2, DETAILS: {0: scales, 1: zero_points, 2: size}}}


def write(tensors, *buffers, path="m.tflite"):
    tables = [data if isinstance(data, dict) else {0: bytes(memoryview(data))} for data in buffers]
    Path(path).write_bytes(flatbuffer({0: 3, 2: [{0: tensors}], 4: [{}, *tables]}))
    return path


def packed(integers, bits):
    codes = np.unpackbits(integers.astype("u1").reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(codes, bitorder="little")


def strings(count, offsets, text):
    return np.array([count, *offsets], "i4").tobytes() + text


@pytest.mark.parametrize("name, dtypes", [
    ("int8", {"qint8", "qint32"}), ("per-tensor", {"qint8", "qint32"}), ("int16", {"qint8", "qint64"})])
def test_real_values_are_the_interpreters(db, name, dtypes):
    source = fixture(f"tflite/{name}.tflite")
    real = np.load(f"{source}.npz")
    rows = db.rows("SELECT name, dtype, ref FROM tensors(?) WHERE quantization NOT NULL", source)
    assert sorted(row[0] for row in rows) == sorted(real)
    assert {row[1] for row in rows} == dtypes
    for name, _, ref in rows:
        assert np.array_equal(db.array(ref), real[name])
    assert db.codes(source) == []


@pytest.mark.parametrize("name", ["float", "after", "int8", "int16", "per-tensor"])
def test_parameters_are_counted_as_in_keras(db, name):
    sql = "SELECT sum(elements) FROM tensors(?) WHERE role = 'model'"
    assert db.one(sql, fixture(f"tflite/{name}.tflite")) == db.one(sql, fixture("tflite/net.keras"))


def test_subgraphs_share_a_weight(db):
    sql = "SELECT role FROM tensors(?) WHERE dtype = 'float32'"
    assert db.column(sql, fixture("tflite/loop.tflite")) == ["model", "copy"]


def test_equal_bytes_with_other_scales_are_no_copy(db):
    write([tensor(INT8, [4], fields=scaled([scale])) for scale in (1, 2, 2)], bytes(4))
    assert db.rows("SELECT variable, role FROM tensors('m.tflite')") == [
        ("w", "model"), ("w#2", "model"), ("w", "copy")]


def test_repeated_and_empty_names(db):
    names = [b"a", b"", b"a", b""]
    write([tensor(FLOAT32, [4], at + 1, name) for at, name in enumerate(names)],
          *(ONES * at for at in range(4)))
    assert [db.array(ref)[0] for ref in db.column("SELECT ref FROM tensors('m.tflite')")] == [0, 1, 2, 3]


def test_metadata(db):
    metadata = json.loads(db.one("SELECT metadata FROM checkpoints(?)", fixture("tflite/int8.tflite")))
    assert metadata["min_runtime_version"].encode() + b"\0" in (FIXTURES / "tflite/int8.tflite").read_bytes()
    assert (metadata["version"], metadata["subgraphs"], metadata["min_runtime_version"][1]) == (3, 1, ".")
    [output] = metadata["signatures"]["serving_default"]["outputs"].values()
    assert (output["dtype"], output["shape"]) == ("float32", [-1, 3])


@pytest.mark.parametrize("kind, dtype, bits, lowest", [
    (INT4, "int4", 4, -8), (UINT4, "uint4", 4, 0), (INT2, "int2", 2, -2)])
def test_narrow_integers_have_no_padding_between_rows(db, kind, dtype, bits, lowest):
    integers = (np.arange(15) % 2**bits + lowest).reshape(3, 5)
    scales, zero_points = np.arange(1, 6) / 4, np.arange(5)
    write([tensor(kind, [3, 5]), tensor(kind, [3, 5], name=b"q", fields=scaled(scales, zero_points, 1))],
          packed(integers, bits))
    assert db.column("SELECT dtype FROM tensors('m.tflite')") == [dtype, f"q{dtype}"]
    assert np.array_equal(db.array(db.ref("m.tflite", "w")), integers)
    assert np.array_equal(db.array(db.ref("m.tflite", "q")), (integers - zero_points) * scales)


def test_a_bias_with_the_axis_of_its_kernel(db):
    write([tensor(INT32, [2], fields=scaled([0.5, 2], [1], axis=3))], np.array([3, 4], "i4"))
    assert db.array(db.ref("m.tflite", "w")).tolist() == [1, 6]


def test_the_newest_types(db):
    write([tensor(FLOAT8_E5M2, [2]), tensor(99, [2], name=b"new")], b"\x3c\xc0")
    assert db.rows("SELECT dtype, min, max FROM tensor_stats('m.tflite')") == [
        ("float8_e5m2", -2, 1), ("unknown(99)", None, None)]


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_a_scale_for_each_block(db, has_zero_points):
    integers = (np.arange(24) % 16 - 8).reshape(3, 8)
    scales, zero_points = np.arange(1, 7, dtype="f2").reshape(3, 2), np.arange(6, dtype="i4").reshape(3, 2)
    tensors = [tensor(FLOAT16, [3, 2], 2, b"scales"), tensor(INT32, [3, 2], 3, b"zeros"),
               tensor(INT4, [3, 8], fields=blockwise(0, 1 if has_zero_points else -1, 4))]
    write(tensors, packed(integers, 4), scales, zero_points)
    real = (integers - has_zero_points * zero_points.repeat(4, 1)) * scales.repeat(4, 1)
    ref = db.ref("m.tflite", "w")
    assert np.array_equal(db.array(ref), real)
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(tensor_slice(?, '1:, 3:'))", ref)),
                          real[1:, 3:].T)
    assert db.column("SELECT role FROM tensors('m.tflite')") == ["other", "other", "model"]
    write(tensors, packed(integers, 4), scales * 2, zero_points, path="other.tflite")
    assert db.one("SELECT status FROM tensor_diff('m.tflite', 'other.tflite') WHERE name = 'w'") == "changed"


@pytest.mark.parametrize("size", [32, 48])
def test_blocks_across_many_reads(db, size):
    random = np.random.default_rng(0)
    integers, scales = random.integers(-8, 8, (300, 960)), random.random((300, 960 // size), "f4")
    write([tensor(FLOAT32, scales.shape, 2, b"scales"),
           tensor(INT4, integers.shape, fields=blockwise(0, -1, size))], packed(integers, 4), scales)
    assert np.array_equal(db.array(db.ref("m.tflite", "w")), integers.astype("f4") * scales.repeat(size, 1))


def test_many_strings(db):
    words = [b"%d" % number for number in range(9000)]
    offsets = 4 * (len(words) + 2) + np.cumsum([0, *map(len, words)])
    write([tensor(STRING, [90, 100])], strings(len(words), offsets, b"".join(words)))
    assert db.array(db.ref("m.tflite", "w")).ravel().tolist() == words


@pytest.mark.parametrize("item, buffer, code, words", [
    (tensor(FLOAT32, [5]), ONES, "malformed", "needs 20"),
    (tensor(FLOAT32, [-4]), ONES, "malformed", "negative"),
    (tensor(FLOAT32, [2**31 - 1] * 3), ONES, "limit", "elements"),
    (tensor(FLOAT32, [1] * 65), ONES, "limit", "64"),
    (tensor(FLOAT32, [4], name=b"x" * 70000), ONES, "limit", "64 KiB"),
    (tensor(FLOAT32, [4], buffer=2), ONES, "malformed", "item 2 of a list of 2"),
    (tensor(FLOAT32, [4]), {1: 2**40, 2: 16}, "truncated", "needed"),
    (tensor(FLOAT32, [4]), {1: -8, 2: 16}, "truncated", "needed"),
    (tensor(FLOAT32, [4], 0, fields={EXTERNAL: 1}), ONES, "unsupported", "another file"),
    (tensor(INT8, [4, 4], fields=scaled([1, 2])), ONES, "malformed", "4 channels"),
    (tensor(INT8, [4, 4], fields=scaled([1], [1, 2])), ONES, "malformed", "zero points"),
    (tensor(INT8, [4, 4], fields=scaled(ONES, axis=2)), ONES, "malformed", "none of its axes"),
    (tensor(INT8, [4, 4], fields=blockwise(5, -1, 2)), ONES, "malformed", "item 5"),
    (tensor(INT8, [4, 4], fields=blockwise(0, -1, 0)), ONES, "unexamined", "qint8"),
    (tensor(INT8, [4, 4], fields=blockwise(0, -1, 2)), ONES, "unexamined", "qint8"),
    (tensor(INT8, [4, 4], fields={QUANTIZATION: {DETAILS_TYPE: 1}}), ONES, "unexamined", "qint8"),
    (tensor(STRING, [1]), strings(2, [16, 17, 18], b"ab"), "malformed", "2 strings"),
    (tensor(STRING, [2]), strings(2, [16, 18, 17], b"ab"), "malformed", "out of order"),
    (tensor(STRING, [2]), strings(2, [16, 17, 19], b"ab"), "malformed", "outside"),
    (tensor(STRING, [2**30]), strings(2**30, [], b""), "malformed", "too small"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_faults(db, item, buffer, code, words):
    [(found, problem)] = db.rows("SELECT code, problem FROM tensor_check(?)", write([item], buffer))
    assert found == code and words in problem


def test_shared_tables_cannot_multiply_the_work(db):
    Path("m.tflite").write_bytes(flatbuffer({2: [{0: [{}] * 100000}] * 100000, 4: [{}]}))
    db.refuses("limit of 64 times", "SELECT * FROM tensors('m.tflite')")


def test_a_listing_reads_no_weights(db):
    write([tensor(FLOAT32, [2**18], at + 1) for at in range(16)], *[bytes(2**20)] * 16)
    before = bytes_read()
    assert db.one("SELECT count(*) FROM tensors('m.tflite')") == 16
    assert bytes_read() - before < 2**17


@pytest.mark.parametrize("name", ["int8", "after"])
def test_a_file_that_is_cut_anywhere(db, name):
    data = (FIXTURES / f"tflite/{name}.tflite").read_bytes()
    for size in range(8, len(data.rstrip(b"\0")), 7):
        Path("m.tflite").write_bytes(data[:size])
        assert {code for _, code in db.codes("m.tflite")} in ({"truncated"}, {"zero_filled"}), size


@pytest.mark.parametrize("name", ["int8", "loop"])
def test_zeros_that_begin_anywhere_in_the_tables(db, name):
    data = (FIXTURES / f"tflite/{name}.tflite").read_bytes()
    sql = "SELECT name, shape, hash, quantization FROM tensors(?)"
    for size in range(8, len(data), 8):
        zeroed = data[:size].ljust(len(data), b"\0")
        assert db.codes(zeroed) or db.rows(sql, zeroed) == db.rows(sql, data), size


def test_a_tail_of_zeros(db):
    data = (FIXTURES / "tflite/float.tflite").read_bytes()
    Path("m.tflite").write_bytes(data[:3000].ljust(len(data), b"\0"))
    assert db.codes("m.tflite") == [(None, "zero_filled")]


def test_attached_files_are_verified(db):
    data = (FIXTURES / "tflite/loop.tflite").read_bytes()
    Path("model").write_bytes(data)
    flip("model", data.index(b"cat\ndog"))
    assert db.codes("model") == [(None, "checksum")]
    assert db.hashes("model") == db.hashes(fixture("tflite/loop.tflite"))


def test_scales_are_not_lost_in_writing(db):
    sql = """SELECT tensor_write('out.safetensors', json_group_object(name, {}))
             FROM tensors(?) WHERE role = 'model'"""
    source = fixture("tflite/int16.tflite")
    with pytest.raises(sqlite3.Error, match="tensor_cast"):
        db.one(sql.format("ref"), source)
    db.one(sql.format("tensor_cast(ref, 'float32')"), source)
    assert db.hashes("out.safetensors") == db.hashes(f"{source}.npz")
