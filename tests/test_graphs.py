"""What TensorFlow's and ONNX's graphs hold, and whether they fit the values saved with them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import builders
from builders import field
from support import FIXTURES, ROOT, fixture

NODE = 'name: "c" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 7 } } }'
CONTAINERS = json.loads((FIXTURES / "attributes/containers.json").read_text())
COMMENTS = "# a licence\n" * 1000


def replace_variables(model, prefix):
    for file in (FIXTURES / prefix).parent.glob(f"{Path(prefix).name}.[di]*"):
        shutil.copy(file, f"{model}/variables/variables{file.suffix}")


def restore_problems(db, a, b):
    recipe = (ROOT / "sql/shape_differences.sql").read_text()
    return [(row[6], row[3], row[5]) for row in db.execute(recipe, {"a": fixture(a), "b": fixture(b)})]


def test_constants_of_a_model_with_no_variables(db):
    a, b = fixture("graphs/constants"), fixture("graphs/other-constants")
    assert sorted(db.column("SELECT mean FROM tensor_stats(?) WHERE role = 'model'", a)) == [2, 3]
    assert db.one("SELECT sum(nans) FROM tensor_stats(?)", b) == 3
    assert db.codes(a) == []
    assert sorted(db.column("SELECT status FROM tensor_diff(?, ?) WHERE role = 'model'", a, b)) == [
        "changed", "same"]


@pytest.mark.parametrize("text", [
    f"{COMMENTS}node {{ {NODE} }}", f"version: 3\nnode {{ {NODE} }}", f"node [{{ {NODE} }}]",
    f"\ufeff{COMMENTS}version: 3, node # one\n : [ <{NODE}> ]",
    f"{COMMENTS}graph_def {{ node {{ {NODE} }} }}",
    f"{COMMENTS}meta_graphs {{ graph_def {{ node {{ {NODE} }} }} }}",
    *(f"{'#' * size}\nnode {{ {NODE} }}" for size in range(2040, 2049))], ids=len)
def test_how_a_text_graph_may_start(db, text):
    assert db.rows("SELECT name, value FROM tensors(?)", text.encode()) == [("c", 7)]


@pytest.mark.parametrize("text", ["version: 3\nservices: 1\n", "node: 14\n", COMMENTS, COMMENTS + "x = 1"],
                         ids=len)
def test_other_text_is_no_graph(db, text):
    db.refuses("not a checkpoint", "SELECT * FROM tensors(?)", text.encode())


@pytest.mark.parametrize("number, dtype, typed, values", [
    (31, "int2", field(7, builders.varint(-2) + b"\1"), [-2, 1]), (32, "uint2", field(7, b"\3\1"), [3, 1]),
    (33, "float4_e2m1fn", field(18, b"\x0f\1"), [-6, 0.5]),
    (34, "float8_e8m0fnu", field(18, b"\x7f\x81"), [1, 4])])
def test_tensorflows_newest_types(db, number, dtype, typed, values):
    proto = field(1, number) + field(2, builders.shape_message([2])) + typed
    assert db.one("SELECT dtype FROM tensors(?)", proto) == dtype
    assert db.column("SELECT value FROM tensor_values(?)", proto) == values
    assert db.one("SELECT b.dtype FROM tensors(?) a, tensors(a.proto) b", proto) != dtype


def test_onnxs_six_bit_floats_are_listed(db):
    proto = field(1, 3) + field(2, 27) + field(8, "w") + field(9, b"abc")
    assert db.rows("SELECT dtype, elements, data FROM tensors(?)", proto) == [("float6_e2m3fn", 3, None)]
    assert db.codes(proto) == [("w", "unexamined")]


def test_roles_in_an_onnx_model(db):
    roles = dict(db.rows("SELECT name, role FROM tensors(?)", fixture("attributes/model.onnx")))
    assert {name: role for name, role in roles.items() if role != "model"} == {
        "trees/nodes_featureids": "other", "trees/nodes_modes": "other",
        "training_info/0/initialization/first": "other", "training_info/0/algorithm/rate": "optimizer"}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_an_onnx_container_is_no_tensor(db, kind):
    db.refuses("ONNX sequence, map or optional", "SELECT * FROM tensors(?)", bytes.fromhex(CONTAINERS[kind]))


def test_a_nameless_onnx_tensor_is_no_container(db):
    packed_shape = field(1, b"\2")
    assert db.array(packed_shape + field(2, 3) + field(5, b"\1\2")).tolist() == [1, 2]
    assert db.array(field(2, 7) + field(7, b"\5")).tolist() == 5
    assert db.array(field(1, b"\0") + field(2, 1)).shape == (0,)


@pytest.mark.parametrize("prefix, words", [
    ("graphs/wider", r"2 of its 2 .* 'w' as float32 \[2\], but it is saved as float32 \[3\]"),
    ("graphs/double", "saved as float64"), ("graphs/renamed", "1 of its 2 .* absent"),
    ("tf1/bert", "2 of its 2 .* absent")])
def test_a_saved_model_with_the_wrong_variables(db, copy, prefix, words):
    copy("graphs/layers", "m")
    assert db.codes("m") == []
    replace_variables("m", prefix)
    assert db.codes("m") == [(None, "graph_mismatch")]
    db.refuses(words, "SELECT tensors_error(problem) FROM tensor_check('m')")


def test_variables_are_matched_to_a_graph_by_path(db, copy):
    copy("graphs/layers", "m")
    replace_variables("m", "graphs/shifted")
    assert db.codes("m") == []
    assert db.rows("SELECT path, mean FROM variables('m') v JOIN tensor_stats('m') s ON s.name = v.tensor"
                   " ORDER BY 1") == [("a/w", 1), ("b/w", 2)]


def test_a_meta_graph_of_another_checkpoint(db, copy):
    copy("tf1", "run")
    shutil.copy("run/model.ckpt-100.meta", "run/bert.meta")
    shutil.copy("run/model.ckpt-100.meta", "alone.meta")
    assert db.codes("run/bert") == [(None, "graph_mismatch")]
    assert db.codes("alone.meta") == []


def test_a_saver_may_cast_or_leave_out(db):
    assert db.rows("SELECT name, dtype FROM tensors(?)", fixture("graphs/narrowed")) == [
        ("weight", "float16")]
    assert db.codes(fixture("graphs/narrowed")) == []


@pytest.mark.parametrize("source", ["m", "m/variables", "m/variables/variables.index", "m/**"])
def test_a_saved_model_that_has_lost_its_graph(db, copy, source):
    copy("graphs/layers", "m")
    Path("m/saved_model.pb").unlink()
    assert db.rows("SELECT file, code FROM tensor_check(?)", source) == [("m", "graph_mismatch")]
    assert db.one("SELECT sum(elements) FROM variables(?)", source) == 4
    assert db.one("SELECT metadata FROM checkpoints(?)", source) == "{}"


def test_variables_may_be_written_before_their_graph(db):
    Path("m/variables").mkdir(parents=True)
    for source in "graphs/wider", "graphs/renamed":
        db.one("SELECT tensor_write('m/variables/variables', json_group_object(name, ref), ?)"
               " FROM tensors(?)", '{"overwrite": true}', fixture(source))
    assert db.rows("SELECT format, elements FROM checkpoints('m/variables/variables')") == [("tf-v2", 5)]


def test_a_chunked_saved_model(db, copy):
    copy("graphs/layers", "m")
    Path("m/saved_model.pb").rename("m/saved_model.cpb")
    for source in "m", "m/saved_model.cpb":
        db.refuses("chunked SavedModel", "SELECT * FROM tensors(?)", source)
    assert db.codes("m") == [(None, "unsupported")]
    assert db.one("SELECT sum(elements) FROM variables('m/variables/variables.index')") == 4


def test_a_tensorflow_js_model(db):
    Path("web").mkdir()
    Path("web/model.json").write_text('{"format": "graph-model", "modelTopology": {}}')
    for number in 1, 2:
        Path(f"web/group1-shard{number}of2.bin").write_bytes(np.ones(9, "f4").tobytes())
    for source in "web", "web/model.json", "web/group1-shard2of2.bin", Path("web/model.json").read_bytes():
        db.refuses("TensorFlow.js", "SELECT * FROM tensors(?)", source)
    assert db.codes("web") == [(None, "unsupported")]


def test_a_restore_goes_by_path(db):
    assert restore_problems(db, "graphs/layers", "graphs/renamed") == [
        ("b/w", "[2]", None), ("c/w", None, "[2]")]
    # The variable that has a second, shorter path is still found.
    assert restore_problems(db, "graphs/layers", "graphs/shifted") == [("_/w", None, "[2]")]
    assert restore_problems(db, "keras3/run/ckpt-5", "keras3/run/ckpt-10") == []
    db.refuses("'variable' or by 'path'", "SELECT * FROM tensor_diff('a', 'b', 'luck')")


def test_repeated_names_are_paired_by_their_checksums(db):
    def write(prefix, values):
        keys = [f"{prefix}{number}/.ATTRIBUTES/VARIABLE_VALUE" for number in range(len(values))]
        root = {f"{prefix}{number}": number + 1 for number in range(len(keys))}
        builders.write_object_graph(prefix, [(root, None), *(({}, key) for key in keys)],
                                    {key: np.float32([value]) for key, value in zip(keys, values)},
                                    dict.fromkeys(keys, "kernel"))

    write("a", [1, 0, 0, 2])
    write("b", [0, 3, 0, 1, 0])
    assert db.rows("SELECT substr(name, 1, 2), substr(name_b, 1, 2), status FROM tensor_diff('a', 'b')"
                   " WHERE role = 'model'") == [
        ("a0", "b3", "same"), ("a1", "b0", "same"), ("a2", "b2", "same"), ("a3", None, "removed"),
        ("b1", "b1", "added"), ("b4", "b4", "added")]
