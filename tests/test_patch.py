"""tensor_patch, in each format: the new values are there, and all else is as it was."""

import json
import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders
from builders import save
from support import FIXTURES, ROOT, fixture, flip

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
PATCH = "SELECT tensor_patch(?, ?, ?, ?)"


def patch(db, target, base, arrays, **options):
    refs = {name: db.ref_of(array) for name, array in arrays.items()}
    return db.one(PATCH, target, base, json.dumps(refs), json.dumps(options))


def refuses(db, words, target, base, refs, **options):
    before = sorted(os.listdir())
    db.refuses(words, PATCH, target, base, json.dumps(refs), json.dumps(options))
    assert sorted(os.listdir()) == before


def stored(db, source, name):
    return db.array(db.ref(source, name))


def changed(db, base, target):
    old, new = db.hashes(base), db.hashes(target)
    assert list(old) == list(new) and db.codes(target) == []
    return {name for name in old if old[name] != new[name]}


def counting(shape):
    return np.arange(100, 100 + np.prod(shape, dtype=int)).reshape(shape)


@pytest.mark.parametrize("base, target", [
    ("v1/dtypes.ckpt", "out.ckpt"), ("v1/partitioned.ckpt", "out"), ("tf1/old.ckpt", "out"),
    ("v2/dtypes", "out"), ("v2/partitioned", "out"), ("tf1", "out"), ("keras2/first", "out"),
    ("keras3/tuned", "out"), ("savedmodel/tf1-binary", "out"), ("savedmodel/tf1-text", "out/"),
    ("savedmodel/mirrored", "out"), ("safetensors/dtypes.safetensors", "out.safetensors"),
    ("safetensors/sharded", "out"), ("pytorch/sharded/pytorch_model.bin.index.json", "out"),
    ("pytorch/dtypes.pt", "out.pth"), ("pytorch/script.pt", "out.pt"), ("trainers/run", "out"),
    ("hdf5/legacy.h5", "out.h5"), ("hdf5/nested.keras", "out.keras"), ("hdf5/unzipped", "out"),
    ("hdf5/sharded", "out"), ("hdf5/pretrained", "out"), ("hdf5/backup/latest.weights.h5", "out.weights.h5")])
