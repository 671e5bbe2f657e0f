"""Orbax beyond what test_formats.py asks of every format: runs, roles, mishaps and hostile files."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ocdbt_builder as ocdbt
from builders import crc32c
from support import EXTENSION, FIXTURES, IS_SANITIZED, Database, bytes_read, fixture, flip

FLOATS = np.arange(1, 5, dtype="f4")
PARAMETERS = json.loads((FIXTURES / "orbax/parameters.json").read_text())
ZSTD = {"id": "zstd"}


def zstd_frame(data=b"", repeats=0, window_log=17):
    """Raw blocks, and then blocks of 128 KiB of zeros. It doesn't state its size."""
    size = 1 << 17
    blocks = [(0, len(data[at:at + size]), data[at:at + size]) for at in range(0, len(data), size)]
    blocks += [(1, size, b"\0")] * repeats
    return b"\x28\xb5\x2f\xfd\0" + bytes([window_log - 10 << 3]) + b"".join(
        (length << 3 | kind << 1 | (number == len(blocks))).to_bytes(3, "little") + content
        for number, (kind, length, content) in enumerate(blocks, 1))


def zarray(shape=(4,), chunks=None, **changes):
    return json.dumps({"zarr_format": 2, "shape": shape, "chunks": chunks or shape, "dtype": "<f4",
                       "order": "C", "compressor": None, "fill_value": None} | changes).encode()


def save(files, folder="c", has_every_chunk=True):
    leaf = {"key_metadata": [{"key": "w"}], "value_metadata": {"value_type": "jax.Array"}}
    record = {"tree_metadata": {"('w',)": leaf}, "store_array_data_equal_to_fill_value": has_every_chunk}
    for name, data in ({"_METADATA": json.dumps(record).encode()} | files).items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)


