import json

import numpy as np
import pytest

import builders
from support import fixture


def columns(db, source, names, key="name"):
    return {row[0]: row[1:] if len(row) > 2 else row[1]
            for row in db.rows(f"SELECT {key}, {names} FROM variables(?)", fixture(source))}


@pytest.mark.parametrize("source", ["tf1/model.ckpt-100", "tf1/old.ckpt"])
def test_tf1_collections(db, source):
    kernel = "Adam_proj/kernel"
    assert columns(db, source, "shape, trainable, tensor, role, slot, slot_of") == {
        kernel: ("[3,2]", 1, kernel, "model", None, None),
        "table/part_0": ("[2,2]", 1, "table", "model", None, None),
        "table/part_1": ("[2,2]", 1, "table", "model", None, None),
        "frozen": ("[2]", 0, "frozen", "model", None, None),
        "global_step": ("[]", 0, "global_step", "other", None, None),
        "beta1_power": ("[]", 0, "beta1_power", "optimizer", None, None),
        "beta2_power": ("[]", 0, "beta2_power", "optimizer", None, None),
        f"{kernel}/Adam": ("[3,2]", 0, f"{kernel}/Adam", "optimizer", "Adam", kernel),
        f"{kernel}/Adam_1": ("[3,2]", 0, f"{kernel}/Adam_1", "optimizer", "Adam_1", kernel)}
    assert db.column("SELECT name FROM variables(?)", db.ref(fixture(source), "table")) == [
        "table/part_0", "table/part_1"]


def test_a_saver_that_renames(db):
    tensors = columns(db, "tf1/renamed", "tensor")
    assert {name: tensor for name, tensor in tensors.items() if tensor} == {
        "Adam_proj/kernel": "renamed", "frozen": "Adam_proj/kernel", "table/part_0": "table",
        "table/part_1": "table"}
    assert len(tensors) == 9
    assert db.codes(fixture("tf1/renamed")) == []


def test_slots_by_name_alone(db):
    assert columns(db, "tf1/bert", "role, slot_of, trainable") == {
        "bert/kernel": ("model", None, None), "Adam_proj/Adam": ("model", None, None),
        "bert/kernel/adam_m": ("optimizer", "bert/kernel", None),
        "bert/kernel/adam_v": ("optimizer", "bert/kernel", None)}


@pytest.mark.parametrize("source", ["savedmodel/tf1-binary", "savedmodel/tf1-text"])
def test_one_row_across_meta_graphs(db, source):
    assert db.rows("SELECT name, dtype, trainable, tensor FROM variables(?)", fixture(source)) == [
        ("weight", "float32", 1, "weight")]


def test_saved_variable_fields(db):
    source = "savedmodel/mirrored"
    assert columns(db, source, "shape, elements, trainable, synchronization, aggregation") == {
        "mirrored": ("[2]", 2, 1, "on_write", "none"), "total": ("[]", 1, 0, "on_read", "sum"),
        "open": ("[-1,2]", 2, 1, "auto", "none"), "unranked": (None, 1, 1, "auto", "none")}
    components = columns(db, source, "components")
    assert components["open"] is None
    assert json.loads(components["mirrored"]) == [
        {"name": name, "device": f"/job:localhost/replica:0/task:0/device:CPU:{number}"}
        for number, name in enumerate(["mirrored", "mirrored/replica_1"])]


def test_keras_2_slots(db):
    rows = columns(db, "keras2/first", "path, role, slot, slot_of, trainable")
    assert rows["hidden/kernel"] == ("layer_with_weights-0/kernel", "model", None, None, None)
    assert rows["Adam/hidden/kernel/m"] == (
        "layer_with_weights-0/kernel/.OPTIMIZER_SLOT/optimizer/m", "optimizer", "m",
        "layer_with_weights-0/kernel/.ATTRIBUTES/VARIABLE_VALUE", None)
    assert sorted(name for name in rows if rows[name][1] == "model") == [
        "hidden/bias", "hidden/kernel"]


def test_keras_3_paths_avoid_the_optimizer(db):
    rows = columns(db, "keras3/run/ckpt-5", "tensor, path, role, slot")
    tensor, path, role, _ = rows["fc1/kernel"]
    assert (tensor.split("/")[0], path, role) == ("optimizer", "model/_operations/1/_kernel", "model")
    assert rows["adam/fc1_kernel_momentum"][2:] == ("optimizer", None)
    assert rows["step"][2] == rows["save_counter"][2] == "other"


def test_pytorch_roles(db):
    roles = columns(db, "pytorch/training.pt", "role")
    assert [roles[name] for name in ("model.0.weight", "model.2.weight", "opt.state.0.exp_avg",
                                     "model.1.running_mean", "model.1.num_batches_tracked")] == [
        "model", "copy", "optimizer", "model", "other"]
    assert columns(db, "pytorch/lightning.ckpt", "role")["optimizer_states.0.state.0.step"] \
        == "optimizer"
    assert set(columns(db, "pytorch/views.pt", "role").values()) == {"model"}


def test_an_object_graph_with_a_cycle_and_odd_names(db):
    builders.write_object_graph("odd", [({"a.b/c": 1}, None), ({"up": 0, "v": 2}, None), ({}, "k")],
                                {"k": np.ones(2, "f4")})
    assert db.rows("SELECT name, path, tensor FROM variables('odd')") == [
        ("a..b.Sc/v", "a..b.Sc/v", "k")]
    builders.write_object_graph("bad", [({"a": 7}, None)], {})
    db.refuses("bad: .*node 7", "SELECT * FROM variables('bad')")
    assert db.codes("bad") == [(None, "malformed")]


def test_weights_that_share_a_name_are_told_apart_by_their_paths(db):
    keys = {name: f"{name}/.ATTRIBUTES/VARIABLE_VALUE" for name in "abcd"}
    names = {"a": "kernel", "b": "kernel", "c": "a", "d": "bias"}
    builders.write_object_graph(
        "m", [(dict(zip(keys, range(1, 5))), None), *(({}, key) for key in keys.values())],
        {key: np.ones(2, "f4") for key in keys.values()}, {keys[path]: names[path] for path in keys})
    assert db.column("SELECT variable FROM tensors('m') WHERE role = 'model'") == [
        keys["a"], "b", keys["c"], "bias"]
    assert db.column("SELECT name FROM variables('m')") == list(names.values())


def test_a_partitioned_tensor_has_the_name_of_the_whole(db):
    source = fixture("tf1/model.ckpt-100")
    [(name, variable)] = db.rows("SELECT name, variable FROM tensors(?1) WHERE role = 'model' AND name IN"
                                 " (SELECT tensor FROM variables(?1) WHERE name GLOB '*/part_1')", source)
    assert variable == name
