"""Keras's files and other HDF5. test_formats.py compares their values with h5py's."""

import json
import os
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import FIXTURES, bytes_read, fixture, flip, patch

MODELS = json.loads((FIXTURES / "hdf5/models.json").read_text())
WEIGHTS = "model.weights.h5"
NOWHERE = b"\xff" * 8


def own_copy(name):
    return Path(shutil.copy(fixture(f"hdf5/{name}"), Path(name).name))


def codes(db, source):
    return {code for _, code in db.codes(source)}


def zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def message(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<HH4x", kind, len(body)) + body


class Builder:
    """An HDF5 file of superblock 0, whose groups hold link messages."""

    def __init__(self):
        self.content = bytearray(96)

    def add(self, data):
        self.content += data
        return len(self.content) - len(data)

    def object(self, *messages):
        body = b"".join(messages)
        return self.add(struct.pack("<BxHII4x", 1, len(messages), 1, len(body)) + body)

    def group(self, links):
        return self.object(message(2, bytes(2) + NOWHERE * 2), *(
            message(6, struct.pack("<BBH", 1, 1, len(name)) + name.encode() + struct.pack("<Q", address))
            for name, address in links))

    def dataset(self, shape, layout, *others):
        """Of uint8."""
        space = struct.pack(f"<BB6x{len(shape)}Q", 1, len(shape), *shape)
        return self.object(message(1, space), message(3, struct.pack("<B3xIHH", 0x10, 1, 0, 8)),
                           message(8, layout), *others)

    def contiguous(self, size, address):
        return self.dataset([size], struct.pack("<BBQQ", 3, 1, address, size))

    def save(self, root, path="m.h5"):
        self.content[:72] = (b"\x89HDF\r\n\x1a\n" + struct.pack("<5xBB9xQ", 8, 8, 0) + NOWHERE
                             + struct.pack("<Q", len(self.content)) + NOWHERE + struct.pack("<QQ", 0, root))
        Path(path).write_bytes(self.content)


@pytest.mark.parametrize("source", MODELS)
def test_roles_give_the_count_of_keras(db, source):
    assert db.one("SELECT sum(elements) FROM tensors(?) WHERE role = 'model'",
                  fixture(f"hdf5/{source}")) == MODELS[source]["parameters"]


@pytest.mark.parametrize("source", ["keras2.h5", "legacy.h5"])
def test_the_old_layout_has_the_names_that_keras_shows(db, source):
    assert sorted(db.column("SELECT name FROM variables(?) WHERE role = 'model'",
                            fixture(f"hdf5/{source}"))) == sorted(MODELS[source]["names"])


def test_a_shared_layer_is_a_copy_and_a_namesake_is_not(db):
    assert db.column("SELECT name FROM variables(?) WHERE role = 'copy'",
                     fixture("hdf5/keras2-untrained.h5")) == ["shared/bias", "shared/kernel"]


def test_the_new_layout_names_the_layer(db):
    assert db.rows("SELECT name, variable, role FROM tensors(?)", fixture("hdf5/unzipped")) == [
        ("layers/dense/vars/0", "head/0", "model"), ("layers/dense/vars/1", "head/1", "model"),
        ("optimizer/vars/0", "sgd/0", "optimizer"), ("optimizer/vars/1", "sgd/1", "optimizer")]
    names = db.column("SELECT name FROM tensors(?) WHERE role = 'optimizer'", fixture("hdf5/sharded"))
    assert names == [f"optimizer/vars/{number}" for number in range(len(names))] and len(names) > 10


@pytest.mark.parametrize("source, name, version", [
    ("nested.keras", "nested", "3"), ("unzipped", "small", "3"), ("legacy.h5", "small", "3"),
    ("keras2.h5", "nested", "2"), ("keras2.keras", "nested", "2")])
def test_metadata_has_the_config(db, source, name, version):
    metadata = json.loads(db.one("SELECT metadata FROM checkpoints(?)", fixture(f"hdf5/{source}")))
    assert (metadata["config"]["config"]["name"], metadata["keras_version"][0]) == (name, version)


def test_a_config_in_a_heap_and_one_that_is_not_json(db):
    config = "SELECT metadata ->> 'config' FROM checkpoints(?)"
    assert json.loads(db.one(config, fixture("hdf5/types-latest.h5"))) == {"name": "n" * 5000}
    zipped("m.keras", {"config.json": '{"a": NaN}', WEIGHTS: own_copy("rivals.weights.h5").read_bytes()})
    assert db.one(config, "m.keras") == '{"a": NaN}'


def test_what_the_callbacks_write(db, copy):
    copy("hdf5", "h")
    assert db.rows("SELECT number, error FROM checkpoints('h/run')") == [(1, None), (2, None)]
    assert db.rows("SELECT file, number FROM checkpoints('h/backup')") == [
        ("h/backup/latest.weights.h5", None), ("h/backup/latest.weights.h5.bkp", None)]
    assert db.hashes("h/backup") == db.hashes("h/run/m.02*") != db.hashes("h/run/m.01*")
    assert db.codes("h/backup") == db.codes("h/run") == []


@pytest.mark.parametrize("folder, file", [
    ("unzipped", ""), ("sharded", "/model.weights.json"), ("pretrained", "/tf_model.h5.index.json")])
def test_a_folder_is_one_checkpoint(db, copy, folder, file):
    copy(f"hdf5/{folder}", "m")
    for source in ("m", "**"):
        assert db.rows("SELECT file, number FROM checkpoints(?)", source) == [(f"m{file}", None)]


def test_pretrained_shards_need_no_index(db, copy):
    copy("hdf5/pretrained", "m")
    indexed = db.hashes("m")
    os.remove("m/tf_model.h5.index.json")
    assert db.hashes("m") == indexed


def test_a_shard_that_is_lost_or_from_another_save(db, copy):
    copy("hdf5/sharded", "m")
    shutil.copy(fixture(f"hdf5/unzipped/{WEIGHTS}"), "m/model_00000.weights.h5")
    assert codes(db, "m") == {"index_mismatch"}
    db.refuses("lacks it", "SELECT * FROM tensors('m')")
    copy("hdf5/sharded", "n")
    os.remove("n/model_00001.weights.h5")
    assert codes(db, "n") == {"missing_shard"}


@pytest.mark.parametrize("text", [b"", b'{"metadata": {"tot', b'{"weight_map": {"/vars', bytes(100)])
def test_a_damaged_index_of_any_name_is_reported(db, copy, text):
    copy("hdf5/sharded", "m")
    os.remove("m/model.weights.json")
    for shard in os.listdir("m"):
        os.rename(f"m/{shard}", f"m/{shard.replace('model', 'net')}")
    Path("m/net.weights.json").write_bytes(text)
    Path("m/class.weights.json").write_text("[0.5, 2]")
    assert db.column("SELECT file FROM tensor_check('m')") == ["m/net.weights.json"]


def test_a_shard_stays_in_its_folder(db):
    Path("model.weights.json").write_text('{"weight_map": {"/vars": ["../m.h5"]}}')
    db.refuses("outside its own folder", "SELECT * FROM tensors('model.weights.json')")


@pytest.mark.parametrize("target", [
    "sharded/model_00001.weights.h5", "pretrained/tf_model-00001-of-00002.h5"])
def test_no_shard_is_overwritten(db, copy, target):
    copy("hdf5", "h")
    before = Path("h", target).read_bytes()
    db.refuses("a part of|one shard of", "SELECT tensor_write(?, json_object('w', ?), ?)", f"h/{target}",
               db.ref_of(np.ones(2)), '{"format": "npz", "overwrite": true}')
    assert Path("h", target).read_bytes() == before


@pytest.mark.parametrize("source, compression", [
    ("keras2.h5", zipfile.ZIP_DEFLATED), ("types-latest.h5", zipfile.ZIP_DEFLATED),
    ("chunks-latest.h5", zipfile.ZIP_STORED)])
def test_zipped_again_or_as_a_blob(db, source, compression):
    path = own_copy(source)
    zipped("m.keras", {WEIGHTS: path.read_bytes()}, compression)
    assert db.hashes("m.keras") == db.hashes(Path("m.keras").read_bytes()) == db.hashes(path)
    assert db.codes("m.keras") == []


def test_the_sum_of_a_zip_guards_every_tensor(db):
    path = own_copy("nested.keras")
    kernel = db.one("SELECT data FROM tensors(?) WHERE name = 'layers/dense_1/vars/0'", path)
    ref = db.ref(path, "optimizer/vars/1")
    shutil.copy(next(FIXTURES.glob("hdf5/run/*")), path)
    db.refuses("changed", "SELECT data FROM tensors(?)", ref)
    flip(own_copy("nested.keras"), path.read_bytes().index(kernel))
    db.refuses("checksum mismatch", "SELECT data FROM tensors(?) WHERE name = 'optimizer/vars/1'", path)
    db.refuses("checksum mismatch", "SELECT * FROM tensor_stats(?) LIMIT 1", path)
    assert codes(db, path) == {"checksum"}


def test_an_archive_is_read_once(db):
    builder, size = Builder(), 100_000
    arrays = np.random.default_rng(0).integers(0, 256, (300, size), np.uint8)
    links = [(str(number), builder.contiguous(size, builder.add(arrays[number].tobytes())))
             for number in np.random.default_rng(1).permutation(len(arrays))]
    builder.save(builder.group(links))
    zipped("m.keras", {WEIGHTS: Path("m.h5").read_bytes()})
    start = bytes_read()
    assert db.one("SELECT count(*) FROM tensors('m.keras')") == len(arrays)
    assert bytes_read() - start < arrays.size / 20
    assert db.column("SELECT mean FROM tensor_stats('m.keras')") == pytest.approx(arrays.mean(1))
    assert bytes_read() - start < arrays.size * 1.1


@pytest.mark.parametrize("source, signature", [
    *(("chunks-latest.h5", name) for name in "OHDR BTHD BTLF FAHD FADB EAHD EAIB EADB FRHP FHDB".split()),
    ("pages.h5", "EASB"), ("types-latest.h5", "\x89HDF\r\n\x1a\n\3\b\b\0")])
def test_the_checksums_of_structures(db, source, signature):
    path = own_copy(source)
    flip(path, path.read_bytes().index(signature.encode("latin1")) + 13)
    assert "checksum mismatch" in db.one("SELECT problem FROM tensor_check(?)", path)
    db.refuses("checksum mismatch", "SELECT data FROM tensors(?)", path)


def test_the_checksum_of_a_chunk(db):
    path = own_copy("chunks-earliest.h5")
    values = db.one("SELECT data FROM tensors(?) WHERE name = 'summed'", path)
    flip(path, path.read_bytes().index(values[5:10]))
    assert db.codes(path) == [("summed", "checksum")]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_save_that_never_finished(db, libver):
    assert codes(db, fixture(f"hdf5/spoilt/unclosed-{libver}.h5.partial")) == {"truncated"}


def test_a_file_that_is_too_short_or_too_long(db):
    path = own_copy("types-earliest.h5")
    size = path.stat().st_size
    patch(path, size, b"more")
    assert codes(db, path) == {"trailing_bytes"}
    os.truncate(path, size - 1)
    db.refuses(f"{size} bytes are needed, but it has {size - 1}", "SELECT * FROM tensors(?)", path)


def test_a_weight_that_a_layer_lists_is_absent(db):
    path = own_copy("legacy.h5")
    path.write_bytes(path.read_bytes().replace(b"head/kernel", b"head/colour"))
    assert codes(db, path) == {"graph_mismatch"}


def test_nothing_outside_the_file_is_read(db):
    path = own_copy("spoilt/unread.h5")
    Path("outside.bin").write_bytes(b"abcd")
    shutil.copy(path, "outside.h5")
    assert db.rows("SELECT name, dtype, data, hash IS NULL FROM tensors(?)", path) == [
        ("bytes", "unknown(|S3)", None, 1), ("external", "uint8", None, 1), ("lzf", "float32", None, 1),
        ("plain", "int64", np.arange(3).tobytes(), 0), ("record", "unknown(compound)", None, 1),
        ("text", "unknown(|S)", None, 1), ("virtual", "int64", None, 1)]
    assert db.codes(path) == [(name, "unexamined") for name in ("external", "lzf", "record", "virtual")]
    assert db.column("SELECT name FROM tensor_diff(?1, ?1) WHERE status = 'same'", path) == ["plain"]


def test_pickled_weights_are_refused(db):
    zipped("m.keras", {"config.json": "{}", "metadata.json": "{}", "model.weights.npz": ""})
    assert codes(db, "m.keras") == {"unsupported"}


def looping_header(builder):
    here = len(builder.content) + 16
    return builder.object(message(16, struct.pack("<QQ", here, 24)))


def overlapping_datasets(builder):
    address = builder.add(bytes(100_000))
    return builder.group([(str(number), builder.contiguous(100_000, address)) for number in range(100)])


def chunked(builder, size, chunk_size, tree, *others):
    layout = struct.pack("<BBBQII", 3, 2, 2, tree, chunk_size, 1)
    return builder.group([("w", builder.dataset([size], layout, *others))])


def tree_node(builder, level, children, size=1):
    keyed = b"".join(struct.pack("<II16xQ", size, 0, child) for child in children)
    return builder.add(b"TREE" + struct.pack("<BBH", 1, level, len(children)) + NOWHERE * 2 + keyed)


def tree_of_many_paths(builder):
    node = tree_node(builder, 0, [])
    for level in range(1, 60):
        node = tree_node(builder, level, [node, node])
    return chunked(builder, 1, 1, node)


def inflating_chunk(size):
    deflate = message(11, struct.pack("<BBHHH", 2, 1, 1, 0, 0))
    return lambda builder: chunked(builder, size, size, tree_node(builder, 0, [0], 50), deflate)


def deep_groups(builder):
    group = builder.group([])
    for _ in range(100):
        group = builder.group([("n" * 1000, group)])
    return group


@pytest.mark.parametrize("build, words", [
    (looping_header, "loop or overlap"), (overlapping_datasets, "loop or overlap"),
    (tree_of_many_paths, "loop or overlap"), (deep_groups, "limit of 64 KiB"),
    (inflating_chunk(2**29), "impossible size"), (inflating_chunk(2**31), "limit of 1 GiB"),
    (inflating_chunk(100), "corrupt"),
    (lambda builder: chunked(builder, 2, 1, tree_node(builder, 0, [0, 1])), "two chunks"),
    (lambda builder: chunked(builder, 2**50, 1, 2**64 - 1), "limit is 16 GiB"),
    (lambda builder: builder.group([("w", builder.contiguous(2**40, 0))]), "HDF5 data ends"),
    (lambda builder: builder.group([("w", 0), ("w", 8)]), "two links"),
    (lambda builder: builder.group([("a/b", 0)]), "impossible name")])
def test_hostile_files(db, build, words):
    builder = Builder()
    builder.save(build(builder))
    db.refuses(f"m.h5: .*{words}", "SELECT * FROM tensor_stats('m.h5')")
