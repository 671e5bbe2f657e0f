"""One suite for every format, against what the formats' own libraries read."""

import hashlib
import io
import json
import math
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders
from support import EXPECTED, FIXTURES, bytes_read, fixture

each_fixture = pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["source"])


def digest(data):
    return data if data is None else hashlib.sha256(data).hexdigest()[:16]


def by_name(db, sql, case):
    return {row["name"]: row for row in db.dicts(sql, fixture(case["source"]))}


@each_fixture
def test_tensors_are_listed_and_read(db, case):
    source = fixture(case["source"])
    assert db.rows("SELECT file, format, tensors, error FROM checkpoints(?)", source) == [
        (source, case["format"], len(case["tensors"]), None)]
    rows = by_name(db, "SELECT *, data FROM tensors(?)", case)
    assert sorted(rows) == sorted(tensor["name"] for tensor in case["tensors"])
    for tensor in case["tensors"]:
        row, shape = rows[tensor["name"]], tensor["shape"]
        assert (row["dtype"], json.loads(row["shape"]), row["rank"], row["elements"]) == (
            tensor["dtype"], shape, len(shape), math.prod(shape))
        assert digest(row["data"]) == tensor.get("data"), tensor["name"]
        assert row["data"] is None or row["bytes"] == len(row["data"])


@each_fixture
def test_values_and_statistics(db, case):
    rows = by_name(db, "SELECT *, npy, proto, ref FROM tensor_stats(?)", case)
    for tensor in case["tensors"]:
        row = rows[tensor["name"]]
        if "values" not in tensor:
            assert (row["mean"], row["nans"]) == (None, None)
            continue
        for encoded in (row["npy"], row["proto"], row["ref"]):
            array = db.array(encoded).astype(complex)
            assert list(array.shape) == tensor["shape"]
            assert digest(np.where(np.isnan(array), 0.5, array).tobytes()) == tensor["values"]
        values = np.abs(array) if "complex" in row["dtype"] else array.real
        finite = values[np.isfinite(values)]
        assert [row["nans"], row["infs"], row["zeros"]] == [
            np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum()]
        assert [row[name] for name in ("min", "max", "std", "l2")] == pytest.approx(
            [finite.min(), finite.max(), finite.std(), np.linalg.norm(finite)]
            if finite.size else [None] * 4, rel=1e-6, abs=0)


@each_fixture
def test_a_sound_checkpoint_has_no_problems_and_equals_itself(db, case):
    source = fixture(case["source"])
    undecoded = {tensor["name"] for tensor in case["tensors"]
                 if "values" not in tensor and tensor["dtype"] not in ("string", "variant", "resource")}
    # This file holds one rank's share of the tensor.
    undecoded |= {"w"} if case["source"] == "pickles/dtensor.pt" else set()
    assert set(db.codes(source)) == {(name, "unexamined") for name in undecoded}
    assert set(db.rows("SELECT name, status FROM tensor_diff(?1, ?1) WHERE status != 'same'", source)) \
        <= {(name, "unknown") for name in undecoded}
    assert db.one("SELECT count(DISTINCT name) FROM slices(?) WHERE shard IS NOT NULL", source) \
        == len(case["tensors"])
    assert db.one("SELECT json_type(metadata) FROM checkpoints(?)", source) == "object"


@pytest.mark.parametrize("source", ["v1/dtypes.ckpt", "graphdef/graph.pb", "graphdef/graph.pbtxt",
                                    "safetensors/dtypes.safetensors", "pytorch/views.pt",
                                    "pytorch/views-legacy.pt", "gguf/little.gguf",
                                    "onnx/model.onnx", "onnx/tensor.pb"])
