"""Flax's files. tests/test_formats.py compares their values with Flax's own."""

import json
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from support import FIXTURES, bytes_read, fixture, patch

PARAMETERS = json.loads((FIXTURES / "flax/parameters.json").read_text())
ONES = np.ones(4, "f4")


def pack(value):
    """MessagePack, in its widest forms. A tuple is an extension's type and bytes."""
    if isinstance(value, np.ndarray):
        return pack((1, pack([list(value.shape), value.dtype.name, value.tobytes()])))
    if isinstance(value, tuple):
        return struct.pack(">BIb", 0xc9, len(value[1]), value[0]) + value[1]
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return struct.pack(">BQ", 0xcf, value) if value >= 0 else struct.pack(">Bq", 0xd3, value)
    if isinstance(value, float):
        return struct.pack(">Bf", 0xca, value)
    if isinstance(value, str):
        return struct.pack(">BI", 0xdb, len(value.encode())) + value.encode()
    if isinstance(value, bytes):
        return struct.pack(">BI", 0xc6, len(value)) + value
    if isinstance(value, list):
        return struct.pack(">BI", 0xdd, len(value)) + b"".join(map(pack, value))
    return struct.pack(">BI", 0xdf, len(value)) + b"".join(pack(k) + pack(v) for k, v in value.items())


def numbered(items):
    return {str(index): item for index, item in enumerate(items)}


def chunked(shape, *chunks):
    return {"__msgpack_chunked_array__": True, "shape": numbered(shape), "chunks": numbered(chunks)}


def roles(db, tree):
    return dict(db.rows("SELECT name, role FROM tensors(?)", pack(tree)))


@pytest.mark.parametrize("source", PARAMETERS)
def test_parameters_are_counted_as_flax_counts_them(db, source):
    sql = "SELECT total(elements) FROM tensors(?) WHERE role = 'model'"
    assert db.one(sql, fixture(f"flax/{source}")) == PARAMETERS[source]


@pytest.mark.parametrize("source, state, model", [
    ("run", "opt_state.1.0", "params"), ("nnx.msgpack", "optimizer.opt_state.0", "model"),
    ("own-keys.msgpack", "opt.0", "net")])
def test_slots_lead_to_their_weights(db, source, state, model):
    rows = db.rows("SELECT name, slot, slot_of FROM variables(?) WHERE role = 'optimizer' AND shape != '[]'",
                   fixture(f"flax/{source}"))
    assert {slot for _, slot, _ in rows} == {"mu", "nu"}
    assert all(name == f"{state}.{slot}{weight.removeprefix(model)}" for name, slot, weight in rows)


def test_a_slot_of_two_models_that_are_alike_has_no_weight(db):
    tree = {"actor": {"w": ONES}, "critic": {"w": ONES}, "opt_state": {"mu": {"w": ONES}}}
    assert db.rows("SELECT slot, slot_of FROM variables(?) WHERE slot NOT NULL", pack(tree)) == [("mu", None)]


def test_older_optimizers_hold_the_model(db):
    optim = {"optimizer": {"target": {"w": ONES}, "state": {"param_states": {"w": {"grad_ema": ONES}}}}}
    assert list(roles(db, optim).values()) == ["model", "optimizer"]
    nnx = {"optimizer": {"model": {"w": ONES}}}
    assert list(roles(db, nnx).values()) == ["model"]
    assert list(roles(db, nnx | {"model": {"w": ONES}}).values()) == ["copy", "model"]


@pytest.mark.parametrize("state", [
    [{"trace": {"w": ONES}}], [{}, [{"sum_of_squares": {"w": ONES}}]], [{"nu": {"w": ONES}}],
    {"mini_step": np.array(0, "i4"), "acc_grads": {"w": ONES}},
    {"count": np.array(0, "i4"), "hyperparams": {"b1": np.array(0.9, "f4")}}])
def test_optax_states_under_a_short_key(db, state):
    found = roles(db, {"model": {"w": ONES}, "opt": state})
    assert [name for name, role in found.items() if role == "model"] == ["model.w"]


def test_a_decoding_cache_is_no_weight(db):
    attention = {name: {"value": ONES} for name in ("cached_key", "cached_value", "key")}
    assert list(roles(db, {"attention": attention}).values()) == ["other", "other", "model"]


def test_a_layer_may_be_named_like_a_slot(db):
    tree = {"layers": [{"mu": {"kernel": ONES}, "trace": ONES}], "attention": {"key": {"kernel": ONES}}}
    assert set(roles(db, tree).values()) == {"model"}


