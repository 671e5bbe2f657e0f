"""Whole folders and sets of shards: what goes along, and that nothing is lost or leaked."""

import itertools
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from builders import save
from support import FIXTURES, IS_SANITIZED, Database, fixture
from test_faults import inject

PATCH = "SELECT tensor_patch(?, ?, json_object('w', tensor_literal(?, 'float32')), ?)"
SHARD = "SELECT tensor_write(?, json_group_object(name, ref), ?) FROM tensors('m.safetensors')"
OVERWRITE = '{"overwrite": true}'


def tree(root="."):
    return {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
            for path in Path(root).rglob("*")}


def put(path, text="text"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def patch(db, target="out", base="base", values="[7, 8]", options="{}"):
    return db.one(PATCH, target, base, values, options)


def refuses(db, words, target="out", base="base", values="[7, 8]", options=OVERWRITE):
    before = tree()
    db.refuses(words, PATCH, target, base, values, options)
    assert tree() == before


def values_in(db, source):
    return db.array(db.ref(source, "w")).tolist()


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def base(db):
    save("base/model.safetensors", w=[1, 2], other=range(50))
    put("base/config.json", '{"size": 2, "text": {"size": 2, "eps": [1e-05, Infinity]}, "name": "\\"é\\""}')
    put("base/tokenizer/vocab.txt")


def test_all_else_goes_along_but_old_weights(db, base):
    for name in (".gitattributes", "README.md", "tokenizer.model", "onnx/config.json", "config.pbtxt",
                 "data/train-00000-of-00002.parquet", "words.index.json"):
        put(f"base/{name}")
    os.mkdir("base/empty")
    save("base/2_Dense/model.safetensors", linear=[1])
    shutil.copy(FIXTURES / "pytorch/training_args.bin", "base")
    kept = tree("base")
    for name in ("pytorch_model.bin", "tf_model.h5", "flax_model.msgpack", "rust_model.ot", "q4.gguf",
                 "pytorch_model-00001-of-00002.bin", "pytorch_model.bin.index.json", "model.fp16.safetensors",
                 "onnx/model.onnx", "onnx/model.onnx_data", ".git/lfs/objects/ab", "ov/openvino_model.bin",
                 "model.safetensors.incomplete", "weights.index", "weights.data-00000-of-00001"):
        put(f"base/{name}")
    save("base/consolidated.safetensors", renamed=range(52))
    save("base/original/wrapped.safetensors", **{"module.w": [1, 2]})
    shutil.copytree(FIXTURES / "keras3/exported", "base/saved_model/1")
    before = tree("base")
    assert patch(db) == "out" and values_in(db, "out") == [7, 8]
    assert tree("out") | {"model.safetensors": 0} == kept | {"model.safetensors": 0}
    assert tree("base") == before
    assert {path.stat().st_nlink for path in Path("out").rglob("*") if path.is_file()} == {1}


def test_a_savedmodel_keeps_all_but_its_fingerprint(db, copy):
    copy("keras3/exported", "base")
    for name in ("assets/table.npz", "assets.extra/warmup.pb", "keras_metadata.pb"):
        put(f"base/{name}")
    db.one("SELECT tensor_patch('out', 'base', json_group_object(name, ref)) FROM tensors('base')"
           " WHERE role = 'model'")
    old, new = tree("base"), tree("out")
    assert set(old) - set(new) == {"fingerprint.pb"}
    assert {name for name in new if new[name] != old[name]} <= {"variables/variables.index"}


def test_a_new_shape_needs_a_config(db, base):
    refuses(db, "Give the option `config`", values="[1, 2, 3]")
    patch(db, values="[1, 2, 3]", options='{"config": {"size": 3, "text": {"size": 3}, "new": null}}')
    assert json.loads(Path("out/config.json").read_text()) == {
        "size": 3, "text": {"size": 3, "eps": [1e-05, np.inf]}, "name": '"é"', "new": None}
    put("base/config.json", "[]")
    refuses(db, "config.json: it is not a JSON object", options='{"config": {"a": 1}}')
    os.remove("base/config.json")
    refuses(db, "has no config.json", options='{"config": {"a": 1}}')


def test_an_index_has_the_new_totals(db):
    save("base/a.safetensors", w=[1, 2])
    save("base/more/b.safetensors", x=[3])
    index = {"metadata": {"total_size": 12, "total_parameters": 3},
             "weight_map": {"w": "a.safetensors", "x": "more/b.safetensors"}}
    put("base/set.safetensors.index.json", json.dumps(index))
    put("base/unrelated.txt")
    patch(db, base="base/set.safetensors.index.json", values="[1, 2, 3, 4]")
    assert set(tree("out")) == set(tree("base")) - {"unrelated.txt"} and db.codes("out") == []
    assert json.loads(Path("out/set.safetensors.index.json").read_text()) == index | {
        "metadata": {"total_size": 20, "total_parameters": 5}}


def test_shards_in_the_current_folder_are_copied_into_a_new_one(db):
    save("m.safetensors", w=[1, 2], x=[3])
    index = db.one(SHARD, "set.safetensors", '{"max_shard_bytes": 8}')
    assert values_in(db, patch(db, base=index)) == [7, 8]
    assert set(tree("out")) == {name for name in os.listdir() if name.startswith("set")}


def test_a_hub_cache_is_copied_as_its_content(db, base):
    put("models--a--b/refs/main", "commit")
    os.makedirs("models--a--b/blobs")
    for number, file in enumerate(path for path in Path("base").rglob("*") if path.is_file()):
        link = "models--a--b/snapshots/commit" / file.relative_to("base")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(shutil.copy(file, f"models--a--b/blobs/{number}"), link.parent))
    patch(db, base="models--a--b", values="[1, 2]")
    assert tree("out") == tree("base") and not any(path.is_symlink() for path in Path("out").rglob("*"))