def test_content_decides_the_format(db, source):
    content = (FIXTURES / source).read_bytes()
    Path("misnamed.npy").write_bytes(content)
    assert db.hashes(content) == db.hashes("misnamed.npy") == db.hashes(fixture(source))
    assert db.rows("SELECT DISTINCT file, ref FROM tensors(?)", content) == [(None, None)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpy_in_either_order_and_byte_order(db, save):
    random = np.random.default_rng(0)
    arrays = {f"{order}{code}{layout}":
              np.array(random.random((5, 70, 300)) * 99, order + code, order=layout)
              for code in "b1 i1 u2 i4 u8 f2 f4 f8 c8 c16".split()
              for order in "<>" for layout in "CF"}
    save("arrays.npz", **arrays)
    assert dict(db.rows("SELECT name, data FROM tensors('arrays.npz')")) == {
        name: array.astype(array.dtype.newbyteorder("<")).tobytes()
        for name, array in arrays.items()}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(db, version):
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, np.array(2.5), version)
    assert db.rows("SELECT name, shape, value FROM tensors('a.npy')") == [("", "[]", 2.5)]


def test_npz_with_text_records_and_objects(db):
    np.savez("mixed.npz", text=["ab"], record=np.zeros(2, [("x, y", "f4"), ("z", "i2", 2)]),
             objects=np.array([{}]), numbers=[3])
    assert db.rows("SELECT name, dtype, shape, max FROM tensor_stats('mixed.npz')") == [
        ("text", "unknown(<U2)", "[1]", None), ("record", "unknown(record)", "[2]", None),
        ("objects", "unknown(|O)", "[1]", None), ("numbers", "int64", "[1]", 3)]
    db.refuses("mixed.npz: tensor 'objects'.*pickled", "SELECT data FROM tensors('mixed.npz')")
    assert db.codes("mixed.npz") == [("record", "unexamined"), ("objects", "unexamined")]


def test_big_endian_twins(db):
    assert db.hashes(fixture("gguf/big.gguf")) == db.hashes(fixture("gguf/little.gguf"))
    arrays = {name: (np.arange(6) * 1000).astype(name) for name in builders.TF_DTYPES}
    builders.write_v2("big", arrays, big_endian=True)
    np.savez("little.npz", **arrays)
    assert db.hashes("big") == db.hashes("little.npz")
    builders.write_torch("big.pt", builders.pickled_tensor([4], [1]),
                         np.arange(4, dtype=">f4").tobytes(), byteorder="big")
    assert db.array("big.pt").tolist() == [0, 1, 2, 3]


def test_hash_is_xxh3_128(db):
    assert db.hashes(db.ref_of(np.zeros(0))) == {"": "99aa06d3014798d86001c324468d497f"}


def test_strings_as_npy(db):
    assert db.array(db.ref(fixture("v2/dtypes"), "strings")).tolist() == [
        [b"a", b""], [b"\xff\x00b", b"x" * 200]]
    ends_in_nul = builders.field(1, 7) + builders.field(2, b"") + builders.field(8, b"a\0")
    assert db.rows("SELECT npy, value FROM tensors(?)", ends_in_nul) == [(None, "a\0")]


@pytest.mark.parametrize("source, path, value", [
    ("v2/dtypes", "$.versions.producer", 1),
    ("v1/dtypes.ckpt", "$.versions.producer", 1),
    ("savedmodel/tf1-text", "$.signatures.predict.inputs.x.shape", "[-1,2]"),
    ("savedmodel/tf1-binary", "$.other_meta_graphs[0].tags", '["train"]'),
    ("safetensors/dtypes.safetensors", "$.note", 'a "quote"'),
    ("safetensors/sharded", "$.format", "pt"),
    ("pytorch/training.pt", "$.values.epoch", 7),
    ("pytorch/training.pt", "$.values.best", 0.25),
    ("pytorch/training.pt", "$.values.seen", 12),
    ("pytorch/training.pt", "$.values.config",
     '{"__class__":"argparse.Namespace","rate":0.5,"name":"tiny"}'),
    ("pytorch/training.pt", "$.globals[0]", "collections.OrderedDict"),
    ("pytorch/protocol-1-legacy.pt", "$.values.more[1]", -1.5),
    ("gguf/big.gguf", '$."tokenizer.ggml.tokens"', '["a","é",""]'),
    ("gguf/big.gguf", "$.nested", "[[1,-2],[3]]"),
    ("gguf/little.gguf", "$.huge", "18446744073709551615"),
    ("gguf/little.gguf", "$.rate", 0.5),
    ("onnx/model.onnx", "$.properties.licence", "none")])
