"""The recipes that mix, repair and inspect weights, against NumPy."""

import json
import os
import sqlite3
from collections import defaultdict

import numpy as np
import pytest

from support import ROOT, fixture


@pytest.fixture
def run(db):
    def run(recipe, **parameters):
        return db.execute((ROOT / f"sql/{recipe}.sql").read_text(),
                          defaultdict(lambda: None, parameters)).fetchall()

    return run


def save(path, seed, **changes):
    rng = np.random.default_rng(seed)
    model = {"kernel": rng.standard_normal((30, 20), "f4"), "bias": rng.standard_normal(20).astype("f2"),
             "frozen": np.linspace(0, 1, 9, dtype="f4"), "positions": np.arange(5)} | changes
    np.savez(path, **{name: array for name, array in model.items() if array is not None})
    return model


def assert_written(wanted, like):
    with np.load("out.npz") as got:
        assert {name: got[name].dtype for name in got} == {name: array.dtype for name, array in like.items()}
        for name in like:
            np.testing.assert_allclose(got[name], wanted(name), rtol=1e-3 * (name == "bias"), atol=1e-6)


def test_weighted_soup(run):
    models = [save(f"{seed}.npz", seed) for seed in range(40)]
    weights = {f"{seed}.npz": seed + 1 for seed in range(40)}
    assert run("weighted_soup", models=json.dumps(weights), target="out.npz") == [("out.npz",)]
    assert_written(lambda name: np.average([model[name] for model in models], 0, [*weights.values()]),
                   models[0])


@pytest.mark.parametrize("scales", [[0.5], [0.3, -1, 2]])
def test_task_arithmetic(run, scales):
    base, *tuned = (save(f"{seed}.npz", seed) for seed in range(len(scales) + 1))
    run("task_arithmetic", base="0.npz", target="out.npz",
        models=json.dumps({f"{i + 1}.npz": scale for i, scale in enumerate(scales)}))
    assert_written(lambda name: base[name] + sum(scale * (model[name].astype("f8") - base[name])
                                                 for scale, model in zip(scales, tuned)), base)
    assert np.load("out.npz")["frozen"].tobytes() == base["frozen"].tobytes()


@pytest.mark.parametrize("changes, words", [
    ({"bias": None}, "bias"), ({"extra": np.ones(2)}, "extra"), ({"bias": np.ones(1, "f2")}, "bias"),
    ({"positions": np.arange(5) + 1}, "positions"), ({"bias": np.ones(20, "i1")}, "bias")])
@pytest.mark.parametrize("recipe, models", [("weighted_soup", '{"a.npz": 1, "b.npz": 1}'),
                                            ("task_arithmetic", '{"b.npz": 1}')])
def test_mismatched_models_are_refused(run, recipe, models, changes, words):
    save("a.npz", 0)
    save("b.npz", 1, **changes)
    with pytest.raises(sqlite3.Error, match=words):
        run(recipe, base="a.npz", models=models, target="out.npz")
    assert not os.path.exists("out.npz")


@pytest.mark.parametrize("models", ["{}", None, '{"b.npz": "half"}', '{"b.npz": null}'])
@pytest.mark.parametrize("recipe", ["weighted_soup", "task_arithmetic"])
def test_models_need_numbers(run, recipe, models):
    save("a.npz", 0)
    save("b.npz", 1)
    with pytest.raises(sqlite3.Error, match="number|NULL|one or more"):
        run(recipe, base="a.npz", models=models, target="out.npz")


def test_quantized_models_are_not_mixed(run):
    path = fixture("quantized/layers.pt")
    for recipe in ("weighted_soup", "task_arithmetic"):
        with pytest.raises(sqlite3.Error, match="unquantized"):
            run(recipe, base=path, models=json.dumps({path: 1}), target="out.pt")


def test_mixing_and_repairing_tensorflow_checkpoints(db, run):
    first, second, spoilt = (fixture(f"keras3/{name}") for name in ("run/ckpt-5", "tuned", "run/ckpt-10"))
    run("weighted_soup", models=json.dumps({first: 3, second: 1}), target="soup")
    run("task_arithmetic", base=first, models=json.dumps({second: 0.25}), target="task")
    a, b, soup, task = (db.array(db.one("SELECT ref FROM tensors(?) WHERE variable = 'head/kernel'", path))
                        for path in (first, second, "soup", "task"))
    np.testing.assert_allclose([soup, task], [0.75 * a + 0.25 * b] * 2, atol=1e-6)
    run("replace_nans", source=spoilt, target="mended")
    query = "SELECT total(nans + infs) FROM tensor_stats(?)"
    assert db.one(query, spoilt) > 0 == db.one(query, "mended")


def test_replace_nans(run):
    model = save("a.npz", 0, bias=np.array([np.nan, 1, -np.inf], "f2"))
    run("replace_nans", source="a.npz", target="out.npz", value=0.5)
    assert_written(lambda name: np.nan_to_num(model[name], True, 0.5, 0.5, 0.5), model)
    with pytest.raises(sqlite3.Error, match="no NaN or Inf"):
        run("replace_nans", source="out.npz", target="again.npz")


def test_finding_odd_rows_and_columns(run):
    kernel = np.random.default_rng(0).standard_normal((30, 20), "f4")
    kernel[3] = 0
    kernel[8] *= 0.01
    kernel[5, 11] = -90
    save("a.npz", 0, kernel=kernel)
    norms, peaks = np.linalg.norm(kernel, axis=1), abs(kernel).max(0)
    assert run("untrained_tokens", source="a.npz", name="kernel") \
        == [pytest.approx((row, norms[row], np.sort(norms)[14])) for row in (3, 8)]
    assert run("dead_units", source="a.npz", axis=0) \
        == [("a.npz", "kernel", 3, 0, pytest.approx(norms.mean()))]
    assert run("dead_units", source="a.npz", axis=-1) == []
    assert run("outlier_channels", source="a.npz", axis=-1) \
        == [("a.npz", "kernel", 11, 90, np.sort(peaks)[9])]


@pytest.mark.parametrize("recipe", ["untrained_tokens", "dead_units", "outlier_channels"])
def test_no_rows_is_a_verdict(run, recipe):
    save("flat.npz", 0, kernel=np.ones(3))
    with pytest.raises(sqlite3.Error, match="flat.npz: it has no"):
        run(recipe, source="flat.npz", name="kernel", axis=0)
    save("nans.npz", 0, kernel=np.full((2, 2), np.nan))
    assert len(run(recipe, source="nans.npz", name="kernel", axis=0)) == 2
