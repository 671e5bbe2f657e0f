"""The arithmetic on refs, against NumPy."""

import json
import operator

import numpy as np
import pytest

from support import Database, bytes_read, fixture

OPERATORS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def call(db, name, *arguments):
    return db.one(f"SELECT tensor_{name}({', '.join('?' * len(arguments))})", *arguments)


def assert_holds(db, ref, wanted):
    got = db.array(ref)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_array_equal(got, wanted)


def computed(name, *sides):
    is_wide = any(isinstance(side, np.ndarray) and not np.can_cast(side.dtype, "float32") for side in sides)
    return np.asarray(OPERATORS[name](*(np.asarray(side, "f8" if is_wide else "f4") for side in sides)))


def sample(shape, dtype="float32", seed=0):
    values = np.random.default_rng(seed).standard_normal(shape) * 20
    return np.asarray(values if np.dtype(dtype).kind in "fi" else abs(values) // 10).astype(dtype)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("shapes", [
    ((7, 5), (7, 5)), ((7, 5), (5,)), ((7, 1), (1, 5)), ((), (3,)), ((), ()), ((2, 1, 4), (3, 1)),
    ((0, 3), (3,)), ((1, 1), (0,)), ((700, 333), (333,)), ((700, 1), (700, 333)), ((3, 1), (300_000,)),
    ((100_000, 3), (3,)), ((100_000, 3), (100_000, 1)), ((40, 50, 60), (50, 1))])
def test_broadcasting(db, name, shapes):
    a, b = sample(shapes[0]), sample(shapes[1], seed=1)
    assert_holds(db, call(db, name, db.ref_of(a), db.ref_of(b)), computed(name, a, b))


@pytest.mark.parametrize("first", ["f2", "f4", "f8", "i1", "u2", "i4", "u8", "?"])
@pytest.mark.parametrize("second", ["f2", "f4", "i8"])
def test_the_result_is_float32_unless_an_input_is_wider(db, first, second):
    a, b = sample((3, 2500), first), sample(2500, second, 1)
    assert_holds(db, call(db, "div", db.ref_of(a), db.ref_of(b)), computed("div", a, b))


@pytest.mark.parametrize("number", [0.1 + 0.2, 1 / 3, -0.0, 5e-324, 1.7976931348623157e308, 1e22, -7,
                                    2**53 - 1, np.inf, -np.inf])
def test_numbers_survive_exactly(db, number):
    ones = db.ref_of(np.ones(1))
    for ref in (call(db, "mul", ones, number), call(db, "mul", number, ones),
                call(db, "literal", number, "float64")):
        assert db.array(ref).tobytes() == np.float64(number).tobytes()


def test_numbers_as_text_and_on_both_sides(db):
    a = sample(5)
    assert_holds(db, call(db, "sub", " 0.25 ", db.ref_of(a)), np.float32(0.25) - a)
    assert_holds(db, call(db, "add", db.ref_of(a), "NaN"), a + np.float32("nan"))
    assert_holds(db, call(db, "div", 1, 3), computed("div", 1, 3))
    assert_holds(db, call(db, "add", call(db, "div", 1, 4), call(db, "div", 3, 4)), np.ones((), "f4"))


def test_every_nan_has_the_same_bits(db):
    a = np.array([0, np.inf, -np.nan] * 50, "float32")
    ref = db.ref_of(a)
    assert set(db.array(call(db, "div", ref, ref)).view("u4")) == {0x7FC00000}


@pytest.mark.parametrize("turn", ["?", "tensor_transpose(?)"])
def test_a_chain_reads_each_input_once(db, turn):
    arrays = [sample((1000, 1000), seed=seed) for seed in range(2)]
    base, tuned = (db.one(f"SELECT {turn}", db.ref_of(array)) for array in arrays)
    ref = call(db, "add", base, call(db, "mul", 0.5, call(db, "sub", tuned, base)))
    before = bytes_read()
    got = db.array(ref)
    assert bytes_read() - before < 1.1 * 2 * arrays[0].nbytes
    wanted = arrays[0] + np.float32(0.5) * (arrays[1] - arrays[0])
    np.testing.assert_array_equal(got, wanted if turn == "?" else wanted.T)


def test_a_row_that_is_broadcast_is_read_once(db):
    matrix, row = sample((100, 20_000)), sample(20_000)
    ref = call(db, "add", db.ref_of(matrix), db.ref_of(row))
    before = bytes_read()
    assert_holds(db, ref, matrix + row)
    assert bytes_read() - before < 1.1 * matrix.nbytes