def test_every_float32_is_replaced(db, base, target):
    base = fixture(base)
    shapes = db.rows("SELECT name, shape FROM tensors(?) WHERE dtype = 'float32' AND elements", base)
    arrays = {name: counting(json.loads(shape)) for name, shape in shapes}
    assert patch(db, target, base, arrays) == target.rstrip("/")
    assert changed(db, base, target) == set(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(stored(db, target, name), array.astype("f4"), strict=True)
    described = "SELECT name, variable, role, dtype, shape FROM tensors(?)"
    assert db.rows(described, target) == db.rows(described, base)
    assert db.rows("SELECT format, shards FROM checkpoints(?)", target)[0] in db.rows(
        "SELECT format, shards FROM checkpoints(?)", base)
    if zipfile.is_zipfile(target):
        assert zipfile.ZipFile(target).testzip() is None


@pytest.mark.parametrize("base", ["pytorch/training.pt", "pytorch/lightning.ckpt", "hdf5/nested.keras",
                                  "safetensors/dtypes.safetensors", "hdf5/legacy.h5"])
def test_its_own_values_give_the_same_bytes(db, base):
    db.one("SELECT tensor_patch('out', ?1, json_group_object(name, ref)) FROM tensors(?1)"
           " WHERE dtype = 'float32'", fixture(base))
    assert Path("out").read_bytes() == (FIXTURES / base).read_bytes()


def write_three(kind, tensors):
    if kind == "safetensors":
        save("base.safetensors", **tensors)
    elif kind == "v1":
        builders.write_v1("base.v1", tensors, compress=builders.snappy_literal)
    elif kind == "v2":
        builders.write_v2("base.v2", tensors, shards=2)
    else:
        (np.savez if kind == "npz" else np.savez_compressed)("base.npz", **tensors)
    return "base.npz" if kind == "deflated" else f"base.{kind}"


@pytest.mark.parametrize("old, new", [((2, 3), (5, 3)), ((2, 3), (1,)), ((2, 3), (3, 2)), ((0, 3), (2, 3)),
                                      ((2, 3), (0, 3)), ((), (700, 500)), ((2, 3), (2, 3))])
@pytest.mark.parametrize("kind", ["safetensors", "v1", "v2", "npz", "deflated"])
def test_a_shape_changes(db, kind, old, new):
    shapes = {"a": (4,), "b": (0,), "c": old, "d": (0, 2), "e": (3, 3), "f": (2,), "g": (5,)}
    tensors = {name: np.array(-counting(shape), "f4") for name, shape in shapes.items()}
    arrays = {"c": counting(new), "g": counting((1,))}
    patch(db, "out", write_three(kind, tensors), arrays)
    assert db.codes("out") == []
    for name, array in (tensors | arrays).items():
        got = np.load("out")[name] if kind in ("npz", "deflated") else stored(db, "out", name)
        np.testing.assert_array_equal(got, array.astype("f4"), strict=True)


def test_an_array_in_fortran_order_or_big_endian(db):
    np.savez("base", f=np.zeros((2, 3), order="F"), big=np.zeros(3, ">i4"))
    for name, array in ("f", counting((2, 3))), ("big", counting((3,))):
        patch(db, f"{name}.npz", "base.npz", {name: array})
        np.testing.assert_array_equal(np.load(f"{name}.npz")[name], array)


@pytest.mark.parametrize("base", ["v1/dtypes.ckpt", "v2/dtypes"])
def test_strings_are_replaced(db, base):
    [(name, old)] = db.rows("SELECT name, ref FROM tensors(?) WHERE dtype = 'string' AND rank AND elements"
                            " LIMIT 1", fixture(base))
    db.one("SELECT tensor_patch('out', ?1, json_object(?3, tensor_concat(json_array(?2, ?2), 0)))",
           fixture(base), old, name)
    assert changed(db, fixture(base), "out") == {name}
    assert db.column("SELECT value FROM tensor_values('out', ?)", name) == 2 * db.column(
        "SELECT value FROM tensor_values(?)", old)


def test_an_alias_follows_its_original(db):
    db.one("SELECT tensor_write('slim', json_group_object(variable, ref)) FROM tensors(?)"
           " WHERE role = 'model'", fixture("keras3/tuned"))
    patch(db, "out", "slim", {"fc1/bias": counting((11,))})
    assert changed(db, "slim", "out") == {"fc1/bias"}


@pytest.mark.parametrize("base, names", [
    ("keras3/exported", ["variables/2" + VALUE, "_all_variables/5" + VALUE]),
    ("pytorch/training.pt", ["model.0.weight", "model.2.weight"]),
    ("hdf5/keras2.h5", ["model_weights/left/shared/bias:0", "model_weights/shared/shared/bias:0"])])
def test_copies_follow(db, base, names):
    base = fixture(base)
    array = counting(stored(db, base, names[0]).shape)
    for number, given in enumerate([names[:1], names[1:], names]):
        patch(db, f"out{number}", base, dict.fromkeys(given, array))
        assert changed(db, base, f"out{number}") == set(names)
        for name in names:
            np.testing.assert_array_equal(stored(db, f"out{number}", name), array)
    refuses(db, "are one weight", "out", base, {names[0]: db.ref_of(array), names[1]: db.ref_of(-array)})


def test_copies_whose_weights_share_a_name(db):
    values = {"v0": 1, "v1": 2, "v2": 2, "c0": 2, "c1": 1, "c2": 2}
    nodes = [({"variables": 1, "_all_variables": 2}, None), ({"0": 3, "1": 4, "2": 5}, None),
             ({"0": 6, "1": 7, "2": 8}, None), *(({}, key) for key in values)]
    tensors = {key: np.full(2, value, "f4") for key, value in values.items()}
    builders.write_object_graph("base", nodes, tensors, dict.fromkeys(values, "dense/bias"))
    new = counting((2,))
    for number, (given, followers) in enumerate([(["v0"], ["c1"]), (["v1", "v2"], ["c0", "c2"])]):
        patch(db, f"out{number}", "base", dict.fromkeys(given, new))
        assert changed(db, "base", f"out{number}") == {*given, *followers}
    refs = {"v1": db.ref_of(new)}
    refuses(db, "'c0' may be a copy of 'v1' or of 'v2'", "out", "base", refs)
    db.one(PATCH, "out", "base", json.dumps(refs | {"c0": refs["v1"], "c2": db.ref("base", "c2")}), "{}")
    assert changed(db, "base", "out") == {"v1", "c0"}


def test_views_of_a_storage_follow(db):
    base, array = fixture("pytorch/views.pt"), counting((6, 4, 5))
    patch(db, "out.pt", base, {"permuted": array})
    np.testing.assert_array_equal(stored(db, "out.pt", "permuted"), array)
    np.testing.assert_array_equal(stored(db, "out.pt", "base"), array.transpose(1, 2, 0))
    refuses(db, "share their bytes", "two.pt", base, {name: db.ref(base, name) for name in ("base", "row")})


@pytest.mark.parametrize("base, name, words", [
    ("pytorch/views.pt", "inner", "skips or repeats"), ("pytorch/views.pt", "expanded", "skips or repeats"),
    ("pytorch/views.pt", "conjugate", "conjugated"), ("pytorch/views-legacy.pt", "base", "not a zip"),
    ("pickles/mixed.pt", "array", "inside the pickle"), ("pytorch/unusual.pt", "quantized", "is quantized"),
    ("hdf5/chunks-latest.h5", "filtered", "in chunks"), ("hdf5/types-latest.h5", "compact", "its header"),
    ("hdf5/types-latest.h5", "filled", "no room"), ("graphs/constants", "Const", "constant of the graph"),
    ("keras2/first", "_CHECKPOINTABLE_OBJECT_GRAPH", "object graph"),
    ("gguf/quantized.gguf", "q8_0", "gguf, which can't be patched"),
    ("distributed/trainer/checkpoint-5", "model.0.weight", "distributed checkpoint")])
def test_what_cannot_be_replaced(db, base, name, words):
    refuses(db, words, "out", fixture(base), {name: db.ref(fixture(base), name)})


@pytest.mark.parametrize("base, name, words", [
    ("keras3/exported", "variables/2" + VALUE, "graph declares"), ("tf1", "frozen", ".meta declares"),
    ("tf1/old.ckpt", "frozen", ".meta declares"), ("v2/partitioned", "weights", "in slices"),
    ("v1/partitioned.ckpt", "weights", "in slices"), ("pytorch/views.pt", "base", "in this format"),
    ("hdf5/keras2.h5", "model_weights/left/shared/bias:0", "in this format"),
    ("trainers/run", "optimizer.state.0.exp_avg", "first model's safetensors")])
def test_shapes_that_must_stay(db, base, name, words):
    refuses(db, f"its replacement is \\[77\\], but .*{words}", "out", fixture(base),
            {name: db.ref_of(counting((77,)))})


@pytest.mark.parametrize("name", ["l.weight", "l.weight_scale"])
def test_no_part_of_a_quantized_weight_is_replaced(db, name):
    refs = {"l.weight": db.ref_of(np.ones((2, 2), "i1")), "l.weight_scale": db.ref_of(np.ones((2, 1), "f4"))}
    db.one("SELECT tensor_write('q.safetensors', ?)", json.dumps(refs))
    refuses(db, "is quantized", "out.safetensors", "q.safetensors", {name: refs[name]})


def test_mistakes(db):
    np.savez("m", w=np.zeros(2, "i1"))
    good, big = {"w": db.ref_of(np.ones(2))}, db.ref_of(np.full(2, 300))
    refuses(db, "has no tensor named 'x'", "out.npz", "m.npz", {"x": big})
    refuses(db, "no tensors", "out.npz", "m.npz", {})
    refuses(db, "300", "out.npz", "m.npz", {"w": big})
    refuses(db, "not a ref", "out.npz", "m.npz", {"w": "m.npz"})
    refuses(db, "not a ref", "out.npz", big, good)
    refuses(db, "no such file", "out.npz", "absent", good)
    refuses(db, "another format", "out.safetensors", "m.npz", good)
    refuses(db, "'format' is unknown", "out.npz", "m.npz", good, format="npz")
    refuses(db, "for a model's folder", "out.npz", "m.npz", good, config={"a": 1})
    refuses(db, "one of the sources", "m.npz", "m.npz", good, overwrite=True)
    refuses(db, "only an .npz", "out.npy", "array-1.npy", {"": big})
    keras = fixture("hdf5/nested.keras")
    db.refuses("must end in .keras", "SELECT tensor_patch('out.h5', ?1, json_object(name, ref))"
               " FROM tensors(?1) LIMIT 1", keras)


@pytest.mark.parametrize("kind", ["v1", "v2", "npz", "deflated"])
def test_damage_in_what_is_copied_is_never_passed_on(db, kind):
    random = np.random.default_rng(0)
    tensors = {name: random.standard_normal(5000, "f4") for name in "abcde"}
    if kind == "v1":
        builders.write_v1("base", tensors, per_block=1)
    base = "base" if kind == "v1" else write_three(kind, tensors)
    file = "base.v2.data-00000-of-00002" if kind == "v2" else base
    flip(file, os.path.getsize(file) // 2)
    refuses(db, f"{base}.*(checksum|deflate)", "out", base, {"a": db.ref_of(tensors["b"])})


def test_a_damaged_tensor_can_be_replaced(db):
    builders.write_v2("base", {name: np.ones(9, "f4") for name in "ab"})
    flip("base.data-00000-of-00001", 0)
    patch(db, "out", "base", {"a": counting((9,))})
    assert db.codes("base") and db.codes("out") == []


def test_a_truncated_base_is_refused(db):
    save("m.safetensors", a=[1], b=[2, 3])
    os.truncate("m.safetensors", os.path.getsize("m.safetensors") - 1)
    refuses(db, "truncated", "out.safetensors", "m.safetensors", {"a": db.ref_of(np.ones(1))})


def test_a_meta_goes_along_and_is_replaced_with_its_checkpoint(db):
    patch(db, "out", fixture("tf1"), {"frozen": counting((2,))})
    assert Path("out.meta").read_bytes() == (FIXTURES / "tf1/model.ckpt-100.meta").read_bytes()
    refs = {"frozen": db.ref_of(np.ones(2))}
    refuses(db, "exists already", "out", fixture("tf1"), refs)
    db.one(PATCH, "out", fixture("tf1"), json.dumps(refs), '{"overwrite": true}')
    assert stored(db, "out", "frozen").tolist() == [1, 1]
    shutil.copy("out.meta", "lone.meta")
    refuses(db, "lone.meta is in the way", "lone", fixture("tf1"), refs, overwrite=True)


def test_a_zip_with_more_members_than_its_end_record_counts(db):
    np.savez("many", **{f"t{i}": np.int32(i) for i in range(66000)})
    patch(db, "out.npz", "many.npz", {"t65999": np.int32(-1)})
    assert [np.load("out.npz")[name] for name in ("t65998", "t65999")] == [65998, -1]


def recipe(db, name, **parameters):
    return db.execute((ROOT / f"sql/{name}.sql").read_text(), parameters).fetchall()


@pytest.mark.parametrize("config", [{"vocab_size": 3, "hidden_size": 2}, {"vocab_size": 3, "hidden_size": 3},
                                    {"text_config": {"vocab_size": 3, "hidden_size": 3}}])
def test_growing_a_vocabulary(db, config):
    hidden = config.get("text_config", config)["hidden_size"]
    rows = counting((3, hidden)) ** 2
    by_token = {"model.embed_tokens.weight": rows, "lm_head.weight": -rows, "lm_head.bias": rows[:, 0]}
    save("base/model.safetensors", **by_token, mixer=counting((hidden, hidden)), position_embeddings=rows)
    Path("base/config.json").write_text(json.dumps(config))
    with pytest.raises(sqlite3.Error, match="it has 3 tokens"):
        recipe(db, "grow_vocabulary", base="base", target="out", size=3)
    recipe(db, "grow_vocabulary", base="base", target="out", size="5")
    assert changed(db, "base", "out") == set(by_token)
    for name, old in by_token.items():
        np.testing.assert_allclose(stored(db, "out", name), [*old, old.mean(0), old.mean(0)], rtol=1e-6)
    assert json.loads(Path("out/config.json").read_text()) == json.loads(
        json.dumps(config).replace('"vocab_size": 3', '"vocab_size": 5'))


def test_growing_takes_a_bias_of_one_row_and_leaves_a_heads_other_layers(db):
    others = {"lm_head.dense.weight": counting((3, 3)), "embeddings.LayerNorm.weight": counting((3,))}
    save("base/model.safetensors", **others, final_logits_bias=[[1, 2, 6]])
    Path("base/config.json").write_text(json.dumps({"vocab_size": 3, "hidden_size": 3}))
    recipe(db, "grow_vocabulary", base="base", target="out", size=4)
    assert changed(db, "base", "out") == {"final_logits_bias"}
    assert stored(db, "out", "final_logits_bias").tolist() == [[1, 2, 6, 3]]


def test_moving_tf1_weights(db):
    base = fixture("keras2/first")
    weights = {"hidden/kernel": counting((3, 2)).astype("f4"), "hidden/bias": counting((2,)).astype("f4")}
    for words, tensors in (("has no 'hidden/kernel'", {"hidden/bias": weights["hidden/bias"]}),
                           (r"is \[2,3\] in tf1", weights | {"hidden/kernel": weights["hidden/kernel"].T})):
        builders.write_v1("tf1", tensors)
        with pytest.raises(sqlite3.Error, match=words):
            recipe(db, "move_tf1_weights", source="tf1", base=base, target="out")
    builders.write_v1("tf1", weights | {"global_step": np.array(9)})
    recipe(db, "move_tf1_weights", source="tf1", base=base, target="out")
    keys = {f"layer_with_weights-0/{name.split('/')[1]}{VALUE}": array for name, array in weights.items()}
    assert changed(db, base, "out") == set(keys)
    for key, array in keys.items():
        np.testing.assert_array_equal(stored(db, "out", key), array)
