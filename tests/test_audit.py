import math
import os
from decimal import Decimal, localcontext

import numpy as np
import pytest

import builders
from support import Database, bytes_read, fixture

RANDOM = np.random.default_rng(0)
SIZE = 3 * 4096 + 21
NOISE = RANDOM.standard_normal(SIZE)
HARD = {
    "ordinary": NOISE.astype("f4"),
    "large mean": (1e6 + NOISE).astype("f4"),
    "larger mean": 1e15 + NOISE,
    "two neighbours": np.where(NOISE > 0, np.float32(1), np.nextafter(np.float32(1), 2, dtype="f4")),
    "constant": np.full(SIZE, 0.1, "f4"),
    "drifting": (np.arange(SIZE) + NOISE).astype("f4"),
    "outlier first": np.r_[1e20, NOISE].astype("f4"),
    "squares overflow": (NOISE * 1e37).astype("f4"),
    "squares underflow": (NOISE * 1e-25).astype("f4"),
    "subnormal": (NOISE * 1e-42).astype("f4"),
    "double overflow": NOISE * 1e305,
    "double underflow": NOISE * 1e-300,
    "double extremes": np.array([1.7e308, -1.7e308, 1e-300]) / 2,
    "cancelling": np.tile(np.float32([1e8, 1, -1e8, 1]), 4096),
    "not finite": np.where(NOISE > 3, np.nan, np.where(NOISE < -3, -np.inf, NOISE)).astype("f4"),
    "half": (NOISE * 1e4).astype("f2"),
    "int64 edge": 2**63 - 1 - RANDOM.integers(0, 5, SIZE),
    "uint64 edge": np.uint64(2**64 - 1) - RANDOM.integers(0, 5, SIZE, "u8"),
    "int8": RANDOM.integers(-128, 128, SIZE, "i1"),
    "bool": NOISE > 1,
}


def exact(array):
    return [Decimal(value) for value in array[np.isfinite(array)].tolist()]


def norm(values):
    return float(sum(value * value for value in values).sqrt())


@pytest.fixture(autouse=True)
def precise_decimals():
    with localcontext() as context:
        context.prec = 200
        yield


@pytest.mark.parametrize("name", HARD)
def test_statistics_are_within_a_millionth(db, name):
    array = HARD[name]
    values = exact(array)
    mean = sum(values) / len(values)
    std = float((sum((value - mean) ** 2 for value in values) / len(values)).sqrt())
    [row] = db.dicts("SELECT * FROM tensor_stats(?)", db.ref_of(array))
    assert (row["std"], row["l2"]) == pytest.approx((std, norm(values)), rel=1e-6, abs=0)
    assert row["mean"] == pytest.approx(float(mean), rel=1e-6, abs=std * 1e-6)
    kind = float if name == "uint64 edge" else Decimal
    assert (row["min"], row["max"]) == (kind(min(values)), kind(max(values)))
    assert (row["nans"], row["infs"], row["zeros"]) == (
        np.isnan(array).sum(), np.isinf(array).sum(), (array == 0).sum())


@pytest.mark.parametrize("name", sorted(set(HARD) - {"not finite"}))
def test_differences_are_within_a_millionth(db, name):
    a = HARD[name]
    b = np.where(np.arange(a.size) % 3, a, np.roll(a, 1))
    xs, ys = exact(a), exact(b)
    gaps = [x - y for x, y in zip(xs, ys)]
    [row] = db.dicts("SELECT * FROM tensor_diff(?, ?)", db.ref_of(a), db.ref_of(b))
    assert (row["status"], row["differing"]) == ("changed" if any(gaps) else "same", (a != b).sum())
    assert (row["max_abs"], row["l2"], row["relative"]) == pytest.approx(
        (float(max(map(abs, gaps))), norm(gaps), norm(gaps) / norm(xs)), rel=1e-6, abs=0)
    assert row["cosine"] == pytest.approx(
        float(sum(x * y for x, y in zip(xs, ys)) / Decimal(norm(xs)) / Decimal(norm(ys))), abs=1e-6)


def test_bfloat16_in_bulk(db):
    wide = (RANDOM.standard_normal(100_000).astype("f4").view("u4") & 0xffff0000).view("f4")
    wide[::7] = 0
    wide[50_000] = np.nan
    finite = wide[np.isfinite(wide)].astype(float)
    assert db.rows("SELECT min, max, std, zeros, nans FROM tensor_stats(tensor_cast(?, 'bfloat16'))",
                   db.ref_of(wide)) == [(finite.min(), finite.max(), pytest.approx(finite.std()),
                                         (wide == 0).sum(), 1)]


def test_results_do_not_depend_on_the_threads(db, monkeypatch):
    for name in "ab":
        np.savez(name, **{f"w{size}": RANDOM.standard_normal(size, "f4") + 3
                          for size in (5, 3_000_001, 700_000, 17, 2_000_000)})
    results = []
    for threads in ("1", "2", "", "2"):
        monkeypatch.setenv("TENSORS_THREADS", threads)
        results.append(db.rows("SELECT * FROM tensor_stats('a.npz') JOIN"
                               " tensor_diff('a.npz', 'b.npz') USING (name)")
                       + db.rows("SELECT * FROM tensor_stats('a.npz')"))
    assert len(results[0]) == 10 and results == [results[0]] * 4
    monkeypatch.setenv("TENSORS_THREADS", "many")
    db.refuses("TENSORS_THREADS", "SELECT * FROM tensors('a.npz')")