def test_a_formula_too_long_to_fuse(db):
    arrays = [sample(3000, seed=seed) for seed in range(256)]
    pairs = [(call(db, "mul", db.ref_of(a), i), a * np.float32(i)) for i, a in enumerate(arrays)]
    while len(pairs) > 1:
        pairs = [(call(db, "sub", a[0], b[0]), a[1] - b[1]) for a, b in zip(pairs[::2], pairs[1::2])]
    assert_holds(db, *pairs[0])


def test_a_ref_that_doubles_is_computed_once_and_then_refused(db):
    a = sample(2_000_000)
    ref = db.ref_of(a)
    for _ in range(16):
        ref = call(db, "add", ref, ref)
    assert_holds(db, ref, a * np.float32(2**16))
    db.refuses("limit of 100000", "SELECT tensor_add(?1, ?1)", ref)


@pytest.mark.parametrize("values, dtype", [
    ([[1, 2], [3, 4]], "int8"), (7, "float16"), ([], "float32"), ([[], []], "int32"), ([True, False], "bool"),
    ([2**63 - 1, -2**63], "int64"), ([0.1, 16777217], "float32"), ([1.5, 2], "complex64"), ([3.0], "uint8"),
    (["NaN", "Infinity", "-Infinity"], "float64")])
def test_literals(db, values, dtype):
    assert_holds(db, call(db, "literal", json.dumps(values), dtype), np.array(values, dtype))


def test_a_literal_takes_a_shape(db):
    assert_holds(db, call(db, "literal", 2, "int16", "[300, 1000]"), np.full((300, 1000), 2, "int16"))
    assert_holds(db, call(db, "literal", "[1, 2]", "int16", "[2, 1]"), np.array([[1], [2]], "int16"))


def test_a_literal_is_a_source_for_every_table(db):
    ref = call(db, "literal", "[[1, 2], [3, 6]]", "float32")
    assert db.one("SELECT mean FROM tensor_stats(?)", ref) == 3
    assert db.rows("SELECT format, tensors, error FROM checkpoints(?)", ref) == [("literal", 1, None)]
    assert db.codes(ref) == []
    assert db.one("SELECT status FROM tensor_diff(?1, ?1)", ref) == "same"
    for table in ("tensors", "slices", "variables", "checkpoints", "tensor_values",
                  "tensor_histogram"):
        db.rows(f"SELECT * FROM {table}(?)", ref)
    for target in ("out.safetensors", "out.npz", "out"):
        db.one("SELECT tensor_write(?, json_object('w', ?))", target, ref)
        assert_holds(db, db.ref(target, "w"), np.array([[1, 2], [3, 6]], "float32"))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "i4"])
def test_nan_to_num(db, dtype):
    array = np.array([np.nan, 1.5, -np.inf, -0.0, np.inf, 1e-7] * 40).astype(dtype)
    ref = db.ref_of(array)
    assert db.array(call(db, "nan_to_num", ref)).tobytes() == np.nan_to_num(array, True, 0, 0, 0).tobytes()
    assert_holds(db, call(db, "nan_to_num", ref, 0.1), np.nan_to_num(array, True, 0.1, 0.1, 0.1))


@pytest.mark.parametrize("dtype, specials", [
    ("F8_E4M3", [0x7F, 0xFF]), ("F8_E5M2", [*range(0x7C, 0x80), *range(0xFC, 0x100)]),
    ("F8_E4M3FNUZ", [0x80])])
