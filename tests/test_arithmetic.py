"""The arithmetic on refs, against NumPy."""

import json
import operator

import numpy as np
import pytest

from support import bytes_read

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
    ((0, 3), (3,)), ((1, 1), (0,)), ((700, 333), (333,)), ((700, 1), (700, 333)), ((3, 1), (200_000,)),
    ((100_000, 3), (3,)), ((100_000, 3), (100_000, 1)), ((40, 50, 60), (50, 1))])
def test_broadcasting(db, name, shapes):
    a, b = sample(shapes[0]), sample(shapes[1], seed=1)
    assert_holds(db, call(db, name, db.ref_of(a), db.ref_of(b)), computed(name, a, b))


@pytest.mark.parametrize("first", ["f2", "f4", "f8", "i1", "u2", "i4", "u8", "?"])
@pytest.mark.parametrize("second", ["f2", "f4", "i8"])
def test_the_result_is_float32_unless_an_input_is_wider(db, first, second):
    a, b = sample((3, 2500), first), sample(2500, second, 1)
    assert_holds(db, call(db, "div", db.ref_of(a), db.ref_of(b)), computed("div", a, b))


@pytest.mark.parametrize("number", [0.1 + 0.2, 1 / 3, -0.0, 5e-324, 1.7976931348623157e308, 1e22, 2**53 - 1, -7,
                                    np.inf, -np.inf])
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


@pytest.mark.parametrize("words, expression", [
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
