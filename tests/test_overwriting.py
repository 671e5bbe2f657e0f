"""`overwrite` replaces one checkpoint and nothing else, and what lies beside it can't mislead."""

import json
import os
import shutil
import stat
import struct
from pathlib import Path

import numpy as np
import pytest

import builders
from support import FIXTURES, Database, fixture

WRITE = "SELECT tensor_write(?, json_group_object(name, ref), ?) FROM tensors(?)"
SOURCE = fixture("tf1/bert")


def write(db, path, source=SOURCE, **options):
    return db.one(WRITE, path, json.dumps({"overwrite": True} | options), source)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(db, path, words, source=SOURCE, **options):
    before = contents()
    for overwrite in (False, True):
        message = db.refuses(words, WRITE, path, json.dumps({"overwrite": overwrite} | options), source)
        assert "overwrite" not in message
    assert contents() == before


@pytest.mark.parametrize("kind", ["tf-v2", "tf-v1", "safetensors"])
@pytest.mark.parametrize("path", [
    "keras3/run/ckpt-1.data-00000-of-00001", "tf1/model.ckpt-100.meta", "tf1/old.ckpt.meta",
    "v1/partitioned.ckpt-00001-of-00002", "keras3/exported/variables/variables",
    "keras3/exported/saved_model.pb", "link/variables", "link/../variables/variables",
    "safetensors/sharded/model-00001-of-00002.safetensors", "gguf/split-00001-of-00003.gguf",
    "pytorch/sharded/pytorch_model-00002-of-00002.bin", "onnx/external.weights", "onnx/external.onnx",
    "keras3/run/checkpoint", "keras3/answers.json", "pytorch/training_args.bin", "others.jsonl"])
def test_parts_of_checkpoints_and_other_files_are_never_replaced(db, path, kind):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)
    os.symlink("keras3/exported/variables", "link")
    assert_refused(db, path, "a part of|one shard|in the way|its index", format=kind)


@pytest.mark.parametrize("name, target", [
    ("train.index", "train"), ("train.data-00000-of-00001", "train"), ("notes", "notes"),
    ("a.safetensors", "a.safetensors"), ("a.npz", "a.npz")])
def test_a_name_does_not_make_a_checkpoint(db, name, target):
    Path(name).write_text("records " * 20)
    assert_refused(db, target, f"{name} is in the way")


@pytest.mark.parametrize("prefix", ["train", "ckpt-data"])
def test_a_data_sets_shards_stay(db, prefix):
    for name in ("-00000-of-00002", "-00001-of-00002", ".data-00001-of-00003"):
        Path(prefix + name).write_text("records " * 20)
    before = contents()
    for kind in ("tf-v2", "tf-v1", "tf-v2"):
        write(db, prefix, format=kind)
        assert db.hashes(prefix) == db.hashes(SOURCE)
    assert before.items() <= contents().items()


def test_a_saved_model_whose_variables_are_a_link(db, copy):
    copy("keras3/exported", "m")
    os.rename("m/variables", "store")
    os.symlink("../store", "m/variables")
    assert_refused(db, "m/variables/variables", "a part of")


@pytest.mark.parametrize("name", ["m-00001-of-00002.fp16.safetensors", "m-1-of-2.safetensors"])
def test_a_shard_is_known_by_its_name_alone(db, name):
    write(db, name)
    assert_refused(db, name, "one shard")