def test_nan_to_num_of_every_float8(db, dtype, specials):
    header = json.dumps({"w": {"dtype": dtype, "shape": [256], "data_offsets": [0, 256]}}).encode()
    with open("w.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + bytes(range(256)))
    data = db.one("SELECT data FROM tensors(tensor_nan_to_num(?))", db.ref("w.safetensors", "w"))
    assert data == bytes(0 if code in specials else code for code in range(256))


@pytest.mark.parametrize("shape, axis, count", [
    ((9, 4), 0, 5), ((9, 4), -1, 0), ((300, 2000), 0, 400), ((300, 2000), 1, 3000), ((3000, 700), 1, 3),
    ((2, 600_000), 1, 50_000), ((2, 600_000), 1, 9), ((30, 200, 7), 1, 100)])
@pytest.mark.parametrize("order", "CF")
def test_take(db, shape, axis, count, order):
    array = np.asarray(sample(shape), order=order)
    indices = np.random.default_rng(0).integers(-shape[axis], shape[axis], count)
    assert_holds(db, call(db, "take", db.ref_of(array), json.dumps(indices.tolist()), axis),
                 array.take(indices, axis))


def test_take_reads_columns_once_and_only_the_rows_that_it_needs(db):
    array = sample((1000, 2000))
    ref = db.ref_of(array)
    for indices, axis, most in ((range(1999, -1, -1), 1, 1.1), ((900, 3), 0, 0.01)):
        before = bytes_read()
        assert_holds(db, call(db, "take", ref, json.dumps(list(indices)), axis), array.take(indices, axis))
        assert bytes_read() - before < most * array.nbytes


def test_nested_takes_do_not_multiply_the_work(db):
    array = sample((20_000, 64))
    ref = db.ref_of(array)
    for seed in range(12):
        order = np.random.default_rng(seed).permutation(len(array))
        ref = call(db, "add", call(db, "take", ref, json.dumps(order.tolist()), 0), 1)
        array = array[order] + 1
    assert_holds(db, ref, array)


@pytest.mark.parametrize("spec, place, values", [
    ("3, 0:2", np.s_[3, 0:2], 5), ("", np.s_[:], -0.1), ("2:2", np.s_[2:2], 1), ("-1, -1", np.s_[-1, -1], 7),
    ("..., 4", np.s_[..., 4], sample(600, "f8")), ("10:500", np.s_[10:500], sample((1, 1, 300), "i1")),
    (":, 1:3", np.s_[:, 1:3], sample((600, 1), "f2"))])
def test_set(db, spec, place, values):
    array = sample((600, 300), "f2")
    ref = call(db, "set", db.ref_of(array), spec, values if np.isscalar(values) else db.ref_of(values))
    array[place] = values
    assert_holds(db, ref, array)


def test_set_keeps_a_wide_integer(db):
    assert_holds(db, call(db, "set", db.ref_of([1, 2]), "0", 2**63 - 1), np.array([2**63 - 1, 2]))


def test_integers_with_a_scale_give_their_real_values(db):
    with np.load(fixture("quantized/all.pt.npz")) as truths:
        for name in ("qint8.axis1", "qint32.whole", "quint4x2.whole", "permuted"):
            ref = db.ref(fixture("quantized/all.pt"), name)
            assert_holds(db, call(db, "sub", 1, ref), 1 - truths[name])
            assert_holds(db, call(db, "take", ref, "[-1]", 0), truths[name][-1:])


def test_blocks_give_their_real_values(db):
    refs = db.column("SELECT ref FROM tensors(?) WHERE dtype LIKE 'q%'", fixture("gguf/quantized.gguf"))
    assert refs
    for ref in refs:
        real = db.array(ref)
        assert_holds(db, call(db, "mul", ref, ref), real * real)
        assert_holds(db, call(db, "take", ref, "[5, 1]", -1), real[..., [5, 1]])
        assert_holds(db, call(db, "nan_to_num", ref), real)
        real[..., 0] = 2
        assert_holds(db, call(db, "set", ref, "..., 0", 2), real)


class Chains:
    """Random refs, each with the array that NumPy makes by the same steps."""

    def __init__(self, db, seed):
        self.db, self.rng = db, np.random.default_rng(seed)

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def stored(self, shape):
        array = sample(shape, self.pick(["f4", "f4", "f4", "f2", "f8", "i1", "i4"]), self.rng.integers(99))
        return self.db.ref_of(np.asarray(array, order=self.pick("CCF"))), array

    def beside(self, shape, earlier):
        """A number or a tensor that broadcasts to the shape."""
        alike = [pair for pair in earlier if pair[1].shape == shape]
        if alike and self.rng.random() < 0.4:
            return self.pick(alike)
        if self.rng.random() < 0.3:
            return (float(self.rng.standard_normal()),) * 2
        return self.stored([self.pick([size, size, 1]) for size in shape[self.pick([0, 0, 1]):]])

    def cut(self, shape):
        starts = [int(self.rng.integers(size // 3 + 1)) for size in shape]
        place = tuple(slice(start, size - start // 2) for start, size in zip(starts, shape))
        return ", ".join(f"{part.start}:{part.stop}" for part in place), place

    def step(self, ref, array, earlier):
        name = self.pick([*OPERATORS, *OPERATORS, "nan_to_num", "take", "set", "slice", "transpose",
                          "reshape", "concat", "cast"])
        axis = int(self.rng.integers(array.ndim))
        if name in OPERATORS:
            sides = [(ref, array), self.beside(array.shape, earlier)][::self.pick([1, -1])]
            return call(self.db, name, sides[0][0], sides[1][0]), computed(name, sides[0][1], sides[1][1])
        if name == "nan_to_num":
            arguments, result = [ref, 2], np.nan_to_num(array, True, 2, 2, 2)
        elif name == "take":
            indices = self.rng.integers(array.shape[axis], size=array.shape[axis])
            arguments, result = [ref, json.dumps(indices.tolist()), axis], array.take(indices, axis)
        elif name == "set":
            (spec, place), result = self.cut(array.shape), array.copy()
            values = sample(array[place].shape[axis:], array.dtype)
            arguments, result[place] = [ref, spec, self.db.ref_of(values)], values
        elif name == "slice":
            spec, place = self.cut(array.shape)
            arguments, result = [ref, spec], array[place]
        elif name == "transpose":
            axes = self.rng.permutation(array.ndim).tolist()
            arguments, result = [ref, json.dumps(axes)], array.transpose(axes)
        elif name == "reshape":
            shape = self.rng.permutation(array.shape).tolist()
            arguments, result = [ref, json.dumps(shape)], array.reshape(shape)
        elif name == "concat":
            shape = [*array.shape[:axis], 2, *array.shape[axis + 1:]]
            filler = call(self.db, "literal", 3, array.dtype.name, json.dumps(shape))
            arguments = [json.dumps([filler, ref]), axis]
            result = np.concatenate([np.full(shape, 3, array.dtype), array], axis)
        else:
            arguments, result = [ref, "float64"], array.astype("f8")
        return call(self.db, name, *arguments), result

    def chain(self):
        pairs = [self.stored(self.pick([(11,), (6, 9), (4, 3, 5), (3, 1, 4, 2), (500, 420), (60, 70, 50),
                                        (3, 90_000), (70_000, 4)]))]
        for _ in range(self.rng.integers(2, 10)):
            pairs.append(self.step(*pairs[-1], pairs))
        return pairs[-1]


@pytest.mark.parametrize("seed", range(200))
def test_random_chains(db, monkeypatch, seed):
    ref, array = Chains(db, seed).chain()
    assert_holds(db, ref, array)
    query = "SELECT t.hash, s.mean, s.nans FROM tensors(?1) t, tensor_stats(?1) s"
    row = db.rows(query, ref)
    assert row[0][2] == np.isnan(array).sum()
    finite = array[np.isfinite(array)].astype("f8")
    assert row[0][1] == (pytest.approx(finite.mean(), 1e-6, 1e-6 * finite.std()) if finite.size else None)
    monkeypatch.setenv("TENSORS_THREADS", "1" if seed % 2 else "7")
    assert Database().rows(query, ref) == row
    assert db.column("SELECT zeros FROM tensor_axis_stats(?, -1)", ref) \
        == (array == 0).reshape(-1, array.shape[-1]).sum(0).tolist()


@pytest.mark.parametrize("words, expression", [
    ("index 3 is outside axis 1", "tensor_take(?1, '[0, 3]', 1)"),
    ("index -3 is outside axis 0", "tensor_take(?1, '[-3]', 0)"),
    ("array of whole numbers", "tensor_take(?1, '[0.5]', 0)"),
    ("array of whole numbers", "tensor_take(?1, 1, 0)"),
    ("no axis 2", "tensor_take(?1, '[0]', 2)"),
    ("doesn't broadcast to the slice", "tensor_set(?1, '0', ?1)"),
    ("outside an axis", "tensor_set(?1, '2', 0)"),
    ("can't hold the value", "tensor_set(tensor_cast(?1, 'int8'), '0', 128)"),
    ("can't hold the value", "tensor_nan_to_num(tensor_cast(?1, 'float16'), 1e6)"),
    ("takes a number", "tensor_nan_to_num(?1, ?1)"),
    (r"don't broadcast.*\[2,3\].*\[3,2\]", "tensor_add(?1, tensor_transpose(?1))"),
    ("takes numbers, or refs", "tensor_mul(?1, 'two')"),
    ("takes numbers, or refs", "tensor_mul(?1, '1),2')"),
    ("takes numbers, or refs", "tensor_mul('[1]', ?1)"),
    ("is NULL", "tensor_sub(?1, NULL)"),
    ("no real numbers", "tensor_div(tensor_cast(?1, 'complex64'), 2)"),
    ("differ in length", "tensor_literal('[[1], [2, 3]]', 'int8')"),
    ("differ in length", "tensor_literal('[1, [2]]', 'int8')"),
    ("must be numbers", "tensor_literal('[null]', 'int8')"),
    ("can't hold the value 300", "tensor_literal('[300]', 'int8')"),
    ("not whole", "tensor_literal('[0.5]', 'int8')"),
    ("can't make string", "tensor_literal('1', 'string')"),
    ("JSON", "tensor_literal('[1', 'int8')"),
    ("can't take the shape", "tensor_literal('[1, 2]', 'int8', '[3]')"),
    ("negative", "tensor_literal('1', 'int8', '[-3]')")])
def test_refusals(db, words, expression):
    db.refuses(words, f"SELECT {expression} WHERE ?1 NOT NULL", db.ref_of(sample((2, 3))))
