import json

import numpy as np
import pytest

import builders
from support import fixture

WRITERS = [builders.write_v1, builders.write_v2]


@pytest.mark.parametrize("seed", range(60))
def test_random_partitions_are_put_together(db, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 9, random.integers(1, 5))
    array = random.integers(-300, 300, shape).astype(random.choice(list(builders.TF_DTYPES)))
    partition = builders.random_partition(random, array, random.integers(1, 40))
    compress = builders.snappy_literal if seed % 3 == 0 else None
    WRITERS[seed % 2]("cut", {"w": partition}, compress=compress)
    builders.write_v2("recut", {"w": builders.random_partition(random, array, 5)}, shards=3)

    assert db.one("SELECT data FROM tensors('cut')") == array.tobytes()
    assert [(tuple(json.loads(start)), data) for start, data in db.rows(
        "SELECT start, data FROM slices('cut')")] == [
            (start, part.tobytes()) for start, part in partition[1]]
    assert db.rows("SELECT status, differing FROM tensor_diff('cut', 'recut')") == [("same", 0)]
    turned = db.one("SELECT tensor_transpose(ref) FROM tensors('cut')")
    assert np.array_equal(db.array(turned), array.T)


@pytest.mark.parametrize("write", WRITERS)
def test_slices_larger_than_a_chunk(db, write):
    array = np.random.default_rng(0).integers(-2**40, 2**40, (300, 400))
    write("cut", {"w": (array.shape, [((0, 150), array[:, 150:]), ((0, 0), array[:, :150])])})
    assert db.rows("SELECT min, max, data FROM tensor_stats('cut')") == [
        (array.min(), array.max(), array.tobytes())]
    assert db.one("SELECT value FROM tensor_values('cut', 'w') WHERE position = 100003") \
        == array.flat[100003]


@pytest.mark.parametrize("source", ["v1/partitioned.ckpt", "v2/partitioned"])
def test_a_slice_says_where_it_is(db, source):
    rows = db.dicts("SELECT *, data FROM slices(?) WHERE name = 'weights'", fixture(source))
    assert sorted(row["spec"] for row in rows) == [
        "0,2:0,3", "0,2:3,4", "2,1:0,5", "2,4:5,2", "3,3:0,5"]
    assert [row["slice"] for row in rows] == list(range(5))
    for row in rows:
        with open(row["shard"], "rb") as shard:
            assert shard.read()[row["offset"]:][:row["bytes"]] == row["data"]
        assert row["crc"] == (None if "v1" in source else
                              int.from_bytes(builders.masked_crc(row["data"]), "little"))


def test_an_unpartitioned_tensor_has_one_slice(db):
    assert db.rows("SELECT name, start, shape, spec, bytes FROM slices(?) WHERE name IN"
                   " ('scalar', 'strings') ORDER BY 1", fixture("v1/dtypes.ckpt")) == [
        ("scalar", "[]", "[]", "", 4), ("strings", "[0,0]", "[2,2]", "-:-", 209)]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("rows, words", [
    ([(0, 3), (5, 3)], "gap"), ([(0, 5), (3, 5)], "overlap"), ([(0, 4), (2, 4)], "overlap"),
    ([(0, 6), (6, 4)], "outside")])
def test_slices_must_cover_the_tensor_once(db, write, rows, words):
    write("bad", {"w": ((8,), [((start,), np.zeros(size, "f4")) for start, size in rows]),
                  "fine": np.ones(1, "f4")})
    db.refuses(f"bad: tensor 'w': .*{words}", "SELECT data FROM tensors('bad')")
    assert db.one("SELECT value FROM tensors('bad') WHERE name = 'fine'") == 1
    assert db.codes("bad") == [("w", "coverage")]
