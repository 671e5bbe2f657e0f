"""Weights that are stored as several tensors, against compressed-tensors and NumPy."""

import json
import os
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from scheme_builders import SCHEMES, build, save_file, save_model
from support import FIXTURES, ROOT, fixture

PACKED = sorted(path.stem for path in FIXTURES.glob("schemes/*.safetensors"))
WEIGHT = "SELECT ref FROM variables(?) WHERE quantization NOT NULL"


def model(scheme, folder="m", shape=(48, 96), shards=1, changes={}, settings={}):
    """`changes` maps a part to a function of it, and `settings` is None for no config."""
    parts, usual, real = build(scheme, *shape)
    for name, change in changes.items():
        parts[f"fc.{name}"] = change(parts[f"fc.{name}"].copy())
    parts = {name: part for name, part in parts.items() if part is not None} | {"norm": np.float32([1.001])}
    save_model(folder, parts, None if settings is None else usual | settings, shards)
    return real


def first_is(value):
    def change(part):
        part.flat[0] = value
        return part
    return change


def run(db, recipe, **parameters):
    return db.execute((ROOT / f"sql/{recipe}.sql").read_text(), parameters).fetchall()


@pytest.mark.parametrize("source", [*PACKED, "int4-zeros.pt"])
def test_values_are_those_of_compressed_tensors(db, source):
    truth, source = fixture(f"schemes/{Path(source).stem}.safetensors"), fixture(f"schemes/{source}")
    assert db.rows("SELECT name, shape, elements, role FROM variables(?)", source) == [
        ("fc.weight", "[12,64]", 768, "model")]
    assert np.array_equal(db.array(db.one(WEIGHT, source)), db.array(db.ref(truth, "fc.weight")))
    for sides in (truth, source), (source, truth), (db.ref(truth, "fc.weight"), source):
        assert db.rows("SELECT name, status, max_abs FROM tensor_diff(?, ?)", *sides) == [
            ("fc.weight", "retyped", 0)]
    assert db.codes(source) == []


@pytest.mark.parametrize("shape", [(16, 32), (48, 96), (1200, 544), (16, 40000), (20000, 32)])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_box_of_a_weight_in_shards(db, scheme, shape):
    real = model(scheme, shape=shape, shards=2)
    ref = db.one(WEIGHT, "m")
    assert np.array_equal(db.array(ref), real)
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(?)", ref)), real.T)
    [stats] = db.rows("SELECT min, max, l2 FROM tensor_stats(?)", ref)
    assert stats == pytest.approx((real.min(), real.max(), np.linalg.norm(real.astype(float).ravel())), 1e-5)
    random = np.random.default_rng(1)
    for _ in range(8):
        ends = [sorted(random.choice(size + 1, 2, replace=False)) for size in real.shape]
        part = db.one("SELECT tensor_slice(?, ?)", ref, ",".join(f"{a}:{b}" for a, b in ends))
        assert np.array_equal(db.array(part), real[tuple(slice(*pair) for pair in ends)]), ends
    assert db.codes("m") == []


@pytest.mark.parametrize("scheme", SCHEMES)
def test_parts_are_rows_of_tensors_and_one_variable(db, scheme):
    real = model(scheme)
    [(name, elements, about)] = db.rows(
        "SELECT name, elements, quantization FROM variables('m') WHERE name != 'norm'")
    assert (name, elements) == ("fc.down_proj" if scheme == "mxfp4" else "fc.weight", real.size)
    assert sorted(db.rows("SELECT name, variable, role, quantization FROM tensors('m') WHERE name != 'norm'")
                  ) == [(part, part, "model", about) for part in sorted(json.loads(about)["parts"])]
    assert db.rows("SELECT name, variable FROM tensors(?)", db.one(WEIGHT, "m")) == [(name, name)]


@pytest.mark.parametrize("scheme, wanted", [
    ("fp8", {"scheme": "fp8", "bits": 8, "block": [24, 40]}), ("nf4", {"scheme": "nf4", "group": 64}),
    ("awq", {"scheme": "awq", "bits": 4, "axis": 1, "group": 32}), ("llm-int8", {"axis": 0}),
    ("mxfp4", {"scheme": "mxfp4", "axis": 1, "group": 32})])
def test_description(db, scheme, wanted):
    model(scheme)
    about = json.loads(db.one("SELECT max(quantization) FROM variables('m')"))
    assert wanted.items() <= about.items()


