"""No rows from tensor_check, and `same` from tensor_diff, are given only for what was read."""

import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

from builders import gguf_bytes, save, write_torch
from support import fixture, patch

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((20, 30))
ZEROS = np.zeros((10, 30))


def statuses(db, a, b):
    return dict(db.rows("SELECT name, status FROM tensor_diff(?, ?)", a, b))


def test_what_is_not_decoded_is_unexamined(db):
    Path("m.gguf").write_bytes(gguf_bytes(
        [("iq", [32], 20, 0), ("q1", [128], 41, 32), ("q2", [64], 42, 64), ("new", [4], 99, 96)],
        data=bytes(range(128))))
    assert db.rows("SELECT dtype, bytes FROM tensors('m.gguf') LIMIT 3") \
        == [("iq4_nl", 18), ("q1_0", 18), ("q2_0", 18)]
    assert db.codes("m.gguf") == [("new", "unexamined")]
    assert db.codes(db.ref("m.gguf", "new")) == [("new", "unexamined")]
    # The size of an unknown type is not known, so its padding would be compared too.
    assert statuses(db, "m.gguf", "m.gguf") == {"iq": "same", "q1": "same", "q2": "same", "new": "unknown"}
    np.savez("m", text=np.array(["a"]), day=np.array([1], "M8[D]"), raw=np.zeros(2, "V2"),
             none=np.zeros(0, "V2"))
    assert db.codes("m.npz") == [("raw", "unexamined")]


def test_undecoded_tensors_are_compared_only_by_their_own_bytes(db):
    first, second = (fixture(f"quantized/undecoded-{name}.pt") for name in ("first", "second"))
    assert statuses(db, first, second) == {"coo": "same", "scaled": "changed", "layout": "unknown",
                                           "meta": "unknown", "half": "changed", "strided": "unknown"}
    raw = np.arange(6, dtype="u2").view("V2").reshape(2, 3)
    np.savez("a", same=raw, order=raw, fields=raw.view([("x", "f2")]))
    np.savez("b", same=raw, order=raw.reshape(3, 2).T, fields=raw.view([("x", "i2")]))
    assert statuses(db, "a.npz", "b.npz") == {"same": "same", "order": "unknown", "fields": "unknown"}


@pytest.mark.parametrize("value, is_empty", [({}, True), ({"state_dict": {}, "epoch": 3}, True),
                                             ({"model": {}}, True), ({"rate": 0.5}, False),
                                             ([1, 2], False)])
def test_a_pickle_with_no_tensors(db, value, is_empty):
    write_torch("m.pt", pickle.dumps(value, 2)[2:-1])
    assert db.codes("m.pt") == [(None, "empty")] * is_empty


def test_files_with_no_elements(db):
    save("none.safetensors")
    save("flat.safetensors", a=[], b=[[]])
    np.savez("flat", a=np.zeros(0))
    Path("none.gguf").write_bytes(gguf_bytes())
    for name in os.listdir():
        assert db.codes(name) == [(None, "empty")]
    np.save("lone", np.zeros(0))
    save("some.safetensors", a=[], b=[0])
    Path("graph.pbtxt").write_text('node { name: "x" op: "Placeholder" }')
    assert db.codes("lone.npy") == db.codes("some.safetensors") == db.codes("graph.pbtxt") == []


@pytest.mark.parametrize("kept, is_found", [
    (7, True), (311, True), (596, True), (597, False), (300, False)])
@pytest.mark.parametrize("name", ["m.safetensors", "m.gguf"])
def test_a_zero_tail_with_no_checksum(db, name, kept, is_found):
    data = np.vstack([WEIGHTS, WEIGHTS[:12]]).astype("<f4").tobytes()
    save("m.safetensors", a=WEIGHTS, b=WEIGHTS[:12])
    Path("m.gguf").write_bytes(gguf_bytes([("a", [30, 20], 0, 0), ("b", [30, 12], 0, 2400)], data=data))
    assert db.codes(name) == []
    patch(name, 4 * kept - len(data), bytes(len(data) - 4 * kept))
    assert db.codes(name) == [("a", "zero_filled")] * is_found


@pytest.mark.parametrize("last", [
    WEIGHTS, np.ones(30), np.eye(20, 30), np.pad(WEIGHTS, ((0, 3), (0, 0))),
    np.pad(WEIGHTS, ((0, 0), (0, 8))), np.pad(WEIGHTS, ((0, 3), (0, 1))),
    WEIGHTS * (np.arange(600).reshape(20, 30) % 11 == 0)])
def test_fresh_padded_and_pruned_weights_are_sound(db, last):
    save("m.safetensors", a=last, b=ZEROS)
    assert db.codes("m.safetensors") == []


@pytest.mark.parametrize("tail, codes", [(0, []), (24, []), (25, ["trailing_bytes"])])
def test_bytes_after_a_gguf(db, tail, codes):
    Path("m.gguf").write_bytes(gguf_bytes([("a", [2], 0, 0)], data=np.ones(2, "<f4").tobytes() + bytes(tail)))
    assert db.column("SELECT code FROM tensor_check('m.gguf')") == codes
    assert db.one("SELECT mean FROM tensor_stats('m.gguf')") == 1


def test_a_file_of_another_kind_is_not_called_cut_off(db):
    Path("m.ggml").write_bytes(b"lmgg" + bytes(4000))
    Path("m.msgpack").write_bytes(b"\x81\xa1w\xc5\x0f\xa0" + bytes(4000))
    Path("m.weights").write_bytes(b"\xff" * 9 + bytes(4000))
    Path("zeros.h5").write_bytes(bytes(4000))
    Path("m.weights.json").write_text('{"weight_map": {"/layers/a/vars": ["m_00000.weights.h5"]}}')
    with tarfile.open("m.pt", "w") as archive:
        archive.add("m.weights")
    assert {name: db.one("SELECT code FROM tensor_check(?)", name) for name in os.listdir()} == {
        "m.ggml": "unsupported", "m.msgpack": "unsupported", "m.pt": "unsupported",
        "m.weights.json": "missing_shard", "m.weights": "not_checkpoint", "zeros.h5": "zero_filled"}


def test_a_zero_tail_in_a_legacy_torch_file(db):
    """The zeros cover the records of the later storages' sizes too."""
    data = Path(fixture("quantized/dense-legacy.pt")).read_bytes()
    kept = len(data) - 2400 - 8 - 1000
    Path("m.pt").write_bytes(data[:kept] + bytes(len(data) - kept))
    assert sorted(code for _, code in db.codes("m.pt")) == ["malformed", "zero_filled"]