def test_keys_tuples_and_plain_values(db):
    data = pack({-1: ONES, 2: (4, pack([ONES, 7])), True: ONES, 0.5: {"": ONES}, "rate": 0.5})
    assert db.column("SELECT name FROM tensors(?)", data) == ["-1", "2.0", "True", "0.5."]
    assert json.loads(db.one("SELECT metadata FROM checkpoints(?)", data)) == {
        "values": {"2": [None, 7], "rate": 0.5}}


def test_long_plain_values_are_abridged(db):
    data = pack({"w": ONES, "epoch": 1, "log": "x" * 2**24, "after": 2})
    assert json.loads(db.one("SELECT metadata FROM checkpoints(?)", data)) == {
        "values": {"epoch": 1}, "abridged": True}


@pytest.mark.parametrize("step", [1, 5, 23, 64, 209])
def test_chunks_that_end_anywhere(db, step):
    array = np.arange(210, dtype="i2").reshape(2, 3, 5, 7)
    chunks = [array.ravel()[at:at + step] for at in range(0, array.size, step)]
    Path("m").write_bytes(pack({"w": chunked(array.shape, *chunks)}))
    assert np.array_equal(db.array(db.ref("m", "w")), array)
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(?)", db.ref("m", "w"))), array.T)
    assert db.codes("m") == []


def test_an_array_of_gigabytes_is_listed_without_being_read(db):
    chunk, shape = 2**28, [3, 2**28 - 1]
    with open("m.msgpack", "wb") as file:
        file.write(pack(chunked(shape))[:-4] + struct.pack(">I", 3))
        for index, count in enumerate([chunk, chunk, chunk - 3]):
            head = pack([[count], "float32", b""])[:-4] + struct.pack(">I", 4 * count)
            file.write(pack(str(index)) + struct.pack(">BIb", 0xc9, len(head) + 4 * count, 1) + head)
            file.write(np.float32(index + 1).tobytes())
            file.seek(4 * count - 4, os.SEEK_CUR)
        file.truncate()
    before = bytes_read()
    ref = db.one("SELECT tensor_slice(ref, ':, :3') FROM tensors('m.msgpack')")
    assert np.array_equal(db.array(ref), np.diag([1, 2, 3]))
    assert bytes_read() - before < 2**20


def test_a_run_means_its_last_save(db, copy):
    copy("flax/run", "run")
    Path("run/checkpoint_tmp").write_bytes(Path("run/checkpoint_9").read_bytes()[:500])
    assert db.rows("SELECT file, number FROM checkpoints('run')") == [
        ("run/checkpoint_9", 9), ("run/checkpoint_10", 10)]
    assert db.column("SELECT DISTINCT file FROM tensors('run')") == ["run/checkpoint_10"]
    assert db.codes("run") == [(None, "truncated")]