@pytest.mark.parametrize("target, words", [("../private/notes", "outside the model"), ("absent", "base/link"),
                                           ("../private", "outside the model"), (".", "nested deeper")])
def test_a_link_leads_to_nothing_outside(db, base, target, words):
    put("private/notes")
    os.symlink(target, "base/link")
    refuses(db, words)


@pytest.mark.parametrize("name", ["first.meta", "first.data-00000-of-00001"])
def test_nor_does_a_checkpoints_own_file(db, copy, name):
    copy("keras2", "base")
    shutil.move("base/first.data-00000-of-00001" if "data" in name else "base/checkpoint", "notes")
    os.symlink("../notes", f"base/{name}")
    db.refuses("outside the model", "SELECT tensor_patch('out', 'base/first', json_object(name, ref))"
               " FROM tensors('base/first') WHERE role = 'model' LIMIT 1")


def test_the_weights_may_lie_elsewhere(db, base):
    shutil.move("base/model.safetensors", "elsewhere")
    os.symlink("../elsewhere", "base/model.safetensors")
    assert values_in(db, patch(db)) == [7, 8]


@pytest.mark.parametrize("target, words", [
    ("base", "is the base"), ("alias", "is the base"), ("base/out", "inside the base"),
    ("alias/tokenizer/out", "inside the base"), (".", "name of its own"), ("base/..", "name of its own"),
    ("notes", "is a file"), ("texts", "no model"), ("more", "holds extra.txt"), ("linked", "is a link"),
    ("same", "one of the sources"), ("model/variables", "part of the checkpoint"),
    ("keras2/first", "prefix of a checkpoint"), ("out.safetensors", "name of a file"),
    ("absent/out", "absent")])
def test_what_a_folder_never_replaces(db, base, copy, target, words):
    os.symlink("base", "alias")
    put("notes")
    put("texts/config.json")
    put(shutil.copytree("base", "more") + "/extra.txt")
    shutil.copytree("base", "same", copy_function=os.link)
    save("linked/model.safetensors", w=[1])
    os.symlink("../more/tokenizer", "linked/tokenizer")
    copy("keras3/exported", "model")
    copy("keras2", "keras2")
    refuses(db, words, target)