@pytest.mark.parametrize("a, b, wanted", [
    ([1.0, np.nan], [1.0, np.nan], ("same", 0, 0, 0, 1)),
    ([0.0], [-0.0], ("changed", 0, 0, 0, None)),
    ([1.0, 2.0], [1.0, np.nan], ("changed", 1, math.inf, math.inf, None)),
    ([0.0], [3.0], ("changed", 1, 3, math.inf, None)),
    ([4.0], np.float32([-4]), ("retyped", 1, 8, 2, -1)),
    ([2**62 + 1], [2.0**62], ("retyped", 1, 1, 2.0**-62, 1)),
    ([3 + 4j], [0j], ("changed", 1, 5, 1, None)),
    ([1.0], np.float32([[1]]), ("reshaped", None, None, None, None))])
def test_status_and_measures(db, a, b, wanted):
    assert db.rows("SELECT status, differing, max_abs, relative, cosine FROM tensor_diff(?, ?)",
                   db.ref_of(a), db.ref_of(b)) == [wanted]


def test_added_and_removed(db):
    np.savez("a", old=[1], both=[1])
    np.savez("b", both=[1], new=[1.5])
    assert db.rows("SELECT name, name_b, status, dtype_a, shape_b FROM"
                   " tensor_diff('a.npz', 'b.npz')") == [
        ("old", None, "removed", "int64", None), ("both", "both", "same", "int64", "[1]"),
        ("new", "new", "added", None, "[1]")]
    db.refuses("2 checkpoints, where one", "SELECT * FROM tensor_diff('*.npz', 'a.npz')")


def test_strings_are_compared_one_by_one(db):
    strings = db.ref(fixture("v2/dtypes"), "strings")
    assert db.rows("SELECT status, differing, l2 FROM tensor_diff(?1, tensor_transpose(?1))",
                   strings) == [("changed", 2, None)]


def test_slots_are_paired_through_their_variables(db):
    assert db.rows("SELECT status, name = name_b FROM tensor_diff(?, ?) WHERE variable LIKE"
                   " '%hidden/kernel%'", fixture("keras2/first"), fixture("keras2/second")) == [
        ("changed", 1)] * 3


def test_an_export_is_paired_with_its_run_by_name(db):
    assert db.rows("SELECT status, count(*) FROM tensor_diff(?, ?) WHERE role = 'model' GROUP BY 1",
                   fixture("keras3/run/ckpt-5"), fixture("keras3/exported")) == [("same", 10)]


@pytest.mark.parametrize("sql, tensors_read", [
    ("SELECT name, dtype_a, shape_b FROM tensor_diff('a.safetensors', 'a.safetensors')", 0),
    ("SELECT l2 FROM tensor_diff('a.safetensors', 'a.safetensors') WHERE name = 'w3'", 2),
    ("SELECT l2 FROM tensor_stats('a.safetensors') WHERE name GLOB 'w[1-3]'", 3),
    ("SELECT l2 FROM tensor_stats('a.safetensors') LIMIT 1", 1),
    ("SELECT length(data), typeof(data) FROM tensors('a.safetensors') WHERE name = 'w1'", 1),
    ("SELECT value FROM tensor_values('a.safetensors', 'w1') WHERE position BETWEEN 9 AND 20", 0),
    ("SELECT value FROM tensor_values('a.safetensors', 'w1') ORDER BY position LIMIT 3", 0)])
def test_only_what_is_asked_for_is_read(db, sql, tensors_read):
    builders.write_sparse_safetensors("a.safetensors", [250_000], 9)
    before = bytes_read()
    assert db.rows(sql)
    assert (bytes_read() - before) // 100_000 == 10 * tensors_read


@pytest.mark.parametrize("write", [builders.write_v1, builders.write_v2])
def test_checksums_cost_no_second_reading(db, write):
    write("model", {name: np.ones(300_000, "f4") for name in "abc"}, per_block=1)
    before = bytes_read()
    assert db.column("SELECT mean FROM tensor_stats('model')") == [1] * 3
    assert bytes_read() - before < 3_700_000


@pytest.mark.parametrize("array, rows", [
    ([[1.5, np.nan], [-np.inf, 0]], [("[0,0]", 1.5, "finite"), ("[0,1]", None, "nan"),
                                     ("[1,0]", -math.inf, "inf"), ("[1,1]", 0, "finite")]),
    (np.int64(-2**63), [("[]", -2**63, "finite")]),
    (np.uint64([2**64 - 1]), [("[0]", "18446744073709551615", "finite")]),
    ([1.5 - 2j], [("[0]", "[1.5,-2.0]", "finite")]), (np.zeros((0, 2)), [])])
def test_values(db, array, rows):
    assert db.rows("SELECT indices, value, kind FROM tensor_values(?)", db.ref_of(array)) == rows


