"""The loops for each dtype, on tensors long enough for their vector paths, against NumPy."""
import itertools
import math
import os

import numpy as np
import pytest

import builders
from support import Database

SIZE = 5 * 4096 + 531
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
NUMBERS = ["bool", *INTEGERS, *FLOATS, *COMPLEX]


def sample(dtype, seed=0, size=SIZE):
    """Integers cover their whole range."""
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return random.random(size) < 0.3
    if dtype in INTEGERS:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    values = random.standard_normal(size)
    if dtype in COMPLEX:
        values = values + 1j * random.standard_normal(size)
    values[::17] = 0
    return values.astype(dtype)


def with_specials(values):
    values = values.copy()
    values[5::101], values[7::503], values[9::1009] = np.nan, np.inf, -np.inf
    values[4096:8192] = np.nan
    return values


def widened(values):
    return values.astype(np.clongdouble if values.dtype.kind == "c" else np.longdouble)


def norm(values):
    return np.sqrt(np.sum(np.abs(values) ** 2))


def cast(db, values, dtype):
    return db.array(db.one("SELECT tensor_cast(?, ?)", db.ref_of(values), dtype))


def check_statistics(db, array):
    values = np.abs(widened(array)) if array.dtype.kind == "c" else widened(array)
    finite = values[np.isfinite(values)]
    [row] = db.dicts("SELECT * FROM tensor_stats(?)", db.ref_of(array))
    assert (row["nans"], row["infs"], row["zeros"]) == (
        np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum())
    assert [row["min"], row["max"]] == pytest.approx(
        [float(finite.min()), float(finite.max())], rel=1e-15, abs=0)
    assert [row["std"], row["l2"]] == pytest.approx(
        [float(finite.std()), float(norm(finite))], rel=1e-6, abs=0)
    assert row["mean"] == pytest.approx(float(finite.mean()), rel=1e-6, abs=row["std"] * 1e-6)