def test_overwriting(db, base):
    os.mkdir("out")
    patch(db)
    refuses(db, "exists already", options="{}")
    os.remove("out/config.json")
    assert values_in(db, patch(db, values="[5, 6]", options=OVERWRITE)) == [5, 6]
    os.symlink("out", "link")
    patch(db, "link", options=OVERWRITE)
    assert values_in(db, "out") == [5, 6] and values_in(db, "link") == [7, 8]
    assert sorted(os.listdir()) == ["base", "link", "out"] and set(tree("out")) == set(tree("base"))


def test_an_open_database_is_neither_copied_nor_replaced(db, base):
    inside = Database("base/notes.db")
    inside.execute("CREATE TABLE t (x)")
    patch(inside)
    assert "notes.db" not in tree("out")
    patch(db, options=OVERWRITE)
    refuses(Database("out/notes.db"), "database that is open")


def test_what_is_private_stays_so(db, base):
    os.chmod("base", 0o750)
    os.chmod("base/model.safetensors", 0o600)
    patch(db)
    patch(db, "out.safetensors", "base/model.safetensors")
    assert (mode("out") & 0o027, mode("out/model.safetensors"), mode("out.safetensors")) == (0, 0o600, 0o600)
    modes = {"out": 0o700, "out/tokenizer": 0o710, "out/model.safetensors": 0o640, "out/config.json": 0o604}
    os.remove("out/tokenizer/vocab.txt")
    for path, wanted in modes.items():
        os.chmod(path, wanted)
    patch(db, options=OVERWRITE)
    assert {path: mode(path) for path in modes} == modes and mode("out/tokenizer/vocab.txt") == 0o600


def test_one_statement_writes_once_and_sees_it(db, base):
    for values, options in ("[7, 8]", "{}"), ("[5, 6]", OVERWRITE):
        before = "(SELECT count(*) FROM tensors('out'))" if options == OVERWRITE else "1"
        assert db.column(f"SELECT v.value FROM (SELECT {before} AS n, {PATCH[7:]} AS path),"
                         " tensor_values(path, 'w') v WHERE path IS NOT NULL AND n",
                         "out", "base", values, options) == json.loads(values)


def test_restrictions_hold(db, base):
    os.makedirs("allowed/out")
    db.one("SELECT tensors_restrict(?)", '{"folders": ["base", "allowed/out"]}')
    refuses(db, "restricted", "out")
    refuses(db, "restricted", "allowed/out")
    assert values_in(db, patch(db, "allowed/out/model")) == [7, 8]
    refuses(db, "restricted", "allowed/out/other", fixture("safetensors/sharded"))
    db.one("SELECT tensors_restrict(?)", '{"write": false}')
    refuses(db, "may not write", "allowed/out/other")


def test_a_stored_view_patches_nothing(db, base):
    stored = Database("theirs.db")
    refs = json.dumps({"w": db.ref("base", "w")})
    stored.execute(f"CREATE VIEW v AS SELECT tensor_patch('out', 'base', '{refs}')")
    stored.refuses("unsafe use", "SELECT * FROM v")
    assert not os.path.exists("out")


def test_shards_and_their_index(db):
    tensors = {"l.1": [1] * 3, "l.2": [2] * 2, "l.3": [3] * 9, "l.10": [4], 'q"': [5]}
    save("m.safetensors", **tensors)
    os.mkdir("out")
    index = db.one(SHARD, "out/model.safetensors", '{"max_shard_bytes": 20, "metadata": {"format": "pt"}}')
    assert index == "out/model.safetensors.index.json"
    assert json.loads(Path(index).read_text()) == {"metadata": {"total_size": 64}, "weight_map": {
        name: f"model-0000{number}-of-00003.safetensors" for name, number in zip(tensors, (1, 1, 2, 3, 3))}}
    assert db.hashes("out") == db.hashes("m.safetensors") and db.codes("out") == []
    assert all(b'"format":"pt"' in path.read_bytes() for path in Path("out").glob("*.safetensors"))