def save_chunks(array, chunks, folder="c"):
    keys = {b"w/.zarray": zarray(array.shape, chunks, compressor=ZSTD)}
    padded = np.pad(array, [(0, -size % step) for size, step in zip(array.shape, chunks)], constant_values=9)
    for index in np.ndindex(*(size // step for size, step in zip(padded.shape, chunks))):
        part = padded[tuple(slice(i * step, (i + 1) * step) for i, step in zip(index, chunks))]
        keys[b"w/" + ".".join(map(str, index)).encode()] = zstd_frame(part.tobytes())
    save(ocdbt.files_of(keys), folder)


@pytest.mark.parametrize("source, count", PARAMETERS.items())
def test_roles_give_the_count_of_parameters(db, source, count):
    path = fixture(f"orbax/{source}")
    assert db.one("SELECT sum(elements) FROM tensors(?) WHERE role = 'model'", path) == count
    assert db.column("SELECT DISTINCT role FROM tensors(?) WHERE name LIKE '%.mu.%'", path) == ["optimizer"]


def test_a_run_means_its_latest_finished_step(db, copy):
    copy("orbax/run", "run")
    shutil.copytree("run/10", "run/11.orbax-checkpoint-tmp")
    assert db.rows("SELECT file, number FROM checkpoints('run')") == [
        ("run/9/state", 9), ("run/10/state", 10)]
    for source in ("run", "run/10", "run/10/state/_METADATA", "run/10/state/manifest.ocdbt"):
        assert db.column("SELECT DISTINCT file FROM tensors(?)", source) == ["run/10/state"]
    assert db.column("SELECT DISTINCT file FROM tensors('run/**')") == ["run/9/state", "run/10/state"]
    assert db.column("SELECT file FROM checkpoints('run', true)") == ["run/9/state", "run/10/state"]
    shutil.rmtree("run/11.orbax-checkpoint-tmp")
    assert db.codes("run") == []


@pytest.mark.parametrize("source", [".", "run", "r*", "run/11.orbax-checkpoint-tmp"])
@pytest.mark.parametrize("item", [None, "state.orbax-checkpoint-tmp", "state"])
def test_a_check_reports_a_step_that_never_finished(db, copy, source, item):
    copy("orbax/run", "run")
    os.mkdir("run/11.orbax-checkpoint-tmp")
    if item:
        shutil.copytree("run/10/state", f"run/11.orbax-checkpoint-tmp/{item}")
    [(file, code, problem)] = db.rows("SELECT file, code, problem FROM tensor_check(?)", source)
    assert (file, code) == ("run/11.orbax-checkpoint-tmp", "truncated") and "never finished" in problem


def test_a_check_reports_an_item_that_never_finished(db, copy):
    copy("orbax/run/9/state", "run/9/state")
    copy("orbax/run/10/state", "run/10/state.orbax-checkpoint-tmp-3")
    assert db.rows("SELECT file, code FROM tensor_check('run')") == [
        ("run/10/state.orbax-checkpoint-tmp-3", "truncated")]


def test_a_step_that_has_lost_an_item(db, copy):
    copy("orbax/run", "run")
    shutil.rmtree("run/10/config")
    assert db.codes("run") == []
    record = json.loads(Path("run/10/_CHECKPOINT_METADATA").read_text())
    record["item_handlers"]["ema"] = record["item_handlers"]["state"]
    Path("run/10/_CHECKPOINT_METADATA").write_text(json.dumps(record))
    [(file, code, problem)] = db.rows("SELECT file, code, problem FROM tensor_check('run')")
    assert (file, code) == ("run/10/state", "missing_shard") and "'ema'" in problem
    assert db.hashes("run") == db.hashes(fixture("orbax/run"))


def test_metadata(db):
    metadata = json.loads(db.one("SELECT metadata FROM checkpoints(?)", fixture("orbax/ocdbt-zarr3")))
    assert metadata["custom_metadata"] == {"loss": "NaN", "note": 'a "NaN"'}
    assert (metadata["strings"], metadata["use_zarr3"]) == ({"note": "hello"}, True)
    assert db.one("SELECT metadata ->> '$.values.epoch' FROM checkpoints(?)", fixture("orbax/old")) == 3


def test_each_chunk_is_a_slice(db):
    source = fixture("orbax/processes")
    whole = db.array(db.ref(source, "w"))
    rows = db.rows("SELECT start, shape, data FROM slices(?)", source)
    assert len(rows) == 12
    for start, shape, data in rows:
        box = tuple(slice(first, first + size) for first, size in zip(json.loads(start), json.loads(shape)))
        assert data == whole[box].tobytes()


@pytest.mark.parametrize("other", ["ocdbt-zarr3", "files-zarr2", "files-zarr3"])
def test_every_layout_holds_the_same(db, other):
    assert db.column("SELECT DISTINCT status FROM tensor_diff(?, ?)", fixture("orbax/ocdbt-zarr2"),
                     fixture(f"orbax/{other}")) == ["same"]


@pytest.mark.parametrize("chunks", [(600, 128), (250, 700), (256, 300), (1, 700)])
def test_large_chunks_shared_among_threads(db, chunks):
    array = np.random.default_rng(0).standard_normal((600, 700), np.float32)
    other = array.copy()
    other[::7, ::5] += 1
    save_chunks(array, chunks)
    save_chunks(other, chunks, "alike")
    save_chunks(other, (300, 350), "resharded")
    [row] = db.rows("SELECT mean, std, max FROM tensor_stats('c')")
    assert row == pytest.approx((array.mean(dtype="f8"), array.std(dtype="f8"), array.max()), 1e-4)
    for folder in ("alike", "resharded"):
        assert db.one("SELECT differing FROM tensor_diff('c', ?)", folder) == (array != other).sum()
    ref = db.ref("c", "w")
    assert np.array_equal(db.array(db.one("SELECT tensor_transpose(?)", ref)), array.T)
    part = db.one("SELECT tensor_slice(?, '200:300, 290:')", ref)
    assert np.array_equal(db.array(part), array[200:300, 290:])


def test_statistics_inflate_each_frame_once(db):
    save_chunks(np.ones((2048, 1024), "f4"), (2048, 64))
    before = bytes_read()
    assert db.rows("SELECT mean, std FROM tensor_stats('c')") == [(1, 0)]
    assert bytes_read() - before < 1.1 * os.path.getsize("c/values")


def test_rows_that_lie_in_many_frames(db):
    array = np.arange(1024 * 40 * 32, dtype="f4").reshape(1024, -1)
    save_chunks(array, (1024, 32))
    rows = db.column("SELECT r.data FROM json_each(?) i, tensors(tensor_slice(?, i.value)) r",
                     json.dumps([str(row) for row in reversed(range(1024))]), db.ref("c", "w"))
    assert b"".join(reversed(rows)) == array.tobytes()


@pytest.mark.skipif(IS_SANITIZED, reason="sanitizers take memory of their own")
def test_the_windows_of_many_frames_are_not_held_at_once(db):
    frames = {f"w/0.{column}": zstd_frame(repeats=32, window_log=21) for column in range(32)}
    save({"w/.zarray": zarray((4096, 8192), (4096, 256), compressor=ZSTD)} | frames)
    run = subprocess.run(["sqlite3", ":memory:", f".load '{EXTENSION}'", "SELECT hash FROM tensors('c')",
                          ".shell grep VmHWM /proc/$PPID/status"], capture_output=True, text=True, check=True)
    assert int(re.search(r"VmHWM:\s*(\d+)", run.stdout)[1]) < 64 * 1024


def test_a_hundred_thousand_chunks(db):
    array = np.arange(100_000, dtype="f4").reshape(250, 400)
    save(ocdbt.files_of({b"w/.zarray": zarray(array.shape, (1, 1))} | {
        b"w/%d.%d" % index: value.tobytes() for index, value in np.ndenumerate(array)}))
    assert db.one("SELECT data FROM tensors('c')") == array.tobytes()
    assert db.rows("SELECT max, zeros FROM tensor_stats('c')") == [(99_999, 1)]


def test_absent_chunks_cost_nothing(db):
    size = 1 << 25
    save({"w/.zarray": zarray((size, size), (1, 1)), "w/5.7": FLOATS[:1].tobytes()}, has_every_chunk=False)
    assert db.one("SELECT count(*) FROM slices('c')") == 5
    db.refuses("16 GiB", "SELECT mean FROM tensor_stats('c')")


def largest_file(folder):
    return max(Path(folder).iterdir(), key=os.path.getsize)


def remove(path):
    return lambda: shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)


def replace(path, old, new):
    return lambda: Path(path).write_bytes(Path(path).read_bytes().replace(old, new))


MISHAPS = [
    ("files-zarr2", remove("c/params.rows/1.0"), "params.rows", "missing_shard", r"chunk at \[2,0\]"),
    ("files-zarr3", remove("c/params.rows/c/1"), "params.rows", "missing_shard", r"chunk at \[2,0\]"),
    ("files-zarr2", remove("c/params.rows"), "params.rows", "missing_shard", "its array is missing"),
    ("old", remove("c/params.kernel"), "params.kernel", "missing_shard", "its array is missing"),
    ("processes", remove("c/ocdbt.process_1"), "w", "missing_shard", "ocdbt.process_1.*missing"),
    ("nnx", remove("c/manifest.ocdbt"), None, "missing_shard", "never finished"),
    ("nnx", lambda: flip("c/manifest.ocdbt", 30), None, "checksum", "manifest.ocdbt"),
    ("nnx", lambda: flip(largest_file("c/d"), 99), None, "checksum", "OCDBT node"),
    ("nnx", lambda: os.truncate(largest_file("c/d"), 99), None, "truncated", "it has 99"),
    ("nnx", lambda: os.truncate("c/_METADATA", 99), None, "malformed", "_METADATA"),
    ("files-zarr3", lambda: flip("c/step/c", -9), "step", "checksum", "index of its shard"),
    ("files-zarr2", lambda: os.truncate("c/params.rows/1.0", 40), "params.rows", "malformed", "ends early"),
    ("files-zarr2", lambda: os.truncate("c/params.rows/1.0", 0), "params.rows", "truncated", "it has 0"),
    ("old", lambda: flip("c/params.kernel/0.1", -6), "params.kernel", "malformed", "gzip data"),
    ("files-zarr2", replace("c/step/.zarray", b"zstd", b"blosc"), "step", "unsupported", "compression"),
    ("files-zarr2", replace("c/step/.zarray", b"shape", b"shap"), "step", "malformed", "'shape'")]


@pytest.mark.parametrize("source, spoil, name, code, words", MISHAPS)
def test_mishaps(db, copy, source, spoil, name, code, words):
    copy(f"orbax/{source}", "c")
    spoil()
    assert set(db.codes("c")) == {(name, code)}
    db.refuses(words, "SELECT hash FROM tensors('c')")


@pytest.mark.parametrize("path", ["params.rows/1.0", "params.rows/.zarray", "_METADATA"])
def test_a_pointer_in_place_of_a_file(db, copy, path):
    (copy("orbax/files-zarr2", "c") / path).write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    assert [code for _, code in db.codes("c")] == ["lfs_pointer"]


def test_a_save_that_never_finished(db, copy):
    copy("orbax/run/10", "10")
    record = json.loads(Path("10/_CHECKPOINT_METADATA").read_text())
    Path("10/_CHECKPOINT_METADATA").write_text(json.dumps(record | {"commit_timestamp_nsecs": None}))
    copy("orbax/processes", "11.orbax-checkpoint-tmp-0")
    for source in ("10", "11.orbax-checkpoint-tmp-0"):
        [(code, problem)] = db.rows("SELECT code, problem FROM tensor_check(?)", source)
        assert code == "truncated" and "never finished" in problem


@pytest.mark.parametrize("source", ["nnx", "files-zarr2"])
def test_arrays_outlive_the_record_of_their_tree(db, copy, source):
    os.remove(copy(f"orbax/{source}", "c") / "_METADATA")
    assert db.codes("c") == [(None, "missing_shard")]
    assert db.hashes("c") == db.hashes(fixture(f"orbax/{source}"))


@pytest.mark.parametrize("count", [4, 400])
def test_a_ref_notices_another_save(db, count):
    save_chunks(np.ones(count, "f4"), (count,))
    ref = db.ref("c", "w")
    save_chunks(np.zeros(count, "f4"), (count,))
    Database().refuses("changed", "SELECT data FROM tensors(?)", ref)


@pytest.mark.parametrize("target", ["c", "c/checkpoint", "c/params.kernel/0.0", "c/params.kernel/.zarray"])
def test_its_files_are_never_overwritten(db, copy, target):
    copy("orbax/old", "c")
    db.refuses("is a folder|a part of the checkpoint|in the way",
               "SELECT tensor_write(?, json_object('w', ?), ?)", target, db.ref_of(FLOATS),
               '{"format": "safetensors", "overwrite": true}')
    assert db.hashes("c") == db.hashes(fixture("orbax/old"))


def test_links_that_lead_round_in_circles(db):
    save({"w/.zarray": zarray(), "w/0": FLOATS.tobytes()})
    for name in "ab":
        os.symlink("..", f"c/w/{name}")
    assert db.rows("SELECT name, data FROM tensors('c')") == [("w", FLOATS.tobytes())]


def tree(*nodes, height=0, **options):
    """The last node is the root."""
    root = (sum(map(len, nodes[:-1])), len(nodes[-1]))
    return {"manifest.ocdbt": ocdbt.manifest(root, height, **options), "nodes": b"".join(nodes)}


def compressed(frame, shape=(4,)):
    return {"w/.zarray": zarray(shape, compressor=ZSTD), "w/0": frame}


def shard(entries, shape=(4,), chunks=(4,)):
    little = {"name": "bytes", "configuration": {"endian": "little"}}
    settings = {"chunk_shape": chunks, "codecs": [little], "index_codecs": [little, "crc32c"]}
    description = {"zarr_format": 3, "shape": shape, "data_type": "float32", "chunk_key_encoding": "default",
                   "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
                   "codecs": [{"name": "sharding_indexed", "configuration": settings}]}
    index = struct.pack(f"<{len(entries)}Q", *entries)
    return {"w/zarr.json": json.dumps(description).encode(),
            "w/c/0": FLOATS.tobytes() + index + struct.pack("<I", crc32c(index))}


LEAF = ocdbt.leaf({b"w/.zarray": zarray(), b"w/0": FLOATS.tobytes()})
HOSTILE = [
    ("leads out", tree(LEAF, path=b"../c/nodes")),
    ("leads out", tree(ocdbt.leaf({b"w/0": (0, 16)}, b"/absent"))),
    ("two parents", tree(LEAF, ocdbt.interior(1, dict.fromkeys([b"a", b"b"], (0, len(LEAF)))), height=1)),
    ("two parents", tree(ocdbt.interior(1, {b"": (0, len(ocdbt.interior(1, {b"": (0, 1)})))}), height=1)),
    ("not of the height", tree(LEAF, height=3)),
    ("out of order", tree(ocdbt.leaf({b"b": b"", b"a": b""}))),
    ("no room", tree(ocdbt.framed(ocdbt.NODE, b"\0\0" + ocdbt.column([1 << 60])))),
    ("impossible length", tree(ocdbt.framed(ocdbt.NODE, b"\0\0\2\x09\1\1ab"))),
    ("beyond the limit", tree(ocdbt.framed(ocdbt.NODE, zstd_frame(repeats=9000), method=1))),
    ("version 1", tree(ocdbt.framed(ocdbt.NODE, b"", version=1))),
    ("numbered manifests", tree(LEAF, kind=1)),
    ("truncated", tree(ocdbt.leaf({b"w/.zarray": (0, 1 << 62)}, b"nodes"))),
    ("too long", compressed(zstd_frame(FLOATS.tobytes(), repeats=9000))),
    ("too long", compressed(zstd_frame(FLOATS.tobytes()) + b"more")),
    ("ends early", compressed(zstd_frame(FLOATS[:3].tobytes()))),
    ("limit of 8 MiB", compressed(zstd_frame(FLOATS.tobytes(), window_log=30))),
    ("truncated", compressed(zstd_frame(FLOATS.tobytes()), shape=(1 << 40,))),
    ("holds 20 bytes, but needs 16", {"w/.zarray": zarray(), "w/0": bytes(20)}),
    ("don't suit", {"w/.zarray": zarray(chunks=(0,))}),
    ("don't suit", {"w/.zarray": zarray(chunks=(2, 2))}),
    ("order of axes", {"w/.zarray": zarray(order="F")}),
    ("filter", {"w/.zarray": zarray(filters=[{"id": "delta"}])}),
    ("is missing", {"w/.zarray": zarray((1 << 50,), (1,))}),
    ("is missing", {"w/.zarray": zarray(), "w/00": FLOATS.tobytes()}),
    ("is missing", shard([2**64 - 1] * 2)),
    ("outside its shard", shard([2**64 - 8, 16])),
    ("don't suit", shard([0, 16], chunks=(3,))),
    ("truncated", shard([0, 16], (1 << 50,), (1,)))]


@pytest.mark.parametrize("words, files", HOSTILE, ids=[words for words, _ in HOSTILE])
def test_hostile_files(db, words, files):
    save(files)
    db.refuses(f"^c.*{words}", "SELECT hash FROM tensors('c')")
    assert db.codes("c")


@pytest.mark.parametrize("changes", [{"fill_value": 5}, {"dtype": "|O"}])
def test_values_are_never_guessed(db, changes):
    save({"w/.zarray": zarray(chunks=(2,), **changes), "w/0": bytes(8)}, has_every_chunk=False)
    assert db.codes("c") == [("w", "unsupported")]
