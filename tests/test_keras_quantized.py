"""The parts of Keras's own quantized layers are never rounded, averaged or replaced."""

import json
import sqlite3

import pytest

from support import FIXTURES, ROOT

FOLDER = FIXTURES / "keras-quantized"
PLAIN_SHAPES = json.loads((FOLDER / "plain_shapes.json").read_text())
pytestmark = pytest.mark.parametrize("name", ["int8.h5", "int8.weights.h5", "int4.h5", "int4.weights.h5"])


def test_all_but_the_biases_and_norms_are_parts(db, name):
    shapes = db.column("SELECT shape FROM tensors(?) WHERE quantization IS NULL", FOLDER / name)
    assert sorted(map(json.loads, shapes)) == sorted(PLAIN_SHAPES[name[:4]])


def test_a_part_is_left_as_it_is(db, name):
    path = FOLDER / name
    parts = db.rows("SELECT name, dtype, ref FROM tensors(?) WHERE quantization NOT NULL", path)
    assert parts
    for key, dtype, ref in parts:
        with pytest.raises(sqlite3.Error, match="can't be averaged"):
            db.one("SELECT mean FROM tensor_stats(tensor_mean(json_array(?, ?)))", ref, ref)
        with pytest.raises(sqlite3.Error, match="can't be replaced"):
            db.one("SELECT tensor_patch(?, ?, json_object(?, ?))", name, path, key, ref)
        if dtype == "float32":
            with pytest.raises(sqlite3.Error, match="can't be rounded"):
                db.one("SELECT mean FROM tensor_stats(tensor_cast(?, 'bfloat16'))", ref)
    db.execute((ROOT / "sql/convert_to_bfloat16.sql").read_text(),
               {"source": str(path), "target": "out.safetensors"}).fetchall()
    before, after = db.hashes(path), db.hashes("out.safetensors")
    assert {key for key in before if before[key] == after[key]} == {key for key, _, _ in parts}