def test_shards_replace_the_old_set_and_nothing_else(db):
    path = "best-of-n/model.safetensors"
    save("m.safetensors", **{f"w{i}": [i] for i in range(60)})
    save(path, w=[1])
    os.chmod(path, 0o600)
    db.refuses("exists already", SHARD, path, '{"max_shard_bytes": 4}')
    for size, count in (4, 60), (160, 2), (5e9, 1):
        db.one(SHARD, path, json.dumps({"max_shard_bytes": size, "overwrite": True}))
        assert [mode(file) for file in Path("best-of-n").iterdir()] == [0o600] * (count + 1)
    put("best-of-n/model-00001-of-00002.safetensors")
    db.refuses("in the way", SHARD, path, '{"max_shard_bytes": 160, "overwrite": true}')
    db.refuses("one of the sources", SHARD.replace("m.safetensors", f"{path}.index.json"),
               path, '{"max_shard_bytes": 5e9, "overwrite": true}')


@pytest.mark.parametrize("path, size, words", [
    ("o.npz", 9, "is for safetensors"), ("o.safetensors", 0, "above 0"), ("o.safetensors", "5GB", "above 0")])
def test_mistaken_shards(db, path, size, words):
    save("m.safetensors", w=[1])
    db.refuses(words, SHARD, path, json.dumps({"max_shard_bytes": size}))


ALL_FLOATS = ("SELECT tensor_patch('out', '{0}', json_group_object(name, {1}), '{2}') FROM tensors('{0}')"
              " WHERE dtype = 'float32' AND role != 'optimizer'")
GROWN = "tensor_concat(json_array(ref, ref), 0)"
WRITES = [
    ALL_FLOATS.format("base", GROWN, '{"overwrite": true, "config": {"size": 4}}'),
    *(ALL_FLOATS.format(source, "ref", OVERWRITE) for source in (
        "f/keras3/exported", "f/v2/partitioned", "f/v1/partitioned.ckpt", "f/tf1", "f/pytorch/lightning.ckpt",
        "f/hdf5/run/m.01-1.14.keras")),
    *(ALL_FLOATS.format(source, GROWN, OVERWRITE) + " AND rank" for source in (
        "f/safetensors/sharded", "f/v1/dtypes.ckpt", "base/small.npz")),
    "SELECT tensor_write('out.safetensors', json_group_object(name, ref),"
    " '{\"max_shard_bytes\": 8, \"overwrite\": true}') FROM tensors('base')"]
injected = pytest.mark.skipif(IS_SANITIZED, reason="the injector replaces malloc, as they do")


@injected
@pytest.mark.parametrize("kind", ["memory", "read"])
@pytest.mark.parametrize("sql", WRITES)
def test_each_call_fails_in_turn(db, base, sql, kind):
    os.symlink(FIXTURES, "f")
    np.savez("base/small", x=np.ones(1, "f4"), y=np.ones(1))
    done = inject(sql, kind)
    assert done.returncode == 0 and int(done.stdout) > 0, done
    assert [name for name in os.listdir() if name.startswith(".")] == []


@injected
@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_leaves_everything_as_it_was(db, base, exists):
    if exists:
        patch(db)
    before = tree()
    for nth in itertools.count(1):
        answer = inject(WRITES[0], "write", nth).stdout
        if answer == "unreached\n":
            break
        assert "No space left" in answer and tree() == before
    assert nth > 8


@injected
def test_a_kill_leaves_the_old_or_the_new_and_never_a_mixture(db, base):
    db.one(WRITES[0])
    new = tree("out")
    for nth in itertools.count(1):
        patch(db, options=OVERWRITE)
        old = tree("out")
        if inject(WRITES[0], "kill", nth).returncode == 0:
            break
        found = [tree(path) for path in Path().glob("out" if os.path.exists("out") else ".out.*.old")]
        assert old in found or found == [new]
    assert nth > 8
