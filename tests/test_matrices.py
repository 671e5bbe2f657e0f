"""tensor_matmul and tensor_norm, against NumPy."""

import numpy as np
import pytest

from support import Database, bytes_read, fixture


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def product(db, a, b):
    return db.one("SELECT tensor_matmul(?, ?)", db.ref_of(a), db.ref_of(b))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows, inner, columns", [
    (1, 1, 1), (3, 7, 5), (33, 16, 4500), (9000, 9, 17), (301, 777, 530), (70, 2500, 3), (1, 70000, 1),
    (2, 1, 70000), (3, 0, 4), (0, 3, 4), (3, 4, 0), (5, 1100, 1000)])
def test_products(db, rows, inner, columns, dtype):
    a, b = normal(rows, inner, dtype=dtype), normal(inner, columns, dtype=dtype)
    ref = product(db, a, b)
    got = db.array(ref)
    assert (got.dtype, got.shape) == (dtype, (rows, columns))
    assert np.allclose(got, a.astype(float) @ b, 0, 50 * np.finfo(dtype).eps * inner**0.5)
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(?)", ref)), got.T)
    corner = db.one("SELECT tensor_slice(?, ?)", ref, f"{rows // 2}:, {columns // 3}:")
    assert np.array_equal(db.array(corner), got[rows // 2:, columns // 3:])


def test_the_bits_are_those_of_a_sum_in_order_with_any_threads(db, monkeypatch):
    a, b = normal(301, 19), normal(19, 4001)
    wanted = np.zeros((301, 4001), "float32")
    for term in range(19):
        wanted += np.outer(a[:, term], b[term])
    ref = product(db, a, b)
    for threads in "1", "5":
        monkeypatch.setenv("TENSORS_THREADS", threads)
        assert Database().array(ref).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype, result", [("float16", "float32"), ("int8", "float32"), ("int64", "float64")])
def test_dtypes_and_orders(db, dtype, result):
    a, b = np.asfortranarray((9 * normal(20, 30)).astype(dtype)), np.asfortranarray(normal(30, 40))
    got = db.array(product(db, a, b))
    assert got.dtype == result and np.allclose(got, a.astype(float) @ b, 1e-5, 1e-4)


def test_blocks_and_nans(db):
    ref = db.ref(fixture("blocks/qwen2.gguf"), "output.weight")
    a, b = db.array(db.one("SELECT tensor_cast(?, 'float32')", ref)), normal(32, 3)
    b[4, 1] = -np.nan
    got = db.array(db.one("SELECT tensor_matmul(?, ?)", ref, db.ref_of(b)))
    assert np.allclose(got, a @ b, 1e-5, 1e-5, equal_nan=True) and not np.signbit(got[:, 1]).any()


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(1, 1), (300, 501), (2, 70000), (70000, 2), (0, 3), (3, 0)])
def test_norms(db, shape, axis):
    a = normal(*shape)
    got = db.array(db.one("SELECT tensor_norm(?, ?)", db.ref_of(a), axis))
    wanted = np.linalg.norm(a.astype(float), axis=axis, keepdims=True)
    assert (got.dtype, got.shape) == (a.dtype, wanted.shape) and np.allclose(got, wanted, 1e-6, 0)


def test_small_parts_are_not_read_again_for_each_chunk(db):
    a, b, w = normal(2000, 16), normal(16, 2000), normal(2000, 2000)
    normalised = db.one("SELECT tensor_div(?1, tensor_norm(?1, 0))", db.ref_of(w))
    for ref, most in (product(db, a, b), 4 * a.nbytes), (normalised, 2.5 * w.nbytes):
        before = bytes_read()
        assert db.one("SELECT nans FROM tensor_stats(?)", ref) == 0
        assert bytes_read() - before < most


def test_a_wide_factor_is_read_once_within_a_chain(db):
    a, b = normal(64, 128), normal(128, 28672)
    ref = db.one("SELECT tensor_cast(tensor_mul(?, 2), 'bfloat16')", product(db, a, b))
    before = bytes_read()
    assert db.one("SELECT std FROM tensor_stats(?)", ref) == pytest.approx(2 * (a @ b).std(), rel=1e-3)
    assert bytes_read() - before < 1.5 * b.nbytes


def test_refusals(db):
    matrix, vector = db.ref_of(normal(2, 3)), db.ref_of(normal(3))
    db.refuses(r"don't fit: .*\[2,3\].*\[2,3\]", "SELECT tensor_matmul(?1, ?1)", matrix)
    db.refuses("takes two axes", "SELECT tensor_matmul(?, ?)", matrix, vector)
    db.refuses("takes two axes", "SELECT tensor_norm(?, 0)", vector)
    db.refuses("no axis 2", "SELECT tensor_norm(?, 2)", matrix)
    db.refuses("complex", "SELECT tensor_matmul(?1, ?1)", db.ref_of(np.eye(2, dtype=complex)))
