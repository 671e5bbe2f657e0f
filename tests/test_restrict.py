"""tensors_restrict and TENSORS_RESTRICT confine a connection to some folders."""

import json
import os
import sqlite3
from pathlib import Path

import pytest

import builders
from builders import save
from support import EXTENSION, Database

WRITE = "SELECT tensor_write(?, json_group_object(name, ref)) FROM tensors('models/m.safetensors')"


def restrict(db, **settings):
    return json.loads(db.one("SELECT tensors_restrict(?)", json.dumps(settings)))


@pytest.fixture
def folders(db):
    save("models/m.safetensors", w=[1])
    save("models/inner/m.safetensors", w=[2])
    save("models-private/m.safetensors", w=[3])
    os.symlink("models", "shortcut")
    for name, target in (("out", ""), ("link", "m.safetensors"), ("broken", "absent")):
        os.symlink(f"../models-private/{target}", f"models/{name}")


@pytest.mark.parametrize("source", [
    "models-private", "models-private/m.safetensors", "models-private/absent", "models-private/*", "absent",
    ".", "/", "*/m.safetensors", "models/../models-private", "models-private/../models/m.safetensors",
    "models/link", "models/broken", "models/out/m.safetensors",
    "tensor:at(models-private/m.safetensors,w,float32,[1])"])
def test_nothing_outside_is_read_or_shown_to_exist(db, folders, source):
    restrict(db, folders=["shortcut"])
    db.refuses("restricted", "SELECT * FROM tensor_stats(?)", source)


def test_all_inside_is_read(db, folders, monkeypatch):
    restrict(db, folders=["shortcut"])
    for source in ("models/**", "shortcut/**", f"{os.getcwd()}/models/**", "models/inner/../**"):
        assert sorted(db.column("SELECT mean FROM tensor_stats(?)", source)) == [1, 2]
    monkeypatch.chdir("models-private")
    assert db.one("SELECT mean FROM tensor_stats('../models/inner')") == 2


def test_no_file_leads_outside(db, folders):
    Path("models/inner/checkpoint").write_text('model_checkpoint_path: "../../models-private/m.safetensors"')
    os.remove("models/inner/m.safetensors")
    Path("models/a.index.json").write_text('{"weight_map": {"w": "out/m.safetensors"}}')
    Path("models/a.onnx").write_bytes(builders.onnx_external("link"))
    restrict(db, folders=["models"])
    for source in ("models/inner", "models/a.index.json", "models/a.onnx"):
        db.refuses("restricted", "SELECT data FROM tensors(?)", source)


def test_writing(db, folders):
    restrict(db, folders=["models"])
    for target in ("a.npz", "models/out/a.npz", "models/../a.npz", "models-private/m.safetensors"):
        db.refuses("restricted", WRITE, target)
    assert db.one(WRITE, "models/a.npz") == "models/a.npz"
    restrict(db, write=False)
    db.refuses("may not write", WRITE, "models/b.npz")


def test_nothing_widens_it(db, folders):
    narrow = {"folders": [os.path.abspath("models/inner")], "write": False, "remote": False}
    assert restrict(db) == {"write": True, "remote": True}
    restrict(db, folders=["models"], write=False)
    assert restrict(db, folders=["models/inner", "models-private"], remote=False) == narrow
    db.load_extension(EXTENSION)
    assert restrict(db, folders=["/"], write=True, remote=True) == narrow
    db.refuses("restricted", "SELECT * FROM tensors('models/m.safetensors')")
    assert restrict(db, folders=[])["folders"] == []
    assert Database().one(WRITE, "a.npz")


@pytest.mark.parametrize("text, words", [
    ('{"folder": []}', "'folder' is unknown"), ('{"write": "no"}', "wrong type"), ("[]", "JSON object"),
    ('{"folders": [1]}', "list of paths"), ('{"folders": ["absent"]}', "No such file"),
    ("{", "invalid JSON")])
def test_a_mistake_is_an_error_and_never_no_restriction(db, monkeypatch, text, words):
    db.refuses(words, "SELECT tensors_restrict(?)", text)
    monkeypatch.setenv("TENSORS_RESTRICT", text)
    with pytest.raises(sqlite3.Error, match=f"TENSORS_RESTRICT: .*{words}"):
        Database()


def test_the_environment_restricts_each_new_connection(folders, monkeypatch):
    monkeypatch.setenv("TENSORS_RESTRICT", '{"folders": ["models"], "write": false}')
    Database().refuses("may not write", WRITE, "models/a.npz")
    Database().refuses("restricted", "SELECT * FROM tensors('models-private')")