def test_a_shard_in_a_subfolder_of_its_index(db, monkeypatch):
    for name in "ab":
        builders.save(f"m/parts/{name}.safetensors", **{name: [1]})
    Path("m/model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {name: f"parts/{name}.safetensors" for name in "ab"}}))
    monkeypatch.chdir("m/parts")
    assert_refused(db, "a.safetensors", "a part of")


def test_all_of_one_checkpoint_is_replaced(db, copy):
    copy("v1", "v1")
    write(db, "v1/partitioned.ckpt")
    assert sorted(os.listdir("v1")) == [
        "dtypes.ckpt", "partitioned.ckpt.data-00000-of-00001", "partitioned.ckpt.index"]
    Path("empty.npz").touch()
    write(db, "empty.npz")
    assert db.hashes("empty.npz") == db.hashes(SOURCE)


@pytest.mark.parametrize("path", ["open.db", "open.db-journal", "open.db-wal", "here/attached.db"])
def test_an_open_database_is_never_replaced(db, path):
    os.symlink(".", "here")
    own = Database("open.db")
    own.execute("ATTACH 'attached.db' AS other")
    own.refuses("database that is open", WRITE, path, '{"overwrite": true, "format": "npz"}', SOURCE)
    assert set(contents().values()) == {b""}


def modes(pattern):
    return {stat.S_IMODE(path.stat().st_mode) for path in Path().glob(pattern)}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
@pytest.mark.parametrize("kinds", [("tf-v1", "tf-v2"), ("tf-v2", "npz"), ("tf-v2", "tf-v2")])
def test_the_mode_and_the_group_are_kept(db, kinds, mode):
    group = 12345 if os.getuid() == 0 else max(os.getgroups())
    write(db, "m", format=kinds[0])
    for path in Path().glob("m*"):
        os.chown(path, -1, group)
        path.chmod(mode)
    write(db, "m", format=kinds[1])
    assert modes("m*") == {mode} and {path.stat().st_gid for path in Path().glob("m*")} == {group}


def test_the_most_private_file_decides(db):
    write(db, "m")
    os.chmod("m.data-00000-of-00001", 0o600)
    write(db, "m")
    assert modes("m*") == {0o600}


def test_an_access_control_list_is_kept(db):
    # The owner may write, user 12345 may read, and the group and all others may do nothing.
    acl = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 12345, 4, 0, -1, 16, 4, -1, 32, 0, -1)
    write(db, "m.npz")
    try:
        os.setxattr("m.npz", "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this file system has no access control lists")
    write(db, "m.npz")
    assert os.getxattr("m.npz", "system.posix_acl_access") == acl


@pytest.mark.parametrize("kind", ["tf-v2", "tf-v1"])
def test_a_meta_file_must_describe_the_new_checkpoint(db, kind):
    source = fixture("tf1/model.ckpt-100")
    shutil.copy(f"{source}.meta", "m.meta")
    assert_refused(db, "m", "m.meta would be taken for", format=kind)
    refs = dict(db.rows("SELECT name, ref FROM tensors(?)", source))
    name = db.one("SELECT name FROM tensors(?) WHERE rank = 2 LIMIT 1", source)
    for changes, words in (({name: db.one("SELECT tensor_cast(?, 'float64')", refs[name])}, "float64"),
                           ({name: db.one("SELECT tensor_slice(?, '1:')", refs[name])}, "declares"),
                           ({"extra": refs[name]}, "doesn't declare 'extra'")):
        db.refuses(words, "SELECT tensor_write('m', ?)", json.dumps(refs | changes))
    write(db, "m", source, format=kind)
    sql = "SELECT name, role, tensor FROM variables(?)"
    assert db.rows(sql, "m") == db.rows(sql, source)


@pytest.mark.parametrize("index, target", [
    ("model.safetensors.index.json", "model.safetensors"),
    ("model.safetensors.index.fp16.json", "model.fp16.safetensors")])
def test_an_index_that_would_hide_the_new_file(db, copy, index, target):
    copy("safetensors/sharded", "m")
    os.rename("m/model.safetensors.index.json", f"m/{index}")
    assert_refused(db, f"m/{target}", f"may take m/{index}")
    assert write(db, "m/other.safetensors")


def test_a_missing_shard_may_be_supplied_but_not_by_other_tensors(db, copy):
    copy("safetensors/sharded", "m")
    shard = "m/model-00002-of-00002.safetensors"
    os.rename(shard, "kept")
    assert_refused(db, shard, "a part of")
    write(db, shard, "kept")
    assert db.codes("m") == []


@pytest.mark.parametrize("latest, has_others", [
    ("gone-7", False), ("../original/m", False), ("{}/original/m", True), ("m-?????-of-00002", True)])
def test_a_state_file_that_would_lead_past_the_new_checkpoint(db, latest, has_others):
    for folder in ("original", "run"):
        os.mkdir(folder)
    for prefix in ("original/m", "run/other")[:1 + has_others]:
        builders.write_v2(prefix, {"w": np.ones(1, "f4")})
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{latest.format(os.getcwd())}"\n')
    assert_refused(db, "run/m", "the state file run/checkpoint")


def test_a_runs_state_file_is_left_alone(db, copy):
    copy("keras3/run", "run")
    state = Path("run/checkpoint").read_bytes()
    write(db, "run/beside")
    write(db, "run/ckpt-11")
    assert Path("run/checkpoint").read_bytes() == state and db.hashes("run") == db.hashes(SOURCE)