def test_metadata(db, source, path, value):
    assert db.one("SELECT metadata ->> ? FROM checkpoints(?)", path, fixture(source)) == value


def test_a_pickle_runs_nothing(db):
    call = b"cos\nmkdir\n(" + builders.pickled_string("ran") + b"tR"
    builders.write_torch("trap.pt", b"(" + call + builders.pickled_tensor([2], [1]) + b"l")
    assert db.rows("SELECT name, max FROM tensor_stats('trap.pt')") == [("1", 1)]
    assert db.one("SELECT metadata ->> '$.globals[0]' FROM checkpoints('trap.pt')") == "os.mkdir"
    assert not Path("ran").exists()


def test_old_and_cyclic_pickles(db):
    tensor = builders.pickled_tensor([2], [1])
    builders.write_torch("old.pt", b"ccollections\nOrderedDict\n(((U\1w" + tensor + b"lltR")
    assert db.column("SELECT name FROM tensors('old.pt')") == ["w"]
    builders.write_torch("cycle.pt", b"]q\0h\0a" + tensor + b"a")
    assert db.column("SELECT name FROM tensors('cycle.pt')") == ["1"]
    builders.write_torch("classic.pt", b"(im\nClass\n}U\1w" + tensor + b"sb")
    assert db.column("SELECT name FROM tensors('classic.pt')") == ["w"]


def test_zip64(db):
    with zipfile.ZipFile("many.npz", "w") as archive:
        data = io.BytesIO()
        np.save(data, [5])
        for number in range(66000):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                member.write(data.getvalue())
    assert db.rows("SELECT count(*), sum(value) FROM tensors('many.npz')") == [(66000, 330000)]


def test_gguf_with_a_newer_type_and_a_large_vocabulary(db):
    tokens = struct.pack("<IQ", 8, 150000) + builders.gguf_string("token") * 150000
    Path("new.gguf").write_bytes(builders.gguf_bytes(
        [("new", [32], 99, 0), ("old", [1], 0, 32)], [("tokens", 9, tokens)],
        bytes(32) + struct.pack("<f", 2), version=2))
    assert db.rows("SELECT name, dtype, max FROM tensor_stats('new.gguf')") == [
        ("new", "unknown(99)", None), ("old", "float32", 2)]


def test_safetensors_narrow_and_unknown_types(db):
    content = builders.safetensors_bytes({
        "four": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]},
        "new": {"dtype": "F3", "shape": [8], "data_offsets": [1, 4]}}, b"\xf2abc")
    assert db.rows("SELECT dtype, bytes, data FROM tensors(?)", content) == [
        ("float4_e2m1fn", 2, b"\x02\x0f"), ("unknown(F3)", 3, None)]


def test_protobuf_text_in_all_its_spellings(db):
    text = b"""\xef\xbb\xbf# a comment\r\n dtype: DT_STRING; tensor_shape: < dim [{size: 0x2}, {size: 02}] >
        unknown { a: [1, 2] b { c: "}" } } string_val: ['\\x41\\101' "\\u00e9\\n", "\\"\\t"],"""
    assert db.column("SELECT value FROM tensor_values(?)", text) == ["AAé\n", '"\t', '"\t', '"\t']
    text = b"dtype: 2 tensor_shape { dim { size: 4 } } double_val: [-1.5e2, inf, nan, 1f]"
    assert db.column("SELECT value FROM tensor_values(?)", text) == [-150, math.inf, None, 1]


