"""tensor_axis_stats, against NumPy."""

import numpy as np
import pytest

from support import Database, bytes_read, fixture, flip

QUERY = "SELECT * FROM tensor_axis_stats(?, ?)"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def expected(array, axis):
    rows = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    rows = abs(rows.astype("c16")) if rows.dtype.kind == "c" else rows.astype("f8")
    finite = np.where(np.isfinite(rows), rows, np.nan)
    l2 = np.where(np.isfinite(rows).any(1), np.sqrt(np.nansum(finite**2, 1)), np.nan)
    return np.column_stack([
        range(len(rows)), [rows.shape[1]] * len(rows), np.nanmin(finite, 1), np.nanmax(finite, 1),
        np.nanmean(finite, 1), np.nanstd(finite, 1), l2, np.isnan(rows).sum(1), np.isinf(rows).sum(1),
        (rows == 0).sum(1)])


def assert_measures(db, ref, array):
    for axis in range(array.ndim):
        got = np.array(db.rows(QUERY, ref, axis), float)
        np.testing.assert_allclose(got, expected(array, axis), rtol=1e-9, atol=1e-12)


def spoilt(shape, dtype="float32"):
    rng = np.random.default_rng(0)
    array = (rng.standard_normal(shape) * 9 + 3).astype(dtype)
    if array.dtype.kind in "fc":
        for value in (np.nan, np.inf, -np.inf, 0):
            array[rng.random(shape) < 0.03] = value
        array[0] = np.nan
        array[..., -1] = np.inf
    return array


@pytest.mark.parametrize("shape", [(5,), (1, 1), (3, 5), (700, 300), (40_000, 3), (3, 40_000), (130, 17_001),
                                   (50, 7, 9), (3, 20, 500), (300, 150, 130), (9, 1, 8, 7), (2, 310_000)])
def test_shapes(db, shape):
    array = spoilt(shape)
    assert_measures(db, db.ref_of(array), array)


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "u2", "i4", "i8", "?", "c8"])
@pytest.mark.parametrize("shape", [(600, 1100), (40, 30, 5)])
def test_dtypes(db, dtype, shape):
    array = spoilt(shape, dtype)
    assert_measures(db, db.ref_of(array), array)


def test_views_and_derived_refs(db):
    array = spoilt((70, 90, 50))
    ref = db.ref_of(array)
    assert_measures(db, db.ref_of(np.asfortranarray(array)), array)
    assert_measures(db, db.one("SELECT tensor_transpose(?, '[2, 0, 1]')", ref), array.transpose(2, 0, 1))
    assert_measures(db, db.one("SELECT tensor_reshape(tensor_transpose(?), '[-1, 35]')", ref),
                    array.T.reshape(-1, 35))
    assert_measures(db, db.one("SELECT tensor_mul(tensor_slice(?, '3:, 5'), 2)", ref), array[3:, 5] * 2)


def test_blocks_give_their_real_values(db):
    refs = db.column("SELECT ref FROM tensors(?) WHERE dtype LIKE 'q%'", fixture("gguf/quantized.gguf"))
    assert refs
    for ref in refs:
        assert_measures(db, ref, db.array(ref))


def test_hard_values(db):
    offset = (1e6 + np.random.default_rng(0).standard_normal((3000, 40))).astype("f4")
    assert_measures(db, db.ref_of(offset), offset)
    wide = db.ref_of(np.array([[2**63 - 1, 1], [2**63 - 3, 1]]))
    assert db.rows("SELECT min, max, std FROM tensor_axis_stats(?, -1)", wide) \
        == [(2**63 - 3, 2**63 - 1, 1), (1, 1, 0)]
    assert db.one("SELECT std FROM tensor_axis_stats(?, 1)", db.ref_of([[1e300], [-1e300]])) == 1e300


def test_empty_tensors(db):
    ref = db.ref_of(np.zeros((2, 0)))
    assert db.rows(QUERY, ref, 0) == [(i, 0, None, None, None, None, None, 0, 0, 0) for i in range(2)]
    assert db.rows(QUERY, ref, 1) == []


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(2000, 3000), (150, 40_000)])
def test_it_reads_once_and_threads_change_nothing(db, monkeypatch, shape, axis):
    array = spoilt(shape)
    np.savez("summed.npz", w=array)
    ref = db.ref("summed.npz", "w")
    before = bytes_read()
    rows = db.rows(QUERY, ref, axis)
    assert bytes_read() - before < 1.1 * array.nbytes
    for threads in ("1", "5"):
        monkeypatch.setenv("TENSORS_THREADS", threads)
        assert Database().rows(QUERY, ref, axis) == rows


def test_refusals(db):
    np.savez("w.npz", w=np.ones((100, 100)))
    db.refuses("w.npz.*has no axis 2", QUERY, "w.npz", 2)
    db.refuses("whole number", QUERY, "w.npz", "rows")
    db.refuses("axis", QUERY, "w.npz", None)
    db.refuses("strings", QUERY, fixture("tensorproto/word.pb"), 0)
    flip("w.npz", 40_000)
    db.refuses("checksum", QUERY + " WHERE position = 0", "w.npz", 0)