@pytest.mark.parametrize("scheme, changes, settings, status, differs", [
    ("fp8", {}, {}, "same", 0), ("fp8", {"input_scale": first_is(2)}, {}, "changed", 0),
    ("fp8", {"input_scale": lambda _: None}, {}, "changed", 0),
    ("fp8", {"weight_scale_inv": first_is(2)}, {}, "changed", 1),
    ("gptq", {}, {"checkpoint_format": "gptq_v2"}, "changed", 1), ("gptq", {}, None, "unknown", None),
    ("gptq", {"scales": first_is(2)}, None, "changed", None)])
def test_a_diff_compares_the_whole(db, scheme, changes, settings, status, differs):
    model(scheme, "a")
    model(scheme, "b", shards=2, changes=changes, settings=settings)
    assert db.rows("SELECT name, status, l2 > 0 FROM tensor_diff('a', 'b') ORDER BY 1") == [
        ("fc.weight", status, differs), ("norm", "same", 0)]


def test_a_diff_of_two_schemes_and_of_a_lone_weight(db):
    a, b = model("gptq", "a"), model("llm-int8", "b")
    assert db.rows("SELECT status, max_abs FROM tensor_diff('a', 'b') WHERE name = 'fc.weight'") == [
        ("retyped", pytest.approx(abs(a - b).max()))]
    save_file("norm.safetensors", {"norm": np.float32([1.001])})
    assert db.column("SELECT status FROM tensor_diff('a', 'norm.safetensors')") == ["removed", "same"]
    assert db.column("SELECT status FROM tensor_diff('norm.safetensors', 'a')") == ["same", "added"]


@pytest.mark.parametrize("scheme, changes, settings, code, words", [
    ("gptq", {"g_idx": first_is(3)}, {}, "malformed", "g_idx has 3, which is out of range"),
    ("gptq", {"g_idx": first_is(-1)}, {}, "malformed", "out of range"),
    ("gptq", {"g_idx": lambda part: part[1:]}, {}, "malformed", "g_idx has the shape"),
    ("gptq", {"scales": lambda part: part[1:]}, {}, "malformed", r"should have \[3,48\]"),
    ("awq", {"qzeros": lambda part: part[1:]}, {}, "malformed", "qzeros has the shape"),
    ("fp8", {"weight_scale_inv": lambda part: part.T}, {}, "malformed", r"should have \[2,3\]"),
    ("int4", {"weight_shape": first_is(2**40)}, {}, "malformed", "doesn't hold"),
    ("nf4", {"weight": lambda part: part[1:]}, {}, "malformed", "wrong for the shape"),
    ("nf4", {"weight.quant_map": lambda part: part[1:]}, {}, "malformed", "quant_map has the shape"),
    ("nf4", {"weight.quant_state.bitsandbytes__nf4": first_is(0)}, {}, "malformed", "quant_state"),
    ("gptq", {}, None, "unexamined", "gptq or gptq_v2"),
    ("fp8", {}, {"quant_method": "x"}, "unexamined", "'x'"),
    ("int4", {}, None, "unexamined", "in doubt"), ("gptq", {}, {"bits": 3}, "unexamined", "3 bits"),
    ("gptq", {}, {"checkpoint_format": "marlin"}, "unexamined", "checkpoint_format"),
    ("awq", {}, {"version": "gemv"}, "unexamined", "gemm"),
    ("awq", {"qzeros": lambda _: None}, {}, "unexamined", "not decoded"),
    ("llm-int8", {"weight_format": first_is(2)}, {}, "unexamined", "weight_format")])
def test_what_cannot_be_decoded_says_why(db, scheme, changes, settings, code, words):
    model(scheme, changes=changes, settings=settings)
    assert db.codes("m") == [("fc.weight", code)]
    db.refuses(words, "SELECT mean FROM tensor_stats(?)", db.one(WEIGHT, "m"))
    with pytest.raises(sqlite3.Error):
        run(db, "dequantize", source="m", target="out")
    assert os.listdir() == ["m"]


@pytest.mark.parametrize("scheme, part, value", [
    ("fp8", "weight_scale_inv", np.nan), ("awq", "scales", np.inf), ("mxfp4", "down_proj_scales", 255),
    ("nf4-double", "weight.nested_absmax", np.nan)])
def test_a_scale_that_is_not_finite(db, scheme, part, value):
    model(scheme, changes={part: first_is(value)})
    assert db.rows("SELECT code, problem LIKE '%NaN%' FROM tensor_check('m')") == [("malformed", 1)]


@pytest.mark.parametrize("scheme", ["awq", "nf4-double", "llm-int8", "mxfp4"])
def test_some_schemes_need_no_config(db, scheme):
    real = model(scheme, settings=None)
    assert np.array_equal(db.array(db.one(WEIGHT, "m")), real)