def test_typed_values_packed_or_not(db):
    head = builders.field(1, 1) + builders.field(2, builders.shape_message([4]))
    values = b"\x2d" + struct.pack("<f", 1) + builders.field(5, struct.pack("<2f", 2, 3))
    assert db.array(head + values).tolist() == [1, 2, 3, 3]


def test_listing_reads_only_the_header(db):
    builders.write_sparse_safetensors("huge.safetensors", [250_000_000], 100)
    before = bytes_read()
    assert db.one("SELECT sum(bytes) FROM tensors('huge.safetensors')") == 100 * 10**9
    assert bytes_read() - before < 20000


def test_a_compressed_member_read_out_of_order(db):
    array = np.random.default_rng(0).integers(0, 9, (600, 500))
    np.savez_compressed("a", w=array)
    rows = db.rows("SELECT v.value FROM json_each(?) j CROSS JOIN tensor_values('a.npz', 'w') v"
                   " ON v.position = j.value", json.dumps(list(range(299_999, 0, -20_000))))
    assert [value for [value] in rows] == array.ravel()[::-20_000].tolist()


def test_a_large_compressed_member_read_in_several_passes(db):
    array = np.random.default_rng(0).integers(0, 9, (4096, 4096), np.uint8).astype("f4").T
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("w.npy", "w") as member:
            np.save(member, array)
    total = db.one("SELECT sum(value) FROM tensor_values('a.npz') WHERE position < 1000000")
    assert total == array.ravel()[:1000000].sum(dtype="f8")
    sql = "SELECT hash FROM tensors(?)"
    assert db.one(sql, "a.npz") == db.one(sql, db.ref_of(array.copy()))


def test_many_compressed_members_side_by_side_are_each_read_a_few_times(db):
    arrays = np.random.default_rng(0).integers(0, 9, (48, 1 << 18)).astype("f4")
    np.savez_compressed("a", *arrays)
    mean = db.one("SELECT tensor_mean(json_group_array(ref)) FROM tensors('a.npz')")
    before = bytes_read()
    assert np.allclose(db.array(mean), arrays.mean(0), rtol=1e-6)
    assert bytes_read() - before < 4 * Path("a.npz").stat().st_size


def test_a_saved_model_with_no_bundle(db, copy):
    graph = (FIXTURES / "graphdef/graph.pb").read_bytes()
    Path("saved_model.pb").write_bytes(builders.field(1, 1) + builders.field(2, builders.field(2, graph)))
    assert db.hashes(".") == db.hashes(graph)
    shutil.rmtree(copy("savedmodel/tf1-binary", "model") / "variables")
    db.refuses("model: .*variables.index.*missing", "SELECT * FROM tensors('model')")


def test_onnx_functions_and_names_that_are_not_utf_8(db):
    field = builders.field
    node = field(2, "c") + field(4, "Constant") + field(5, field(1, "value_strings") + field(9, "x") * 2)
    model = field(1, 8) + field(2, b"\xff") + field(7, b"") + field(8, b"")
    model += field(25, field(1, "f") + field(7, node))
    assert db.rows("SELECT name, shape, data FROM tensors(?)", model) == [("f/c", "[2]", b"\1\1xx")]
    assert db.one("SELECT metadata ->> 'producer_name' FROM checkpoints(?)", model) == r"\xff"


def test_onnx_in_a_cache_of_links(db):
    for folder in ("blobs", "snapshot"):
        Path(folder).mkdir()
    for number, name in enumerate(("external.onnx", "external.weights")):
        shutil.copy(fixture(f"onnx/{name}"), f"blobs/{number}")
        Path("snapshot", name).symlink_to(f"../blobs/{number}")
    assert db.hashes("snapshot") == db.hashes(fixture("onnx/external.onnx"))
