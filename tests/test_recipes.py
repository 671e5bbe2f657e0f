"""Users' jobs, done by the recipes in sql/ through the sqlite3 shell."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import EXTENSION, FIXTURES, ROOT, fixture, flip

PARAMETERS = json.loads((FIXTURES / "keras3/answers.json").read_text())["parameters"]


@pytest.fixture
def recipe(db, copy, monkeypatch):
    monkeypatch.chdir(copy("keras3", "project"))

    def run(name, **parameters):
        settings = [f".parameter set :{key} \"{value!r}\"" for key, value in parameters.items()]
        done = subprocess.run(["sqlite3", "-bail", "-json", ":memory:", f".load '{EXTENSION}'",
                               *settings, f".read '{ROOT}/sql/{name}.sql'"],
                              capture_output=True, text=True)
        if done.returncode:
            raise ValueError(done.stderr)
        return [tuple(row.values()) for row in json.loads(done.stdout or "[]")]

    return run


@pytest.mark.parametrize("source", ["run", "exported"])
def test_counting_parameters(recipe, source):
    layers = recipe("parameters_by_layer", source=source)
    assert layers == [("head", 90), ("fc2", 72), ("fc1", 56), ("norm", 32)]
    assert sum(count for _, count in layers) == PARAMETERS
    assert ("model", "float32", 10, 4 * PARAMETERS) in recipe("size_by_dtype_and_role", source=source)


def test_largest_tensors(recipe):
    assert recipe("largest_tensors", source="five-classes")[1] == ("fc2/kernel", "float32", "[8,8]", 256)


def test_finding_where_a_run_went_bad(db, recipe):
    flip("run/ckpt-10.data-00000-of-00001", 9)
    assert recipe("first_bad_checkpoint", source="run") == [
        ("run/ckpt-9", "adam/fc2_kernel_velocity", 0, 1, "[3,7]")]
    assert db.one("SELECT value FROM tensors('run/ckpt-9') WHERE variable = 'step'") == 90


def test_norms_by_step(db, recipe):
    kernel = db.array(db.one("SELECT ref FROM tensors('run/ckpt-2') WHERE variable = 'fc1/kernel'"))
    assert (2, "fc1/kernel", pytest.approx(np.linalg.norm(kernel))) in recipe("norms_by_step", source="run")


def test_what_tuning_changed(recipe):
    assert sorted(row[:2] for row in recipe("what_changed", a="run/ckpt-5", b="tuned")) == [
        (name, "changed") for name in ("fc2/bias", "fc2/kernel", "head/bias", "head/kernel")]


def test_why_a_restore_fails(recipe):
    rows = recipe("shape_differences", a="run/ckpt-5", b="five-classes")
    assert [(row[0], row[3], row[5]) for row in rows if row[1] == "model"] == [
        ("head/bias", "[10]", "[5]"), ("head/kernel", "[8,10]", "[8,5]")]


def test_checking_a_download(recipe):
    assert recipe("check_download", source="run") == []
    Path("run/ckpt-2.data-00000-of-00001").write_bytes(b"")
    assert [row[:2] for row in recipe("check_download", source="run")] == [("run/ckpt-2", "truncated")]


def test_listing_what_pickles_import(recipe):
    assert recipe("pickle_imports", source="run") == []
    Path("run/settings.pkl").write_bytes(b"cos\nsystem\n.")
    assert recipe("pickle_imports", source="run") == [("run/settings.pkl", "os.system", None)]


def test_duplicates(recipe):
    assert ("adam/learning_rate", "float32", "[]", 11, 11, 40) in recipe("duplicate_tensors", source="run/*")


def test_quantization_error(recipe):
    rows = recipe("quantization_error", a=f"{FIXTURES}/gguf/f16.gguf", b=f"{FIXTURES}/gguf/quantized.gguf")
    assert [row[:3] for row in rows[:2]] == [("q4_0", "q4_0", pytest.approx(0.09, rel=0.2)),
                                             ("q8_0", "q8_0", pytest.approx(0.0055, rel=0.2))]


def test_checking_a_conversion(recipe):
    assert recipe("compare_frameworks", a="run/ckpt-5", b="converted.safetensors") == [
        ("fc2/kernel", "fc2.kernel", "changed")]
    kernel = np.arange(36.0).reshape(3, 3, 2, 2)
    np.savez("keras", **{"conv/kernel": kernel, "embedding": kernel[0, 0], "lost": 1.0})
    np.savez("torch", **{"conv.kernel": kernel.transpose(3, 2, 0, 1), "embedding": kernel[0, 0]})
    assert recipe("compare_frameworks", a="keras.npz", b="torch.npz") == [("lost", None, "missing")]


def test_stripping_the_optimizer(db, recipe):
    assert recipe("strip_optimizer", source="run/ckpt-5", target="slim") == [("slim",)]
    assert db.rows("SELECT status, count(*) FROM tensor_diff('slim', 'run/ckpt-5')"
                   " WHERE role = 'model' GROUP BY 1") == [("same", 10)]
    assert db.one("SELECT count(*) FROM variables('slim') WHERE name = tensor AND path LIKE 'model/%'") == 10
    assert db.one("SELECT value FROM tensors('slim') WHERE variable = 'step'") == 50


def test_averaging(db, recipe):
    recipe("average_checkpoints", source="run/ckpt-[1-5]", target="mean", count=2)
    sql = "SELECT ref FROM tensors(?) WHERE variable = 'fc1/kernel'"
    fourth, fifth, mean = (db.array(db.one(sql, name)) for name in ("run/ckpt-4", "run/ckpt-5", "mean"))
    assert mean.dtype == "f4" and np.array_equal(mean, ((fourth.astype(float) + fifth) / 2).astype("f4"))
    assert db.rows("SELECT dtype, value FROM tensors('mean') WHERE variable = 'step'") == [("int32", 50)]
    np.savez("a-1", w=1.0)
    np.savez("a-2", w=1.0, extra=1.0)
    with pytest.raises(ValueError, match="not all of the checkpoints have 'extra'"):
        recipe("average_checkpoints", source="a-*", target="uneven", count=2)


@pytest.mark.parametrize("names, words", [
    (["a-1"], "1 numbered checkpoints, too few"), (["a-1", "a-2", "a-best"], "too few"),
    (["a-1", "a-2", "a-3", "a-b-1"], "the same number")])
def test_averaging_needs_enough_checkpoints_in_a_known_order(recipe, names, words):
    for name in names:
        np.savez(name, w=1.0)
    with pytest.raises(ValueError, match=words):
        recipe("average_checkpoints", source="a-*", target="mean.npz")
    assert not Path("mean.npz").exists()


def test_averaging_takes_what_is_no_weight_from_the_last(recipe):
    def state(step):
        return {"w": np.float32([step, 1]), "positions": np.arange(3), "rng.cpu": np.uint8([step, 0]),
                "t-keys": np.arange(step), "t-values": np.full((step, 2), float(step)),
                "optimizer.codes": np.uint8([0, step])}

    for step in (1, 2, 4, 10):
        np.savez(f"a-{step}", **state(step))
    recipe("average_checkpoints", source="a-*", target="mean.npz", count=2)
    assert {name: array.tolist() for name, array in np.load("mean.npz").items()} == {
        name: array.tolist() for name, array in state(10).items()} | {"w": [7, 1]}


@pytest.mark.parametrize("source, kept", [
    ("v2/iterator", "role = 'other' AND name NOT LIKE '%OBJECT_GRAPH'"),
    ("tf1/model.ckpt-100", "role != 'optimizer'"), ("tf1/renamed", "role != 'optimizer'")])
def test_stripping_keeps_all_else_under_the_keys_that_are_looked_for(db, recipe, source, kept):
    recipe("strip_optimizer", source=f"{FIXTURES}/{source}", target="slim")
    sql = f"SELECT name, hash FROM tensors(?) WHERE {kept}"
    assert db.rows(sql, "slim") == db.rows(sql, f"{FIXTURES}/{source}") != []


def test_converting(db, recipe):
    recipe("convert_to_bfloat16", source="five-classes", target="half.safetensors")
    assert db.rows("SELECT dtype_b, count(*), max(relative) < 0.004 FROM tensor_diff("
                   "'five-classes', 'half.safetensors') WHERE status = 'retyped'") == [("bfloat16", 10, 1)]


def test_the_demo(recipe):
    shown = subprocess.run(["make", "-s", "-C", ROOT, "demo", "-o", f"{EXTENSION}.so",
                            f"BUILD={Path(EXTENSION).parent}"], capture_output=True, text=True, check=True)
    assert "run/ckpt-9" in shown.stdout and "head/bias" in shown.stdout


# One model: in .keras, as its SavedModel export, and as the int8 conversion of that.

def test_the_export_has_the_weights_of_the_keras_file(db):
    sql = "SELECT variable, shape, hash FROM tensors(?) WHERE role = 'model'"
    saved, exported = (db.rows(sql, fixture(f"tflite/{name}")) for name in ("net.keras", "net"))
    assert len(saved) == 10

    def by_layer(rows):
        return sorted((variable.split("/")[-2], shape, digest) for variable, shape, digest in rows)

    assert by_layer(saved) == by_layer(exported)


@pytest.mark.parametrize("source", ["net.keras", "net"])
def test_each_weight_is_found_in_the_conversion(db, recipe, source):
    source, converted = fixture(f"tflite/{source}"), fixture("tflite/int8.tflite")
    rows = recipe("compare_tflite", a=source, b=converted)
    real = np.load(f"{converted}.npz")
    assert sorted(name for _, name, _, _ in rows) == sorted(real)
    for variable, name, _, error in rows:
        weight = db.array(db.one("SELECT ref FROM tensors(?) WHERE variable = ? AND role = 'model'",
                                 source, variable))
        moved = weight if "depthwise" in variable else np.moveaxis(weight, -1, 0)
        assert error == pytest.approx(np.linalg.norm(real[name].ravel() - moved.ravel())
                                      / np.linalg.norm(weight), rel=1e-4)
        assert error < 0.01
    assert {row[3] for row in recipe("compare_tflite", a=source, b=fixture("tflite/float.tflite"))} == {0}


def test_a_transposed_convolution_is_found_in_the_conversion(recipe):
    kernel = np.arange(120.0).reshape(2, 3, 4, 5)
    np.savez("model", up=kernel, up_1d=kernel[0])
    np.savez("converted", a=np.moveaxis(kernel, 2, 0), b=np.moveaxis(kernel[:1], 2, 0))
    assert sorted(recipe("compare_tflite", a="model.npz", b="converted.npz")) == [
        ("up", "a", "float64", 0), ("up_1d", "b", "float64", 0)]


def test_a_weight_that_the_conversion_lacks_comes_first(recipe):
    rows = recipe("compare_tflite", a="exported", b=fixture("tflite/int8.tflite"))
    assert rows[0][1:] == (None, None, None)
    assert all(error is None or error > 0.5 for *_, error in rows)


def test_every_recipe_is_tested_and_in_the_manual():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/test_*.py"))
    for path in (ROOT / "sql").glob("*.sql"):
        if path.stem != "demo":
            assert f'"{path.stem}"' in tests or path.name in tests
            assert path.name in (ROOT / "docs/recipes.md").read_text()