def check_difference(db, a, b):
    """Whatever is not finite is the same on both sides."""
    xs, ys = widened(a[np.isfinite(a)]), widened(b[np.isfinite(b)])
    [row] = db.dicts("SELECT * FROM tensor_diff(?, ?)", db.ref_of(a), db.ref_of(b))
    assert row["differing"] == (xs != ys).sum()
    wanted = [np.abs(xs - ys).max(), norm(xs - ys), norm(xs - ys) / norm(xs)]
    assert [row["max_abs"], row["l2"], row["relative"]] == pytest.approx(
        [float(value) for value in wanted], rel=1e-6, abs=0)
    cosine = np.sum(xs * ys.conj()).real / norm(xs) / norm(ys)
    assert row["cosine"] == pytest.approx(float(cosine), abs=1e-6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("value", [0, -9, 9, np.nan])
def test_one_value_counts_wherever_it_lies(db, dtype, value):
    for size, place in (3, 1), (257, 0), (257, 127), (257, 128), (257, 129), (257, 256), (258, 129):
        values = np.linspace(1, 2, size, dtype=dtype)
        values[place] = value
        check_statistics(db, values)


@pytest.mark.parametrize("value", [0, -0.0, 1e30, -99, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [8192, 8192 + 77, 12287])
def test_one_value_among_batches_with_zeros(db, value, place):
    values = np.random.default_rng(0).integers(-8, 8, 4 * 4096).astype("f4")
    values[place] = value
    check_statistics(db, values)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("size", [3, 513, SIZE])
def test_statistics(db, dtype, size):
    check_statistics(db, sample(dtype, size=size))


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_what_is_not_finite_is_masked(db, dtype):
    a, b = with_specials(sample(dtype)), with_specials(sample(dtype, 1))
    check_statistics(db, a)
    check_difference(db, a, b)
    b = a.copy()
    b[5], b[7], b[9], b[10] = -np.nan, -np.inf, np.nan, np.nan
    assert db.rows("SELECT differing, max_abs, cosine FROM tensor_diff(?, ?)",
                   db.ref_of(a), db.ref_of(b)) == [(3, math.inf, None)]


@pytest.mark.parametrize("dtype, scales", [
    ("float32", [0, 1e-42, 1e-20, 1e-11, 1, 1e14, 1e36]),
    ("float64", [0, 1e-310, 1e-200, 1e-119, 1e119, 1e300]), ("complex128", [0, 1e-200, 1, 1e200])])
def test_magnitudes_that_change_along_a_tensor(db, dtype, scales):
    for first, second in itertools.permutations(scales, 2):
        scale = np.where(np.arange(SIZE) < 8192, first, second)
        a, b = ((sample(dtype, seed) * scale).astype(dtype) for seed in (0, 1))
        check_statistics(db, a)
        check_difference(db, a, b)


def test_a_tiny_gap_between_ordinary_doubles(db):
    a = sample("float64")
    check_difference(db, a, np.where(a == 0, 1e-250, a))


@pytest.mark.parametrize("first", NUMBERS)
def test_differences_between_any_two_dtypes(db, first):
    for second in NUMBERS:
        check_difference(db, sample(first), sample(second, 1))


@pytest.mark.parametrize("source", NUMBERS)
def test_casts_between_any_two_dtypes(db, source):
    for target in COMPLEX if source in COMPLEX else NUMBERS:
        if "bool" in (source, target):
            values = sample("bool").astype(source)
        elif source in INTEGERS:
            values = (sample("uint8") // 2).astype(source)
        else:
            values = sample(source) * 20
            values = np.abs(values) if target.startswith("u") else values
        wanted = (np.rint(values) if target in INTEGERS and source in FLOATS else values)
        assert cast(db, values, target).tobytes() == wanted.astype(target).tobytes()


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_casts_round_once_around_every_tie(db, source):
    halves = np.arange(0x7c00, dtype="u2").view("f2").astype(source)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values]).astype(source)
    assert cast(db, values, "float16").tobytes() == values.astype("f2").tobytes()


def test_doubles_round_once_to_bfloat16(db):
    codes = np.arange(0x7f80, dtype="u4")
    exact = (codes << 16).view("f4").astype("f8")
    ties = (exact[:-1] + exact[1:]) / 2
    even = np.where(codes[:-1] % 2, exact[1:], exact[:-1])
    for values, wanted in ((ties, even), (np.nextafter(ties, 0), exact[:-1]),
                           (np.nextafter(ties, np.inf), exact[1:])):
        assert np.array_equal(cast(db, values, "bfloat16"), wanted)


@pytest.mark.parametrize("source, value, target, words", [
    ("float32", 65520, "float16", "65520"), ("float64", 1e300, "bfloat16", "1.*300"),
    ("float64", -1e39, "float32", "-9.9*4e38"), ("float32", 465, "float8_e4m3fn", "465"),
    ("float16", -np.inf, "float8_e5m2fnuz", '"-Infinity"'), ("float32", np.nan, "int8", '"NaN"'),
    ("float32", np.nan, "float4_e2m1fn", '"NaN"'), ("float32", 127.5, "int8", "127.5"),
    ("float32", -3 * 2**23, "int16", "-25165824"), ("float64", -0.75, "uint32", "-0.75"),
    ("float32", 0.25, "bool", "0.25"), ("int8", 2, "bool", "2"), ("int8", -9, "int4", "-9"),
    ("int16", 2049, "float16", "2049 exactly"), ("int32", 2**24 + 1, "complex64", "16777217 exactly"),
    ("int64", 2**53 + 1, "float64", "9007199254740993 exactly")])
def test_one_value_that_does_not_fit_is_named(db, source, value, target, words):
    values = sample("bool").astype(source)
    values[12345] = value
    db.refuses(f"can't hold the value {words}", "SELECT data FROM tensors(tensor_cast(?, ?))",
               db.ref_of(values), target)


def test_the_largest_integers_are_cast_exactly(db):
    values = sample("uint64") >> np.arange(SIZE, dtype="u8") // 400 >> np.uint64(1)
    assert np.array_equal(cast(db, values, "int64"), values.astype("i8"))
    whole = -values.astype("f8")
    assert np.array_equal(cast(db, whole, "int64"), whole.astype("i8"))
    assert np.array_equal(cast(db, whole.astype("i8"), "float64"), whole)


@pytest.mark.parametrize("dtype", FLOATS + ["complex64"])
@pytest.mark.parametrize("count", [2, 3])
def test_means_are_summed_in_double(db, dtype, count):
    inputs = [sample(dtype, seed) for seed in range(count)]
    inputs[0] = with_specials(inputs[0])
    ref = db.one(f"SELECT tensor_mean(json_array({', '.join('?' * count)}))", *map(db.ref_of, inputs))
    part = inputs[0].real.dtype
    wanted = sum(values.view(part).astype("f8") for values in inputs) / count
    assert np.array_equal(db.array(ref).view(part), wanted.astype(part), equal_nan=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", *FLOATS])
@pytest.mark.parametrize("size, bins", [(1001, 8), (1_100_003, 8), (1_100_003, 2048)])
def test_histograms(db, dtype, size, bins):
    array = sample(dtype, size=size)
    array = with_specials(array) if dtype in FLOATS else array
    rows = db.rows("SELECT low, high, count FROM tensor_histogram(?, ?)", db.ref_of(array), bins)
    lows, highs, counts = zip(*rows)
    finite = array[np.isfinite(array)].astype("f8")
    assert (lows[0], highs[-1]) == (finite.min(), finite.max())
    assert list(counts) == np.histogram(finite, [*lows, highs[-1]])[0].tolist()


def test_many_quantized_blocks(db):
    blocks = np.zeros(1001, [("d", "f2"), ("codes", "i1", 32)])
    blocks["d"] = sample("float16", size=blocks.size)
    blocks["codes"] = sample("int8", size=blocks.size * 32).reshape(-1, 32)
    with open("q8_0.gguf", "wb") as file:
        file.write(builders.gguf_bytes([("w", [32, blocks.size], 8, 0)], data=blocks.tobytes()))
    wanted = blocks["d"].astype("f4")[:, None] * blocks["codes"]
    assert np.array_equal(db.array(db.ref("q8_0.gguf", "w")), wanted)
    assert db.one("SELECT std FROM tensor_stats('q8_0.gguf')") == pytest.approx(wanted.std(dtype="f8"))


@pytest.mark.skipif("OTHER_BUILD" not in os.environ, reason="needs a second build to compare with")
@pytest.mark.parametrize("dtype", NUMBERS)
def test_portable_and_vectorised_loops_agree_to_the_bit(db, dtype):
    a, b = sample(dtype), sample(dtype, 1)
    queries = ["SELECT * FROM tensor_stats(?1), tensor_diff(?1, ?2)",
               "SELECT * FROM tensor_histogram(?1) a, tensor_histogram(?2, 33) b"]
    if dtype in FLOATS:
        a[-600:], b[-600:] = with_specials(a)[:600], with_specials(b)[:600]
        queries += [f"SELECT hash FROM tensors(tensor_cast(tensor_mean(json_array(?1, ?2)), '{to}'))"
                    for to in ("bfloat16", "float8_e5m2", *FLOATS)]
    other = Database(extension=os.environ["OTHER_BUILD"] + "/tensors")
    refs = db.ref_of(a), db.ref_of(b)
    for query in queries:
        assert db.rows(query, *refs) == other.rows(query, *refs)


def test_float16_is_widened_with_its_nans_as_they_are(db):
    halves = np.arange(65536, dtype="u2")
    wanted = halves.view("f2").astype("f4").view("u4")
    payloads = (halves.astype("u4") >> 15 << 31) | 0x7f800000 | (halves.astype("u4") & 0x3ff) << 13
    wanted = np.where(np.isnan(halves.view("f2")), payloads, wanted)
    assert np.array_equal(cast(db, halves.view("f2"), "float32").view("u4"), wanted)
