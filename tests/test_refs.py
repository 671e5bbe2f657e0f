import json
import math
import shutil

import numpy as np
import pytest

import builders
from support import FIXTURES, bytes_read, fixture

CASTS = np.load(FIXTURES / "casts.npz")


def random_step(db, random, ref, array):
    choice = random.integers(6)
    if choice == 0:
        axes = random.permutation(array.ndim).tolist()
        return db.one("SELECT tensor_transpose(?, ?)", ref, json.dumps(axes)), array.transpose(axes)
    if choice == 1 and array.size:
        first = int(random.choice([n for n in range(1, 50) if array.size % n == 0]))
        shape = random.permutation([first, -1, 1][:random.integers(2, 4)]).tolist()
        return db.one("SELECT tensor_reshape(?, ?)", ref, str(shape)), array.reshape(shape)
    if choice == 2:
        parts = [int(random.integers(-size, size)) if size and random.random() < 0.2 else
                 slice(random.integers(size // 2 + 1), random.integers(size // 2, size + 1))
                 for size in array.shape]
        spec = ", ".join(str(p) if isinstance(p, int) else f"{p.start}:{p.stop}" for p in parts)
        return db.one("SELECT tensor_slice(?, ?)", ref, spec), np.array(array[tuple(parts)])
    if choice == 3:
        dtype = str(random.choice(["float32", "float64", "int16", "int64", "float16"]))
        rounded = np.rint(array) if dtype.startswith("int") else array
        return db.one("SELECT tensor_cast(?, ?)", ref, dtype), np.array(rounded).astype(dtype)
    other = random.integers(-99, 99, array.shape).astype(array.dtype)
    refs = json.dumps([ref, db.ref_of(other)])
    if choice == 4 and array.ndim:
        axis = int(random.integers(-array.ndim, array.ndim))
        return db.one("SELECT tensor_concat(?, ?)", refs, axis), np.concatenate([array, other], axis)
    if array.dtype.kind == "f":
        mean = np.array((array.astype(float) + other) / 2).astype(array.dtype)
        return db.one("SELECT tensor_mean(?)", refs), mean
    return ref, array


@pytest.mark.parametrize("seed", range(150))
def test_random_chains_agree_with_numpy(db, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(40, 70, 3) if seed % 10 == 0 else random.integers(1, 7, seed % 4 + 1)
    array = (random.standard_normal(shape) * 50).astype("f4")
    if seed % 4 == 1:
        builders.write_v2("cut", {"w": builders.random_partition(random, array, 9)})
        ref = db.ref("cut", "w")
    else:
        ref = db.ref_of(array.copy("F") if seed % 3 == 0 else array)
    for _ in range(6):
        ref, array = random_step(db, random, ref, array)
        got = db.array(ref)
        assert got.dtype == array.dtype and np.array_equal(got, array), ref
    assert db.one("SELECT max FROM tensor_stats(?)", ref) == (array.max() if array.size else None)


@pytest.mark.parametrize("pair", [name for name in CASTS if not name.endswith("fits")])
def test_casts_agree_with_ml_dtypes_on_every_16_bit_pattern(db, pair):
    source, target = pair.split()
    wanted, fits = np.cumsum(CASTS[pair]), CASTS[f"{pair} fits"]
    patterns = np.arange(65536, dtype="u2")

    def cast(values):
        with open("in.safetensors", "wb") as file:
            file.write(builders.safetensors_bytes({"w": {
                "dtype": {"float16": "F16", "bfloat16": "BF16"}[source], "shape": [values.size],
                "data_offsets": [0, values.nbytes]}}, values.tobytes()))
        return db.one("SELECT tensor_cast(ref, ?) FROM tensors('in.safetensors')", target)

    data = db.one("SELECT data FROM tensors(?)", cast(patterns[fits]))
    assert np.array_equal(np.frombuffer(data, "u2" if "16" in target else "u1"), wanted[fits])
    infinity = 0x7c00 if source == "float16" else 0x7f80
    too_large = patterns[~fits & (patterns & 0x7fff < infinity)]
    for pattern in [*too_large[:1], *too_large[::997]]:
        db.refuses(f"{target} can't hold", "SELECT data FROM tensors(?)", cast(np.array([pattern])))
    if target != "float4_e2m1fn":
        nans = patterns[patterns & 0x7fff > infinity]
        assert db.one("SELECT nans FROM tensor_stats(?)", cast(nans)) == nans.size


@pytest.mark.parametrize("values, dtype, wanted", [
    ([0.5, 1.5, -2.5], "int8", [0, 2, -2]), ([1 + 2**-11 + 2**-40], "float16", [1 + 2**-10]),
    ([1e-46, -np.inf], "float32", [0, -np.inf]), ([2**63 - 1], "uint64", [2**63 - 1]),
    ([True, False], "float16", [1, 0]), ([0.0, 1.0], "bool", [False, True]), ([-8, 7], "int4", [-8, 7]),
    ([1.5], "complex64", [1.5]), ([1.5 - 2j], "complex32", [1.5 - 2j])])
def test_casts(db, values, dtype, wanted):
    assert db.array(db.one("SELECT tensor_cast(?, ?)", db.ref_of(values), dtype)).tolist() == wanted


@pytest.mark.parametrize("values, dtype, words", [
    ([70000.0], "float16", "70000"), ([3.5e38], "float32", "3.5e38"), ([128], "int8", "128"),
    ([-1], "uint64", "-1"), ([2**24 + 1], "float32", "16777217 exactly"), ([257], "bfloat16", "257"),
    ([2**53 + 1], "float64", "9007199254740993 exactly"), ([np.nan], "int32", ".NaN"),
    ([np.inf], "float8_e4m3fn", ".Infinity"), ([0.4], "bool", "0.4"), ([2.0**63], "int64", "9"),
    (np.uint64([2**64 - 1]), "int64", "18446744073709551615")])
def test_casts_that_would_lose_a_value(db, values, dtype, words):
    db.refuses(f"array-0.npy: tensor '': {dtype} can't hold the value {words}",
               "SELECT data FROM tensors(tensor_cast(?, ?))", db.ref_of(values), dtype)


def test_quantized_blocks_are_cast_and_then_cut(db):
    ref = db.ref(fixture("gguf/quantized.gguf"), "q6_k")
    db.refuses("q6_k blocks; tensor_cast", "SELECT tensor_transpose(?)", ref)
    cut = db.one("SELECT tensor_slice(tensor_cast(?, 'float64'), '1:, 7:-9')", ref)
    assert np.array_equal(db.array(cut), db.array(ref)[1:, 7:-9])


def test_strings_are_rearranged(db):
    ref = db.one("SELECT tensor_slice(tensor_concat(json_array(?1, tensor_transpose(?1)), 1),"
                 " '[..., 2]')", db.ref(fixture("v1/dtypes.ckpt"), "strings"))
    assert db.rows("SELECT bytes, data FROM tensors(?)", ref) == [(3, b"\1\0a")]


def test_a_mean_takes_integers_from_the_last_file(db):
    for number in (2, 10, 9):
        np.savez(f"step-{number}", count=number, weight=np.float16(number), huge=1.5e308)
    means = dict(db.rows("SELECT name, tensor_mean(json_group_array(ref)) FROM"
                         " (SELECT name, ref FROM tensors('step-*') ORDER BY file) GROUP BY name"))
    assert {name: db.rows("SELECT dtype, value FROM tensors(?)", ref)[0]
            for name, ref in means.items()} == {
        "count": ("int64", 10), "weight": ("float16", 7), "huge": ("float64", pytest.approx(1.5e308))}


@pytest.mark.parametrize("call, words", [
    ("tensor_cast(?1, 'bf16')", "spelt 'bfloat16'"), ("tensor_cast(?1, 'q4_k')", "can't be cast"),
    ("tensor_cast(tensor_cast(?1, 'complex64'), 'float32')", "can't be cast"),
    ("tensor_cast(?1, NULL)", "NULL"), ("tensor_cast('w' || substr(?1, 0, 0), 'int8')", "takes refs"),
    ("tensor_transpose(?1, '[0,0]')", "once"), ("tensor_transpose(?1, '[0,2]')", "no axis 2"),
    ("tensor_reshape(?1, '[4,-1]')", "can't take"), ("tensor_reshape(?1, '[-1,-1]')", "can't take"),
    ("tensor_reshape(?1, '[-2,-3]')", "can't take"), ("tensor_slice(?1, '0:3')", "outside"),
    ("tensor_slice(?1, '2')", "outside"), ("tensor_slice(?1, '::2')", "no step"),
    ("tensor_slice(?1, ':, :, :')", "more axes"), ("tensor_concat(?1, 0)", "JSON array"),
    ("tensor_concat(json_array(?1), 2)", "no axis"), ("tensor_concat(json_array(?1), 'x')", "axis"),
    ("tensor_concat(json_array(?1, tensor_transpose(?1)), 0)", r"\[2,3\].*\[3,2\]"),
    ("tensor_mean(json_array(?1, tensor_cast(?1, 'int8')))", "float64.*int8")])
def test_what_does_not_fit_is_refused_with_nothing_read(db, call, words):
    db.refuses(words, f"SELECT {call}", "tensor:at(absent,w,float64,[2,3])")


def test_making_a_ref_reads_nothing(db):
    ref = db.ref_of(np.ones((300, 300)))
    before = bytes_read()
    assert db.one("SELECT tensor_mean(json_array(?1, tensor_transpose(?1)))", ref)
    assert bytes_read() - before < 1000


def test_a_ref_whose_tensor_has_changed(db):
    np.savez("a", w=np.ones(2))
    ref = db.ref("a.npz", "w")
    for arrays, words in [({"w": np.ones(3)}, r"float64 \[2\] when .* float64 \[3\]"),
                          ({"w": np.ones(2, "f4")}, "now float32"), ({"v": 1}, "no tensor 'w'")]:
        np.savez("a", **arrays)
        db.refuses(f"a.npz: .*{words}", "SELECT * FROM tensors(?)", ref)


def test_a_ref_holds_any_name(db):
    name = b"a,b) [%41] \"\\\xff\0\n"
    builders.write_index("odd", {name: builders.bundle_entry(np.float32(2), 0, 0, b"\0\0\0@")}, [b"\0\0\0@"])
    assert db.rows("SELECT CAST(b.name AS BLOB), b.value FROM tensors('odd') a,"
                   " tensors(json_array(a.ref) ->> 0) b") == [(name, 2)]


def test_repeated_names_have_refs_of_their_own(db):
    def initializer(value):
        return builders.field(5, builders.field(2, 7) + builders.field(7, value) + builders.field(8, "w"))

    with open("twice.onnx", "wb") as file:
        file.write(builders.field(1, 8) + builders.field(7, initializer(1) + initializer(2)))
    assert db.column("SELECT b.value FROM tensors('twice.onnx') a, tensors(a.ref) b") == [1, 2]
    assert db.column("SELECT status FROM tensor_diff('twice.onnx', 'twice.onnx')") == ["same"] * 2
    db.refuses("several", "SELECT * FROM tensor_values('twice.onnx', 'w')")


def test_the_spelling_that_users_have_stored(db):
    shutil.copy(fixture("gguf/little.gguf"), "m.gguf")
    stored = "at(m.gguf,int8,int8,[2,3,4])"
    ref = f"tensor:mean(cast(concat(slice(reshape(transpose({stored},[2,0,1]),[-1]),[0:2]),0),float32))"
    assert db.array(ref).tolist() == db.array(f"tensor:{stored}")[0, :2, 0].tolist()


def test_refs_that_are_too_deep_or_not_refs(db):
    db.refuses("limit of 32", "SELECT * FROM tensors(?)", "tensor:" + "cast(" * 100_000 + ")")
    for text in ("tensor:at(a,%zz,int8,[])", "tensor:at(a)", "tensor:spin(at(a,w,int8,[]))",
                 "tensor:mean(at(a,w,int8,[]),0)", "tensor:at(a,w,int8,[]))"):
        db.refuses("well-formed", "SELECT tensor_transpose(?)", text)


def test_a_ref_works_in_every_table(db):
    ref = db.one("SELECT tensor_transpose(ref) FROM tensors(?) WHERE variable = 'fc1/kernel'"
                 " AND role = 'model'",
                 fixture("keras3/exported"))
    assert db.rows("SELECT shape, variable, role, ref FROM tensors(?)", ref) == [
        ("[8,6]", "fc1/kernel", "model", ref)]
    assert db.rows("SELECT shape, shard, length(data) FROM slices(?)", ref) == [("[8,6]", None, 192)]
    assert db.one("SELECT name FROM variables(?)", ref) == "fc1/kernel"
    assert db.rows("SELECT format, elements FROM checkpoints(?)", ref) == [("savedmodel", 48)]
    assert db.one("SELECT sum(count) FROM tensor_histogram(?)", ref) == 48
    assert math.isclose(db.one("SELECT sum(value) / 48 FROM tensor_values(?)", ref),
                        db.one("SELECT mean FROM tensor_stats(?)", ref))
    assert db.codes(ref) == []


@pytest.mark.parametrize("first, second", [([0, 10], [100, 10]), ([True, False], [True, True])])
def test_a_mean_of_integers_is_given_only_where_they_agree(db, first, second):
    sql = "SELECT tensor_mean(json_array(?, ?))"
    assert db.array(db.one(sql, db.ref_of(first), db.ref_of(first))).tolist() == first
    db.refuses("values differ", "SELECT data FROM tensors(?)", db.one(sql, *map(db.ref_of, (first, second))))


def test_a_mean_of_strings_is_given_only_where_they_agree(db):
    ref = db.ref(fixture("v1/dtypes.ckpt"), "strings")
    sql = "SELECT hash FROM tensors(tensor_mean(json_array(?1, {})))"
    assert db.one(sql.format("?1"), ref) == db.one("SELECT hash FROM tensors(?)", ref)
    db.refuses("values differ", sql.format("tensor_transpose(?1)"), ref)


def test_a_mean_never_mixes_the_rows_of_different_keys(db):
    for name, keys, values in (("a", [1, 2], [1.0, 2.0]), ("b", [1, 2], [3.0, 4.0]),
                               ("c", [2, 1], [4.0, 3.0])):
        np.savez(name, **{"t-keys": keys, "t-values": values})
    sql = "SELECT tensor_mean(json_group_array(ref)) FROM tensors(?) WHERE name = 't-values'"
    assert db.array(db.one(sql, "[ab].npz")).tolist() == [2, 3]
    db.refuses("other keys", "SELECT data FROM tensors(?)", db.one(sql, "[ac].npz"))
    a, b, c = (db.ref(f"{name}.npz", "t-values") for name in "abc")
    joined = "SELECT tensor_mean(json_array(tensor_concat(json_array(?, ?), 0), ?))"
    twice = db.one("SELECT tensor_concat(json_array(?1, ?1), 0)", a)
    assert db.array(db.one(joined, a, b, twice)).tolist() == [1, 2, 2, 3]
    db.refuses("other keys", "SELECT data FROM tensors(?)", db.one(joined, a, c, twice))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
@pytest.mark.parametrize("shape, axes", [
    ((1031, 1543), (1, 0)), ((2048, 1024), (1, 0)), ((300_000, 3), (1, 0)), ((17, 70_000), (1, 0)),
    ((3, 3, 130, 700), (3, 2, 0, 1)), ((700, 130, 3, 3), (2, 3, 1, 0)), ((300, 200, 3, 3), (1, 0, 2, 3)),
    ((900, 33, 31), (0, 2, 1)), ((2,) * 18, tuple(range(17, -1, -1)))])
def test_large_transpositions(db, dtype, shape, axes):
    array = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    for stored in (array, array.copy("F")):
        ref = db.one("SELECT tensor_transpose(?, ?)", db.ref_of(stored), json.dumps(axes))
        assert np.array_equal(db.array(ref), array.transpose(axes))


def counting(*shape):
    return np.arange(math.prod(shape), dtype="f4").reshape(shape)


def assert_read_in_few_passes(db, ref, wanted, passes):
    before = bytes_read()
    got = db.array(ref)
    assert bytes_read() - before < passes * wanted.nbytes
    assert np.array_equal(got, wanted)


@pytest.mark.parametrize("shape", [(1500, 1400), (1400, 1500), (-1, 2), (2, -1), (7, 375, -1)])
def test_transpositions_of_reshapes_take_a_few_passes_each(db, shape):
    array = counting(1500, 1400)
    ref = db.ref_of(array)
    for _ in range(4):
        ref = db.one("SELECT tensor_reshape(tensor_transpose(?), ?)", ref, json.dumps(shape))
        array = array.T.reshape(shape)
    assert_read_in_few_passes(db, ref, array, 30)


def shuffled_columns(db, ref, count):
    order = np.random.default_rng(0).permutation(count)
    columns = [db.one("SELECT tensor_slice(?, ?)", ref, f":, {i}:{i + 1}") for i in order]
    return db.one("SELECT tensor_concat(?, 1)", json.dumps(columns)), order


def test_many_columns_of_one_matrix_take_a_few_passes(db):
    array = counting(3000, 1024)
    ref, order = shuffled_columns(db, db.ref_of(array), 1024)
    assert_read_in_few_passes(db, ref, array[:, order], 10)


def test_a_row_for_each_column_takes_a_few_passes(db):
    array = counting(3000, 256)
    ref, before = db.ref_of(array), bytes_read()
    assert db.column("SELECT max FROM json_each(?) c, tensor_stats(tensor_slice(?, ':,' || c.value))",
                     json.dumps(list(range(256))), ref) == array.max(0).tolist()
    assert bytes_read() - before < 10 * array.nbytes


def test_columns_are_read_with_no_room_for_a_scratch_file(db, monkeypatch):
    monkeypatch.setenv("TMPDIR", "absent")
    array = counting(3000, 64)
    ref, order = shuffled_columns(db, db.ref_of(array), 64)
    assert np.array_equal(db.array(ref), array[:, order])


def test_a_value_outside_the_columns_need_not_fit_a_cast(db):
    array = counting(4000, 65) % 1000
    array[:, 64] = 1e9
    cast = db.one("SELECT tensor_reshape(tensor_cast(tensor_transpose(?), 'float16'), '[65,40,100]')",
                  db.ref_of(array))
    ref = db.one("SELECT tensor_transpose(tensor_slice(?, ':64, :, :99'))", cast)
    assert np.array_equal(db.array(ref), array.T.reshape(65, 40, 100)[:64, :, :99].T)


def test_a_tensor_stored_as_thousands_of_columns(db):
    array = counting(700, 2000)
    builders.write_v2("cut", {"w": (array.shape, [((0, i), array[:, i:i + 1]) for i in range(2000)])})
    assert_read_in_few_passes(db, db.ref("cut", "w"), array, 6)


def test_values_of_a_tall_transposition_take_a_few_passes(db):
    array = counting(20_000, 64)
    ref = db.one("SELECT tensor_transpose(?)", db.ref_of(array))
    before = bytes_read()
    assert db.column("SELECT value FROM tensor_values(?)", ref) == array.T.ravel().tolist()
    assert bytes_read() - before < 10 * array.nbytes


def test_a_mean_of_many_inputs_in_mixed_orders(db):
    arrays = np.random.default_rng(0).integers(0, 99, (64, 150, 170)).astype("f4")
    refs = [db.ref_of(array.copy("CF"[i % 2])) for i, array in enumerate(arrays)]
    assert np.array_equal(db.array(db.one("SELECT tensor_mean(?)", json.dumps(refs))), arrays.mean(0))


def test_a_ref_is_compared_with_a_checkpoints_tensor_of_its_name(db):
    np.savez("a", v=1, w=2)
    ref, sql = db.ref("a.npz", "w"), "SELECT name, status FROM tensor_diff(?, ?)"
    assert db.rows(sql, ref, "a.npz") == [("w", "same"), ("v", "added")]
    assert db.rows(sql, "a.npz", ref) == [("v", "removed"), ("w", "same")]
