import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import builders
from support import BUILD, FIXTURES, ROOT, Database, bytes_read, fixture


def files(db, source):
    return db.column("SELECT DISTINCT file FROM tensors(?)", source)


def save(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.save(file, [1])


@pytest.mark.parametrize("name, others", [
    ("tf1/model.ckpt-100", [".index", ".meta", ".data-00000-of-00001"]),
    ("tf1/old.ckpt", [".meta"]),
    ("v1/partitioned.ckpt", ["-00001-of-00002", "-?????-of-00002"]),
    ("keras3/exported", ["/", "//.", "/saved_model.pb", "/variables", "/variables/variables",
                         "/variables/variables.index", "/*"]),
    ("savedmodel/tf1-text", ["/saved_model.pbtxt"])])
def test_any_file_means_the_whole_checkpoint(db, name, others):
    for other in ["", *others]:
        assert files(db, fixture(name) + other) == [fixture(name)]


@pytest.mark.parametrize("source, name", [
    ("keras3/run", "keras3/run/ckpt-11"), ("keras3/run/checkpoint", "keras3/run/ckpt-11"),
    ("keras3/*/checkpoint", "keras3/run/ckpt-11"), ("keras3/tuned", "keras3/tuned/ckpt"),
    ("gguf/split-00002-of-00003.gguf", "gguf/split-00001-of-00003.gguf"),
    ("pytorch/sharded", "pytorch/sharded/pytorch_model.bin.index.json"),
    ("pytorch/sharded/*.bin", "pytorch/sharded/pytorch_model.bin.index.json"),
    ("pytorch/sharded/pytorch_model-00002-of-00002.bin",) * 2])
def test_what_a_source_means(db, source, name):
    assert files(db, fixture(source)) == [fixture(name)]


@pytest.mark.parametrize("recorded", [
    b'"{original}/ckpt-3"', b'"C:\\\\runs\\\\ckpt-3"', b'"gs://bucket/run/ckpt-3"', b"'../x/ckpt-3'"])
@pytest.mark.parametrize("start, end", [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_a_state_file_from_elsewhere(db, copy, recorded, start, end):
    copy("keras3/run", "moved")
    recorded = recorded.replace(b"{original}", fixture("keras3/run").encode())
    Path("moved/checkpoint").write_bytes(start + b"model_checkpoint_path: " + recorded + end)
    assert files(db, "moved") == ["moved/ckpt-3"]
    for file in Path("moved").glob("ckpt-3.*"):
        file.unlink()
    db.refuses("'ckpt-3', is not there.*ckpt-2, ckpt-4", "SELECT * FROM tensors('moved')")


def test_a_state_file_that_only_points_elsewhere(db):
    Path("checkpoint").write_text(f'model_checkpoint_path: "{fixture("v2/dtypes")}"')
    assert files(db, ".") == [fixture("v2/dtypes")]


def test_odd_folder_names(db, copy):
    name = "lr=[1,2] é's 100%"
    copy("keras3/run", name)
    assert files(db, name) == [f"{name}/ckpt-11"]
    assert len(files(db, f"{name}/*")) == 11
    ref = db.one("SELECT ref FROM tensors(?) WHERE variable = 'step'", name)
    assert db.one("SELECT value FROM tensors(?)", ref) == 110


@pytest.mark.parametrize("typed", ["./a b.npy", " a b.npy\r\n", '"a b.npy"', "\ufeffa b.npy",
                                   "'a b.npy'", "a b.npy/", "file://a b.npy"])
def test_paths_as_they_are_pasted(db, typed):
    save("a b.npy")
    assert files(db, typed) == ["a b.npy"]


def test_home(db, monkeypatch):
    monkeypatch.setenv("HOME", str(FIXTURES))
    assert files(db, "~/v2/dtypes") == [fixture("v2/dtypes")]


def test_globs_are_in_natural_order_and_skip_the_rest(db, copy):
    copy("keras3/run", "run")
    shutil.copy(fixture("graphdef/graph.pbtxt"), "run")
    Path("run/events.out.tfevents.1").write_bytes(b"\x18" + bytes(40))
    Path("run/config.json").write_text("{}")
    Path("run/train-00000-of-00002").write_bytes(b"records")
    every = [f"run/ckpt-{number}" for number in range(1, 12)]
    assert files(db, "run/*") == files(db, "**") == files(db, "r[st-v]n/*.index") == every
    assert files(db, "run/ckpt-?") == every[:9]
    assert files(db, "*/ckpt-2") == ["run/ckpt-2"]
    assert files(db, "ru*") == ["run/ckpt-11"]
    assert files(db, "run/*.pbtxt") == files(db, "run/g*") == ["run/graph.pbtxt"]
    assert db.rows("SELECT file, number FROM checkpoints('run')") == list(zip(every, range(1, 12)))


def test_a_trainer_that_is_writing(db, copy):
    copy("keras3/run", "run")
    Path("run/ckpt-12.index").touch()
    save("run/ckpt-13_temp/part-00000-of-00001.index", "run/ckpt-13.index.tempstate123",
         "run/model.npy.tmp", "run/.hidden.npy", "run/._model.npy")
    assert db.rows("SELECT count(*), group_concat(error) FROM checkpoints('run/**')") == [
        (12, "run/ckpt-12: run/ckpt-12.index: it is empty: 0 bytes")]
    db.refuses("ckpt-12.*empty", "SELECT * FROM tensors('run/*')")


def test_a_hugging_face_cache(db, copy):
    copy("safetensors/sharded", "blobs")
    copy("pytorch/sharded", "snapshot")
    for number, file in enumerate(sorted(Path("blobs").iterdir())):
        Path("snapshot", file.name).symlink_to(f"../{file.rename(f'blobs/{number:040}')}")
    shutil.copy(fixture("safetensors/dtypes.safetensors"), "snapshot/stray.safetensors")
    assert db.rows("SELECT DISTINCT file, count(*) FROM tensors('snapshot')") == [
        ("snapshot/model.safetensors.index.json", 4)]


def test_settings_beside_the_weights(db):
    shutil.copy(fixture("pytorch/training_args.bin"), ".")
    shutil.copy(fixture("safetensors/dtypes.safetensors"), "model.safetensors")
    assert files(db, ".") == ["model.safetensors"]


def test_a_lone_meta_file_is_a_graph(db):
    shutil.copy(fixture("tf1/renamed.meta"), ".")
    assert db.one("SELECT format FROM checkpoints('renamed.meta')") == "graphdef"
    assert db.one("SELECT count(*) FROM variables('renamed.meta')") == 9
    db.refuses("no such file", "SELECT * FROM tensors('renamed')")


def test_a_prefix_that_ends_in_a_long_step(db):
    shutil.copy(fixture("v1/dtypes.ckpt"), "export-50100-00000-of-00001")
    assert files(db, "export-50100") == ["export-50100"]


def test_an_index_hides_a_v1_file(db, copy):
    copy("v2", "both")
    shutil.copy(fixture("tf1/old.ckpt"), "both/dtypes")
    assert db.one("SELECT format FROM checkpoints('both/dtypes')") == "tf-v2"


def test_checkpoint_totals(db):
    np.savez("a.npz", a=np.zeros((2, 3), "f4"), b=np.zeros(4, "i2"))
    os.utime("a.npz", (0, 86400))
    assert db.rows("SELECT tensors, elements, bytes, shards, modified FROM checkpoints('a.npz')") \
        == [(2, 10, 32, 1, "1970-01-02 00:00:00")]


@pytest.mark.parametrize("source, words", [
    ("", "empty"), (None, "NULL"), ("a\0b", "NUL"), ("x" * 5000, "too long"),
    ("nothing", "nothing: no such file"), ("no*", "no checkpoint matches"),
    ("ftp://127.0.0.1/model", "of URLs, only"), ("runs\\a", "separated by /"),
    ("runs/a", "start the same way: a1.npy, a2.npy"),
    ("runs", r"2 checkpoints \(a1.npy, a2.npy\).*'runs/\*'"), (".", "no checkpoint directly")])
def test_a_source_that_means_nothing(db, source, words):
    save("runs/a1.npy", "runs/a2.npy")
    db.refuses(words, "SELECT * FROM tensors(?)", source)


@pytest.mark.parametrize("content, words", [
    (b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (b"\n<!DOCTYPE html><p>secret", "HTML"), (b"\x1f\x8b\x08secret", "gzip.*unpack"),
    (b"\x89HDF\r\n\x1a\nsecret", "HDF5"), (b"lmggsecret", "GGML"),
    (b"PK\5\6" + bytes(18), "zip.*unpack"), (b"secret: hunter2\n", "not a checkpoint"),
    (b'{"secret": 1}', "not a checkpoint")])
def test_other_files_are_called_what_they_are(db, content, words):
    Path("model").write_bytes(content)
    assert "secret" not in db.refuses(f"^model: .*{words}", "SELECT * FROM tensors('model')")
    db.refuses(f"^BLOB: .*{words}", "SELECT * FROM tensors(?)", content)


def test_a_folder_of_an_unread_format(db):
    Path("model.ggml").write_bytes(b"lmgg")
    db.refuses("model.ggml.*GGML", "SELECT * FROM tensors('.')")


def test_pipes_devices_and_loops_hang_nothing(db):
    save("a/good.npy")
    os.mkfifo("a/pipe")
    os.symlink("/dev/zero", "a/device")
    os.symlink("loop", "a/loop")
    os.symlink("..", "a/up")
    assert files(db, "**") == ["a/good.npy"]
    for name in ("pipe", "device", "loop"):
        os.rename(f"a/{name}", f"a/{name}.pt")
        db.refuses(f"a/{name}.pt: ", "SELECT * FROM tensors(?)", f"a/{name}.pt")
    assert db.one("SELECT count(error) FROM checkpoints('a')") == 3


def test_a_stored_table_outlives_its_connection_and_its_file(db):
    save("it's.npy", "other.npy")
    first = Database("store.db")
    first.execute("CREATE VIRTUAL TABLE m USING tensors('it''s.npy')")
    first.execute("CREATE VIRTUAL TABLE d USING tensor_diff(\"it's.npy\", b = 'other.npy')")
    first.close()
    second = Database("store.db")
    assert second.rows("SELECT source, file, value FROM m") == [("it's.npy", "it's.npy", 1)]
    second.refuses("made with the source", "SELECT * FROM m WHERE source = 'other.npy'")
    assert second.one("SELECT status FROM d") == "same"
    second.refuses("may not be modified", "DELETE FROM m")
    second.refuses("arguments", "CREATE VIRTUAL TABLE x USING tensors('a', 'b')")
    os.remove("it's.npy")
    second.refuses("no such file", "SELECT * FROM m")
    second.execute("DROP TABLE m")


def test_sources_know_no_format_by_name():
    text = "".join(path.read_text() for path in (ROOT / "ext/source").glob("*.[ch]"))
    assert set(re.findall(r'#include "format/(.*)"', text)) == {"open.h", "registry.h"}
    assert not re.findall(r'(?i)\w+_format\b|\.index\b|"checkpoint"|_temp\b|tempstate|state.file|tensorflow'
                          r"|saved_?model|safetensors|torch|gguf|onnx", text)


@pytest.mark.skipif(BUILD.name != "build", reason="it links the objects with the default flags")
def test_a_folder_format_is_one_file_and_a_line_in_the_registry(db):
    registry = (ROOT / "ext/format/registry.c").read_text()
    Path("registry.c").write_text(registry.replace("X(gguf_format)", "X(gguf_format) X(toy_format)"))
    rule = (f"toy: ; $(COMPILE) -shared {Path.cwd()}/registry.c tests/formats/toy.c"
            f" $(filter-out %/registry.o,$(OBJECTS)) $(LIBRARIES) -o {Path.cwd()}/tensors.so")
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={BUILD}", "--eval", rule, "toy"], check=True)
    save("run/a.npy", "run/toy/inside.npy", "run/toy/chunks/deeper/0.npy")
    Path("run/toy/MANIFEST").write_bytes(b"abc")
    Path("run/b.h5").write_bytes(b"\x89HDF\r\n")
    assert db.one("SELECT count(*) FROM checkpoints('run/**')") == 4

    toy = Database(extension=str(Path.cwd() / "tensors"))
    assert toy.rows("SELECT file, data FROM tensors('run/toy')") == [("run/toy", b"abc")]
    assert files(toy, "run/toy/*") == files(toy, "**/MANIFEST") == ["run/toy"]
    every = ["run/a.npy", "run/b.h5", "run/toy"]
    assert files(toy, "run/**") == toy.column("SELECT file FROM checkpoints('run')") == every
    assert toy.array(toy.ref("run/toy", "bytes")).tobytes() == b"abc"
    toy.close()


def test_only_its_variables_are_a_savedmodels_own(db, copy):
    copy("keras3/exported", "m")
    save("m/beside.npy", "m/checkpoints/a.npy", "m/variables/below/b.npy")
    assert files(db, "**") == ["m", "m/beside.npy", "m/checkpoints/a.npy"]
    assert files(db, "**/*.index") == ["m"]


@pytest.mark.parametrize("original, suffix, kind", [
    ("safetensors/dtypes.safetensors", ".bin", "safetensors"),
    ("pytorch/sharded/pytorch_model-00001-of-00002.bin", ".safetensors", "pytorch")])
def test_the_content_of_its_shards_decides_a_sets_format(db, original, suffix, kind):
    shutil.copy(fixture(original), "shard" + suffix)
    hashes = db.hashes(fixture(original))
    Path("m.bin.index.json").write_text(json.dumps({"weight_map": dict.fromkeys(hashes, "shard" + suffix)}))
    assert db.rows("SELECT format, error FROM checkpoints('.')") == [(kind, None)]
    assert db.hashes(".") == hashes


@pytest.mark.parametrize("other", [np.zeros(0, "i4"), np.zeros((0, 2), "f4")])
def test_an_empty_tensor_is_no_alias_of_another_kind(db, other):
    tensors = {"a": np.zeros(0, "f4"), "a/.ATTRIBUTES/VARIABLE_VALUE": other}
    builders.write_v2("m", tensors)
    assert db.column("SELECT name FROM tensors('m')") == list(tensors)


def bytes_read_by(db, sql, *values):
    before = bytes_read()
    rows = db.rows(sql, *values)
    return rows, bytes_read() - before


def test_a_set_of_shards_is_claimed_once(db):
    save("a.npy")
    for shard in range(500):
        Path(f"train-{shard:05}-of-00500").write_bytes(b"r" * 1000)
    rows, size = bytes_read_by(db, "SELECT file FROM checkpoints('.')")
    assert rows == [("a.npy",)] and size < 500 * 1000 * 1.5


@pytest.mark.parametrize("sql", [
    "SELECT count(*) FROM tensors('*')",
    "SELECT count(*) FROM checkpoints('.') c, tensors(c.file)",
    "SELECT count(*) FROM tensors('*') t, tensor_stats(t.ref)"])
def test_many_sharded_checkpoints_in_one_folder(db, sql):
    for shard in range(2):
        builders.write_v1(f"shard{shard}", {f"w{shard}": np.float32([shard])})
        for step in range(2000):
            os.link(f"shard{shard}", f"m-{step}-{shard:05}-of-00002")
        os.remove(f"shard{shard}")
    rows, size = bytes_read_by(db, sql)
    assert rows == [(4000,)] and size < 4000 * 30 * os.path.getsize("m-0-00000-of-00002")


def write_listing(path, count):
    entry = '"t%d":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    header = ("{" + ",".join(entry % i for i in range(count)) + "}").encode()
    Path(path).write_bytes(len(header).to_bytes(8, "little") + header)
    return len(header)


def test_lookups_across_listings_that_outgrow_the_first_budget(db):
    size = write_listing("a", 100_000)
    os.mkdir("run")
    for step in range(12):
        os.link("a", f"run/{step}.safetensors")
    rows, read = bytes_read_by(
        db, "SELECT count(*) FROM tensors('a') x CROSS JOIN tensors('run/*') y"
            " WHERE y.name = x.name AND x.name LIKE 't_'")
    assert rows == [(10 * 12,)] and read < 12 * 3.5 * size


@pytest.mark.parametrize("inner", [
    "SELECT count(*) FROM tensors('b') y JOIN variables('c') z USING (name) WHERE y.name = x.name",
    "SELECT count(*) FROM tensors('b') y, tensors('c') z WHERE y.name = x.name AND z.name = x.name",
    "SELECT (SELECT count(*) FROM tensors('c') WHERE name = y.name) FROM tensors('b') y WHERE name = x.name"])
def test_a_correlated_subquery_over_two_tables_parses_each_once(db, inner):
    size = sum(write_listing(path, 2000) for path in "abc")
    rows, read = bytes_read_by(db, f"SELECT sum(({inner})) FROM tensors('a') x")
    assert rows == [(2000,)] and read < 1.5 * size
