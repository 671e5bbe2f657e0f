"""GGUF's block types against ggml, and the recipes that measure their error."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from builders import gguf_bytes
from support import FIXTURES, ROOT, fixture

TYPES = json.loads((FIXTURES / "blocks/types.json").read_text())
ERRORS = json.loads((FIXTURES / "blocks/errors.json").read_text())
SOURCE = fixture("blocks/source.npz")


def decoded(db, number, elements, data):
    Path("m.gguf").write_bytes(gguf_bytes([("w", [elements], number, 0)], data=data))
    return db.array(db.one("SELECT tensor_cast(ref, 'float32') FROM tensors('m.gguf')"))


def recipe(db, name, **values):
    return db.execute((ROOT / f"sql/{name}.sql").read_text(), values).fetchall()


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind["dtype"])
def test_random_blocks_give_ggmls_bits(db, kind):
    data = hashlib.shake_128(kind["dtype"].encode()).digest(kind["bytes"])
    values = decoded(db, kind["number"], kind["elements"], data)
    values[np.isnan(values)] = 0.5
    assert hashlib.sha256(values.tobytes()).hexdigest()[:16] == kind["values"]


def test_q8_1_and_q2_0(db):
    codes = np.arange(-16, 16, dtype=np.int8)
    assert np.array_equal(decoded(db, 9, 32, np.float16([0.25, 99]).tobytes() + codes.tobytes()), codes / 4)
    pairs = np.random.default_rng(0).integers(0, 4, (16, 4))
    data = np.float16(3).tobytes() + (pairs @ [1, 4, 16, 64]).astype(np.uint8).tobytes()
    assert np.array_equal(decoded(db, 42, 64, data), 3 * (pairs.ravel() - 1))


def test_quantization_error_leaves_no_tensor_out(db):
    np.savez("a", same=[1.0], changed=[2.0], reshaped=[1.0], removed=[1.0])
    np.savez("b", same=[1.0], changed=[3.0], reshaped=[[1.0]], added=[1.0])
    rows = recipe(db, "quantization_error", a="a.npz", b="b.npz")
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        ("changed", 0.5, "changed"), ("same", 0, "same"), ("added", None, "added"),
        ("removed", None, "removed"), ("reshaped", None, "reshaped")]


def test_quantization_error_of_a_weight_that_is_several_tensors(db):
    weight = np.random.default_rng(0).standard_normal((4, 32), "float32")
    scale = np.abs(weight).max(1, keepdims=True) / 127
    codes = np.round(weight / scale).astype("int8")
    np.savez("a", **{"fc.weight": weight})
    db.one("SELECT tensor_write('b.safetensors', json_object('fc.weight', ?, 'fc.weight_scale', ?))",
           db.ref_of(codes), db.ref_of(scale))
    error = np.linalg.norm(codes * scale - weight) / np.linalg.norm(weight)
    rows = recipe(db, "quantization_error", a="a.npz", b="b.safetensors")
    assert [(row[0], row[2]) for row in rows] == [("fc.weight", pytest.approx(error, rel=1e-4))]


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_a_gguf_against_its_source(db, architecture):
    rows = recipe(db, "compare_gguf", a=SOURCE, b=fixture(f"blocks/{architecture}.gguf"))
    assert {name: relative for name, _, _, relative in rows} == pytest.approx(ERRORS, rel=1e-5)


def test_what_has_no_partner_in_a_gguf_is_listed(db):
    weights = dict(np.load(SOURCE))
    weights["extra"] = weights.pop("lm_head.weight")
    np.savez("source", **weights)
    rows = recipe(db, "compare_gguf", a="source.npz", b=fixture("blocks/llama.gguf"))
    assert {row[:2] for row in rows if row[3] is None} == {("extra", None), (None, "output.weight")}