def test_autogptq_keeps_its_settings_in_a_file_of_their_own(db):
    real = model("gptq", settings=None)
    Path("m/quantize_config.json").write_text('{"bits": 4, "group_size": 32}')
    assert np.array_equal(db.array(db.one(WEIGHT, "m")), real)


def test_a_ref_knows_when_its_settings_have_changed(db):
    model("gptq")
    ref, config = db.one(WEIGHT, "m"), Path("m/config.json")
    config.write_text(config.read_text().replace('format": "gptq', 'format": "gptq_v2'))
    db.refuses("has changed", "SELECT mean FROM tensor_stats(?)", ref)


def test_a_part_is_never_averaged_or_rounded(db):
    model("fp8")
    scale = db.ref("m", "fc.weight_scale_inv")
    for ref in ("tensor_mean(json_array(?1, ?1))", "tensor_cast(?1, 'bfloat16')",
                "tensor_cast(tensor_slice(?1, '0'), 'float16')"):
        db.refuses("variables.ref", f"SELECT hash FROM tensors({ref})", scale)
    there_and_back = db.one("SELECT tensor_cast(tensor_cast(?, 'float64'), 'float32')", scale)
    assert np.array_equal(db.array(there_and_back), db.array(scale))


def test_recipes_keep_scales_or_refuse(db):
    parts, settings, _ = build("fp8", 48, 96)
    parts |= {"attention.k_scale": np.float32([1.001]), "norm": np.float32([1.001])}
    save_model("m", parts, settings)
    run(db, "convert_to_bfloat16", source="m", target="out.safetensors")
    assert db.hashes("m").items() - db.hashes("out.safetensors").items() == {("norm", db.hashes("m")["norm"])}
    os.mkdir("run")
    for step in 1, 2:
        model("gptq", f"run/checkpoint-{step}")
    both = {"base": "run/checkpoint-1", "models": '{"run/checkpoint-2": 1}', "source": "run", "count": 2}
    for recipe in "average_checkpoints", "task_arithmetic", "weighted_soup":
        with pytest.raises(sqlite3.Error, match="quantized"):
            run(db, recipe, target="mixed", **both)


@pytest.mark.parametrize("shards", [1, 2, 3])
@pytest.mark.parametrize("scheme", ["fp8", "gptq-act-order", "nf4-double"])
def test_dequantize(db, scheme, shards):
    real = model(scheme, shards=shards)
    run(db, "dequantize", source="m", target="out")
    assert json.loads(Path("out/config.json").read_text()) == {"vocab_size": 3}
    assert db.rows("SELECT name, dtype FROM tensors('out') ORDER BY 1") == [
        ("fc.weight", "bfloat16"), ("norm", "float32")]
    assert np.allclose(db.array(db.ref("out", "fc.weight")), real, 2**-8, 0)
    assert db.codes("out") == []
    if shards > 1:
        index = json.loads(Path("out/model.safetensors.index.json").read_text())
        assert index["metadata"]["total_size"] == 2 * real.size + 4
        assert {path.name for path in Path("out").glob("*.safetensors")} == set(index["weight_map"].values())


def test_dequantize_takes_all_the_weights_or_none(db):
    model("gptq")
    patch = "SELECT tensor_patch('out', 'm', json_object(?, ?), '{\"dequantize\": true}')"
    db.refuses("'fc.weight' has none", patch, "norm", db.ref("m", "norm"))
    db.refuses("can't be replaced by", patch, "fc.weight", db.ref("m", "norm"))
    with pytest.raises(sqlite3.Error, match="no weight that is stored as several"):
        run(db, "dequantize", source=fixture("schemes/int4.safetensors"), target="out.safetensors")


@pytest.mark.parametrize("name, file", [("model", "config.json"), ("adapter_model", "adapter_config.json")])
@pytest.mark.parametrize("text, wanted", [
    ('{"a": [Infinity, "NaN \\" NaN"]}', {"a": ["Infinity", 'NaN " NaN']}), ("{oops", "{oops")])
def test_config_is_in_metadata(db, name, file, text, wanted):
    save_file(f"{name}.safetensors", {"w": np.float32([1])})
    assert db.one("SELECT metadata FROM checkpoints(?)", f"{name}.safetensors") == "{}"
    Path(file).write_text(text)
    metadata = db.one("SELECT metadata FROM checkpoints(?)", f"{name}.safetensors")
    assert json.loads(metadata) == {"config": wanted}


def test_the_ref_of_a_variable_has_its_shape(db):
    rows = db.rows("SELECT v.name, v.shape, t.shape FROM variables(?) v, tensors(v.ref) t", fixture("tf1"))
    assert any("part_" in name for name, _, _ in rows)
    assert [row for row in rows if row[1] not in (row[2], None)] == []