@pytest.mark.parametrize("rest", [
    b"", bytes(900), b"\x83\xa4st", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_damaged_save_with_another_prefix_is_never_passed_over(db, rest):
    os.mkdir("run")
    shutil.copy(fixture("flax/run/checkpoint_9"), "run/model_9")
    Path("run/model_10").write_bytes(rest)
    Path("run/log_10").write_bytes(rest)
    assert db.column("SELECT file FROM tensor_check('run')") == ["run/model_10"]
    assert db.column("SELECT file FROM checkpoints('run') WHERE error NOT NULL") == ["run/model_10"]
    db.refuses("model_10", "SELECT * FROM tensors('run')")


@pytest.mark.parametrize("kept, rest, code", [
    (700, b"", "truncated"), (5, b"", "truncated"), (0, b"", "truncated"),
    (700, bytes(900), "zero_filled"), (0, bytes(900), "zero_filled"),
    (0, b"version https://git-lfs.github.com/spec/v1\n", "lfs_pointer")])
def test_a_damaged_save_is_never_passed_over(db, copy, kept, rest, code):
    last = copy("flax/run", "run") / "checkpoint_10"
    last.write_bytes(last.read_bytes()[:kept] + rest)
    assert db.rows("SELECT file, code FROM tensor_check('run')") == [("run/checkpoint_10", code)]
    db.refuses("run/checkpoint_10", "SELECT * FROM tensors('run')")


def test_other_files_are_not_taken_for_flax(db, copy):
    copy("keras3/run", "run")
    before = db.rows("SELECT file FROM checkpoints('run')"), db.hashes("run")
    others = {"log": pack({"step": 1, "params": [0.5]}), "plot.png": b"\x89PNG\r\n\x1a\n" + bytes(99),
              "deep": b"\x91" * 5000, "endless": b"\xdd\xff\xff\xff\xff" + bytes(2**21),
              "checkpoint_11": b"done\n"}
    for name, content in others.items():
        Path("run", name).write_bytes(content)
        db.refuses("not a checkpoint", "SELECT * FROM tensors(?)", f"run/{name}")
    assert (db.rows("SELECT file FROM checkpoints('run')"), db.hashes("run")) == before
    assert db.codes("run") == []


def test_an_array_far_into_a_file_with_no_suffix(db):
    os.mkdir("m")
    Path("m/state").write_bytes(pack({"config": "x" * 5000, "w": ONES}))
    assert db.column("SELECT name FROM tensors('m')") == ["w"]


def test_pretrained_shards(db, copy):
    copy("flax/sharded", "m")
    whole = db.hashes("m")
    assert db.rows("SELECT format, shards FROM checkpoints('m')") == [("flax", 2)]
    os.rename("m/flax_model.msgpack.index.json", "index")
    assert db.hashes("m") == whole
    os.rename("index", "m/flax_model.msgpack.index.json")
    shutil.copy(fixture("flax/bare.msgpack"), "m/flax_model.msgpack")
    assert db.column("SELECT name FROM tensors('m')") == [""]
    assert db.codes("m") == [(None, "shadowed")]
    os.remove("m/flax_model.msgpack")
    os.remove("m/flax_model-00002-of-00002.msgpack")
    assert db.codes("m") == [(None, "missing_shard")]


def test_a_shard_is_not_written_over(db, copy):
    copy("flax/sharded", "m")
    db.refuses("one shard of several", "SELECT tensor_write(?, json_object('w', ?), ?)",
               "m/flax_model-00001-of-00002.msgpack", db.ref_of(ONES),
               '{"format": "safetensors", "overwrite": true}')


def test_a_ref_notices_a_changed_file(db):
    Path("m.msgpack").write_bytes(pack({"w": ONES}))
    ref = db.ref("m.msgpack", "w")
    patch("m.msgpack", -1, b"\x40")
    db.refuses("changed", "SELECT data FROM tensors(?)", ref)


def test_a_file_that_is_cut_anywhere(db):
    data = Path(fixture("flax/chunked.msgpack")).read_bytes()
    for size in range(1, len(data)):
        Path("m.msgpack").write_bytes(data[:size])
        assert db.codes("m.msgpack") == [(None, "truncated")], size


@pytest.mark.parametrize("tree, code, words", [
    ({"w": (1, pack([[2**40, 2**40], "float32", b""]))}, "limit", "elements"),
    ({"w": (1, pack([[1] * 65, "float32", bytes(4)]))}, "limit", "64"),
    ({"w": (1, pack([[-1], "float32", b""]))}, "malformed", "dimension"),
    ({"w": (1, pack([[3], "float32", bytes(8)]))}, "malformed", "need 12 bytes"),
    ({"w": (1, pack([[1], "float32", bytes(4)]) + b"\0")}, "malformed", "as long as"),
    ({"w": (1, pack([[1], "float32"]))}, "malformed", "a shape, a dtype"),
    ({"w": (1, pack([[1], "float8_e3m4", bytes(1)]))}, "unexamined", "float8_e3m4"),
    ({"w": chunked([9], ONES, ONES)}, "coverage", "8 of its 9"),
    ({"w": chunked([7], ONES, ONES)}, "malformed", "more than"),
    ({"w": chunked([8], ONES, ONES.astype("i4"))}, "malformed", "one dtype"),
    ({"w": chunked([8], ONES, 1)}, "malformed", "not an array"),
    ({"w": chunked([8])}, "malformed", "no chunks"),
    ({"w": chunked([10001], *[ONES[:1]] * 10001)}, "limit", "10000"),
    ({"w": "//GDAPlaceholder:w", "b": ONES}, "unsupported", "placeholder"),
    ({"x" * 40000: {"y" * 40000: ONES}}, "limit", "64 KiB"),
    ({"w": {"nd": True, "data": bytes(8)}}, "unsupported", "not Flax's arrays"),
    ({"params": {}}, "empty", "no tensors")], ids=lambda value: value if isinstance(value, str) else "")
def test_faults(db, tree, code, words):
    Path("m.msgpack").write_bytes(pack(tree))
    [(found, problem)] = db.rows("SELECT code, problem FROM tensor_check('m.msgpack')")
    assert found == code and words in problem


@pytest.mark.parametrize("data, words", [
    (b"\x91" * 100000, "limit of 100"), (b"\xdf\xff\xff\xff\xff", "truncated"),
    (b"\x81\xdb\xff\xff\xff\xff", "truncated"), (b"\x81\x90\x00", "neither text"), (b"\x91\xc1", "no value"),
    (pack({"a": ONES}) + pack("b") + pack(ONES), "follow it")], ids=range(6))
def test_hostile_files(db, data, words):
    Path("m.msgpack").write_bytes(data)
    db.refuses(f"m.msgpack: .*{words}", "SELECT * FROM tensors('m.msgpack')")
