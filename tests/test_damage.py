"""Mishaps: the other tables fail with the cause, and tensor_check reports it and goes on."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import builders
from support import FIXTURES, fixture, flip, patch

SHARD = "run/ckpt-5.data-00000-of-00001"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
ARRAYS = {name: np.arange(1, 257, dtype="f4") for name in "abcd"}


@pytest.fixture
def run(db, copy):
    copy("keras3/run", "run")
    assert db.codes("run") == []


@pytest.mark.parametrize("content, code, words", [
    (LFS_POINTER, "lfs_pointer", "git lfs pull"), (None, "missing_shard", "missing")])
def test_a_shard_that_is_not_there(db, run, content, code, words):
    Path(SHARD).write_bytes(content) if content else os.remove(SHARD)
    assert db.one("SELECT count(*) FROM tensors('run/ckpt-5')") > 20
    db.refuses(f"{SHARD}.*{words}", "SELECT data FROM tensors('run/ckpt-5')")
    assert db.rows("SELECT file, name, code FROM tensor_check('run')") == [("run/ckpt-5", None, code)]


def test_an_index_that_is_not_there(db, run):
    os.remove("run/ckpt-5.index")
    assert db.rows("SELECT file, code FROM tensor_check('run')") == [("run/ckpt-5", "missing_shard")]


@pytest.mark.parametrize("folder, source, file", [
    ("v2", "dtypes", "dtypes.data-00000-of-00001"), ("safetensors", "dtypes.safetensors", ""),
    ("gguf", "quantized.gguf", ""), ("pytorch", "views-legacy.pt", "")])
def test_a_download_that_stopped(db, copy, folder, source, file):
    path = copy(folder, "cut") / (file or source)
    size = path.stat().st_size - 100
    os.truncate(path, size)
    sound = db.hashes(fixture(f"{folder}/{source}"))
    problems = db.dicts("SELECT * FROM tensor_check(?)", f"cut/{source}")
    lost = {row["name"] for row in problems}
    assert {row["code"] for row in problems} == {"truncated"}
    assert f"are needed, but it has {size}" in problems[0]["problem"] and lost < set(sound)
    for name in sound:
        sql = "SELECT hash FROM tensors(?) WHERE name = ?"
        if name in lost:
            db.refuses(f"cut/{source}: tensor '{name}'.*truncated", sql, f"cut/{source}", name)
        else:
            assert db.one(sql, f"cut/{source}", name) == sound[name]


def test_a_tail_of_zeros(db):
    builders.write_v2("model", ARRAYS)
    patch("model.data-00000-of-00001", 2560, bytes(1536))
    assert db.codes("model") == [("c", "zero_filled"), ("d", "zero_filled")]
    assert "from offset 2560" in db.column("SELECT problem FROM tensor_check('model')")[0]
    patch("model.index", -60, bytes(60))
    assert db.codes("model") == [(None, "zero_filled")]
    builders.write_v2("zeros", {"w": np.zeros(99, "f4")})
    assert db.codes("zeros") == []


def test_files_from_two_saves(db, run):
    shutil.copy(SHARD.replace("-5", "-6"), SHARD)
    codes = [code for _, code in db.codes("run/ckpt-5")]
    assert codes.count("mixed_saves") == 1 and codes.count("checksum") == len(codes) - 1 > 20


@pytest.mark.parametrize("sql", [
    "SELECT data FROM tensors('model')", "SELECT hash FROM tensors('model')",
    "SELECT npy FROM tensors('model')", "SELECT data FROM slices('model')",
    "SELECT mean FROM tensor_stats('model')", "SELECT status FROM tensor_diff('model', 'model')",
    "SELECT value FROM tensor_values('model', 'c') WHERE position = 0",
    "SELECT h.* FROM tensors('model') t, tensor_histogram(t.ref) h",
    "SELECT s.max FROM tensors('model') t, tensor_stats(tensor_slice(t.ref, '0:2')) s",
    "SELECT tensor_write('out', json_group_object(name, ref)) FROM tensors('model')"])
@pytest.mark.parametrize("kind", ["v1", "snappy", "v2", "npz"])
def test_one_flipped_bit_is_never_returned(db, kind, sql):
    arrays = ARRAYS | {"c": np.arange(9000, dtype="f4") + 0.25}
    file = Path("model.data-00000-of-00001" if kind == "v2" else "model")
    if kind == "npz":
        with file.open("wb") as output:
            np.savez(output, **arrays)
    else:
        write = builders.write_v2 if kind == "v2" else builders.write_v1
        write("model", arrays, per_block=1, compress=builders.snappy_literal if kind == "snappy" else None)
    flip(file, file.read_bytes().index(np.float32(8000.25).tobytes()))
    db.refuses("model: tensor 'c': .*checksum", sql)
    assert db.codes("model") == [("c", "checksum")]
    assert db.column("SELECT max FROM tensor_stats('model') WHERE name || '' != 'c'") == [256] * 3


@pytest.mark.parametrize("folder, source, file", [
    ("v1", "dtypes.ckpt", "dtypes.ckpt"), ("v2", "dtypes", "dtypes.index"),
    ("v2", "dtypes", "dtypes.data-00000-of-00001"),
    ("v2", "iterator", "iterator.data-00000-of-00001"), ("pytorch", "alone.pt", "alone.pt")])
def test_every_flipped_bit_is_harmless_or_found(db, copy, folder, source, file):
    path = copy(folder, "flipped") / file
    sql = f"SELECT name, dtype, shape, data FROM tensors('flipped/{source}')"
    sound, found = db.rows(sql), 0
    for offset in range(path.stat().st_size):
        flip(path, offset)
        problems = db.codes(f"flipped/{source}")
        try:
            assert db.rows(sql) == sound, offset
        except sqlite3.OperationalError:
            assert problems, offset
        found += bool(problems)
        flip(path, offset)
    assert found > path.stat().st_size * (0.1 if folder == "pytorch" else 0.9)


def test_an_index_json_that_disagrees_with_its_shards(db, copy):
    index = copy("safetensors/sharded", "model") / "model.safetensors.index.json"
    content = json.loads(index.read_text())
    content["weight_map"]["ghost"] = content["weight_map"].pop("layer1.bias")
    index.write_text(json.dumps(content))
    assert db.codes("model") == [("layer1.bias", "index_mismatch"), ("ghost", "index_mismatch")]
    db.refuses("'ghost'.*lacks it", "SELECT * FROM tensors('model')")
    os.remove("model/model-00001-of-00002.safetensors")
    assert db.codes("model") == [(None, "missing_shard")]
    assert "00001-of-00002.safetensors" in db.one("SELECT error FROM checkpoints('model')")


@pytest.mark.parametrize("folder, source, lost", [
    ("gguf", "split-00001-of-00003.gguf", "split-00002-of-00003.gguf"),
    ("v1", "partitioned.ckpt", "partitioned.ckpt-00000-of-00002"),
    ("onnx", "external.onnx", "external.weights")])
def test_a_missing_part(db, copy, folder, source, lost):
    os.remove(copy(folder, "model") / lost)
    db.refuses(f"{lost}.*missing", "SELECT data FROM tensors(?)", f"model/{source}")
    assert db.codes(f"model/{source}")[0] == (None, "missing_shard")


def test_a_gguf_part_under_another_name(db):
    shutil.copy(fixture("gguf/split-00001-of-00003.gguf"), "model.gguf")
    assert db.codes("model.gguf") == [(None, "missing_shard")]


def test_bytes_after_the_last_tensor(db):
    source = FIXTURES / "safetensors/dtypes.safetensors"
    Path("long.safetensors").write_bytes(source.read_bytes() + b"extra")
    assert db.hashes("long.safetensors") == db.hashes(source)
    assert db.codes("long.safetensors") == [(None, "trailing_bytes")]
    assert "the 5 bytes" in db.one("SELECT problem FROM tensor_check('long.safetensors')")


def test_a_deflated_member_that_is_damaged(db):
    np.savez_compressed("model", w=np.random.default_rng(0).random(9000))
    flip("model.npz", 40000)
    db.refuses("model.npz: tensor 'w'", "SELECT data FROM tensors('model.npz')")
    assert [name for name, _ in db.codes("model.npz")] == ["w"]