def test_values_of_strings_and_blocks(db):
    assert db.column("SELECT value FROM tensor_values(?, 'strings')", fixture("v1/dtypes.ckpt")) \
        == ["a", "", b"\xff\x00b", "x" * 200]
    ref = db.ref(fixture("gguf/quantized.gguf"), "q4_k")
    assert db.column("SELECT value FROM tensor_values(?) WHERE position > 300", ref) \
        == db.array(ref).ravel()[301:].tolist()


@pytest.mark.parametrize("arguments, words", [
    ("?1, 'nothing'", "no tensor 'nothing'"), ("?1", "one is needed"),
    ("?1, 'iterator/.ATTRIBUTES/ITERATOR_STATE'", "variant")])
def test_values_need_one_readable_tensor(db, arguments, words):
    db.refuses(words, f"SELECT * FROM tensor_values({arguments})", fixture("v2/iterator"))


@pytest.mark.parametrize("array", [RANDOM.standard_normal(900_000), np.arange(11), np.ones(3),
                                   np.array([1, np.nan, np.inf, 2])])
def test_histograms_agree_with_numpy(db, array):
    counts, edges = np.histogram(array[np.isfinite(array)], 10)
    lows, highs, counted, bars = zip(*db.rows("SELECT * FROM tensor_histogram(?, 10)",
                                              db.ref_of(array)))
    assert list(counted) == counts.tolist()
    assert [*lows, highs[-1]] == edges.tolist()
    assert [len(bar) for bar in bars] == np.ceil(counts * 40 / counts.max()).tolist()


@pytest.mark.parametrize("dtype, bins", [("f4", 8), ("f4", 40), ("f8", 8), ("i1", 8)])
@pytest.mark.parametrize("ends", [[-8, 24], [3, 3], [1000, 1001]])
def test_a_histogram_of_a_range(db, dtype, bins, ends):
    array = np.resize(np.arange(-100, 100), 5000).astype(dtype)
    if dtype != "i1":
        array[:3] = np.nan, np.inf, -np.inf
    found = db.rows("SELECT low, high, count, bar FROM tensor_histogram(?, ?, ?)", db.ref_of(array), bins,
                    str(ends))
    lows, highs, counts, _ = zip(*found)
    finite = array[np.isfinite(array)].astype(float)
    assert np.allclose([*lows, highs[-1]], np.histogram_bin_edges(finite, bins, ends))
    assert list(counts) == np.histogram(finite, [*lows, highs[-1]])[0].tolist()


@pytest.mark.parametrize("ends", ["", "1", "[1]", "[2, 1]", '[0, "Infinity"]', '[0, "a"]', "[0, 1, 2]"])
def test_a_range_is_two_finite_numbers(db, ends):
    db.refuses("two finite numbers", "SELECT * FROM tensor_histogram(?, 2, ?)", db.ref_of([1]), ends)


def test_histogram_edges(db):
    assert db.rows("SELECT * FROM tensor_histogram(?)", db.ref_of([np.nan])) == []
    assert db.column("SELECT count FROM tensor_histogram(?, 2)", db.ref_of([-1e308, 1e308])) == [1, 1]
    for bins in (0, -1, 2.5, "many", 10**7):
        db.refuses("whole number", "SELECT * FROM tensor_histogram(?, ?)", db.ref_of([1]), bins)
    db.refuses("strings", "SELECT * FROM tensor_histogram(?)", fixture("tensorproto/word.pb"))


def test_a_5_gib_tensor(db):
    builders.write_sparse_safetensors("huge.safetensors", [5 << 14, 1 << 14])
    with open("huge.safetensors", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(np.float32(7).tobytes())
    ref = db.ref("huge.safetensors", "w0")
    assert db.rows("SELECT max, zeros FROM tensor_stats(?)", ref) == [(7, (5 << 28) - 1)]
    assert db.rows("SELECT indices, value FROM tensor_values(?) WHERE position >= ?",
                   ref, (5 << 28) - 1) == [("[81919,16383]", 7)]
    assert db.rows("SELECT status, cosine FROM tensor_diff(?1, ?1)", ref) == [("same", 1)]
    joined = db.one("SELECT tensor_concat(json_array(tensor_slice(?1, ':7'), tensor_slice(?1, '7:')), 0)",
                    ref)
    assert db.hashes(joined) == db.hashes(ref)
    db.refuses("huge.safetensors: tensor 'w0'.*limit.*tensor_slice", "SELECT data FROM tensors(?)", ref)


@pytest.mark.skipif("OTHER_BUILD" not in os.environ, reason="needs a second build to compare with")
def test_portable_and_vectorised_builds_agree_to_the_bit(db):
    np.savez("a", **HARD)
    np.savez("b", **{name: array[::-1] for name, array in HARD.items()})
    other = Database(extension=os.environ["OTHER_BUILD"] + "/tensors")
    for table in ("tensor_stats('a.npz')", "tensor_diff('a.npz', 'b.npz')",
                  f"tensor_stats('{fixture('gguf/quantized.gguf')}')"):
        assert db.rows(f"SELECT * FROM {table}") == other.rows(f"SELECT * FROM {table}")
