"""A check reads each byte once, and finds all that it would in several passes."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

import builders
from scheme_builders import SCHEMES, build, save_file, save_model
from support import Database, bytes_read, flip, patch

SMALL_CHANGE = 1 << 16
# A thread that is put to sleep can fall behind the others, and then fetches its own share again.
LATE_THREADS = 0.15


def size_of(*files):
    return sum(map(os.path.getsize, files))


def check_once(db, source, size, spare=0):
    before = bytes_read()
    found = db.rows("SELECT name, code FROM tensor_check(?, true)", source)
    assert 0.99 * size <= bytes_read() - before < size * (1 + spare) + SMALL_CHANGE
    return found


def weights(count, elements):
    random = np.random.default_rng(0)
    return {f"w{n}": random.standard_normal(elements, "f4") for n in range(count)}


def cache(file, *commits):
    """Moves the file into a Hub's cache, and gives its blob."""
    blob = Path("models--o--m/blobs", hashlib.sha256(Path(file).read_bytes()).hexdigest())
    blob.parent.mkdir(parents=True, exist_ok=True)
    os.rename(file, blob)
    for commit in commits or "a":
        link = Path("models--o--m/snapshots", commit * 40, Path(file).name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../blobs/{blob.name}")
    return blob


def write(db, target, tensors):
    save_file("plain.safetensors", tensors)
    db.one("SELECT tensor_write(?, json_group_object(name, ref)) FROM tensors('plain.safetensors')", target)
    return sorted(Path().glob(f"{target}*"))


@pytest.mark.parametrize("threads", [1, 3, 32])
@pytest.mark.parametrize("target", ["model.safetensors", "model.npz", "model"])
def test_blobs(db, monkeypatch, target, threads):
    tensors = weights(20, 1_000_003)
    tensors["w13"][-1] = np.nan
    blobs = [cache(file) for file in write(db, target, tensors)]
    monkeypatch.setenv("TENSORS_THREADS", str(threads))
    spare = LATE_THREADS if threads > 1 else 0.01
    assert check_once(Database(), "models--o--m", size_of(*blobs), spare) == [("w13", "not_finite")]


def test_a_blob_that_lists_its_tensors_backwards(db):
    size, count = 4 << 20, 20
    header = {f"w{n}": {"dtype": "U8", "shape": [size], "data_offsets": [n * size, (n + 1) * size]}
              for n in reversed(range(count))}
    data = np.random.default_rng(0).bytes(size * count)
    Path("model.safetensors").write_bytes(builders.safetensors_bytes(header, data))
    blob = cache("model.safetensors")
    assert check_once(db, "models--o--m", size_of(blob), LATE_THREADS) == []


@pytest.mark.parametrize("offset", [1000, 3_000_000, -1])
def test_threads_on_shards_that_snapshots_share(db, offset):
    save_model("m", weights(6, 500_000), None, shards=3)
    blobs = [cache(file, *"abc") for file in sorted(Path("m").iterdir())]
    assert check_once(db, "models--o--m", size_of(*blobs), LATE_THREADS) == []
    flip(blobs[1], offset)
    assert db.codes("models--o--m") == [(None, "checksum")] * 3


def test_each_snapshot_has_the_findings_of_their_blob(db):
    save_file("model.safetensors", weights(2, 500_000) | {"bad": np.float32([1, np.inf])})
    blob = cache("model.safetensors", *"ab")
    assert check_once(db, "models--o--m", size_of(blob)) == [("bad", "not_finite")] * 2


@pytest.mark.parametrize("scheme", SCHEMES)
def test_scales(db, scheme):
    parts, settings, _ = build(scheme, 2048, 4096)
    save_model("m", parts, settings)
    size = size_of("m/model.safetensors")
    db.rows("SELECT count(*) FROM tensor_check('m')")
    before = bytes_read()
    assert db.codes("m") == []
    assert size <= bytes_read() - before < size + 20_000
    assert check_once(db, "m", size) == []


def test_nested_scales_that_overflow(db):
    parts, settings, _ = build("nf4-double", 64, 128)
    for name in ("fc.weight.nested_absmax", "fc.weight.nested_quant_map"):
        parts[name] = np.full_like(parts[name], 1e30)
    save_model("m", parts, settings)
    assert db.codes("m") == [("fc.weight", "malformed")]


@pytest.mark.parametrize("is_cached", [False, True])
def test_weights_that_end_in_zeros(db, is_cached):
    save_file("model.safetensors", weights(1, 100_000) | {"fresh": np.zeros(2_000_000, "f4")})
    file = cache("model.safetensors") if is_cached else "model.safetensors"
    assert check_once(db, ".", size_of(file), 0.01) == []


@pytest.mark.parametrize("target", ["model.safetensors", "model"])
def test_a_file_that_was_filled_with_zeros(db, target):
    files = write(db, target, weights(4, (1000, 1000)))
    patch(files[0], -10_000_100, bytes(10_000_100))
    found = check_once(db, target, size_of(*files), 0.04)
    assert found and {code for _, code in found} == {"zero_filled"}


def test_a_tensor_that_fails_its_checksum(db):
    files = write(db, "model", weights(4, 1_000_000))
    flip(files[0], 6_000_000)
    assert check_once(db, "model", size_of(*files)) == [("w1", "checksum")]


def test_tied_weights(db):
    values = weights(1, 1_000_000)["w0"]
    values[7] = np.nan
    tensor = builders.pickled_tensor([values.size], [1], elements=values.size)
    entries = b"".join(builders.pickled_string(name) + tensor for name in ("embed", "head"))
    builders.write_torch("m.pt", b"}(" + entries + b"u", values.tobytes())
    assert check_once(db, "m.pt", size_of("m.pt")) == [("embed", "not_finite"), ("head", "not_finite")]


def test_the_search_for_a_zips_end_reads_no_member(db):
    """A distributed checkpoint has a zip for each chunk."""
    np.savez("m.npz", w=np.ones(100_000, "f4"))
    before = bytes_read()
    assert db.codes("m.npz") == []
    assert bytes_read() - before < size_of("m.npz") + 20_000
