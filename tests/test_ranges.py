"""Formats opened on a range of a larger file, through tests/c/ranges.c, and zips read by need."""

import io
import os
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import builders
from support import BUILD, FIXTURES, bytes_read, fixture, patch

PROGRAM = BUILD / "ranges"
START = 1237  # aligned to nothing
SOURCES = [
    "safetensors/dtypes.safetensors", "pytorch/views.pt", "pytorch/views-legacy.pt", "pytorch/script.pt",
    "pytorch/training.pt", "gguf/little.gguf", "gguf/big.gguf", "gguf/quantized.gguf", "onnx/model.onnx",
    "lone.npy", "stored.npz", "deflated.npz"]
FORMATS = {".safetensors": "safetensors", ".pt": "pytorch", ".gguf": "gguf", ".onnx": "onnx",
           ".npy": "numpy", ".npz": "numpy"}


@pytest.fixture(params=SOURCES)
def source(request, db):
    arrays = {"a": np.arange(600.0).reshape(20, 30).T, "b": np.arange(7, dtype=">i2")}
    np.save("lone.npy", arrays["a"])
    np.savez("stored.npz", **arrays)
    np.savez_compressed("deflated.npz", **arrays)
    return Path(request.param) if Path(request.param).exists() else FIXTURES / request.param


def embedded(source, *option, before=START, after=5000, cut=0, name="outer"):
    """The program's lines. What is cut from the range is still there in the file."""
    content = source.read_bytes()
    Path(name).write_bytes(b"\xa5" * before + content + b"\xa5" * after)
    command = [PROGRAM, name, before, len(content) - cut, FORMATS[source.suffix], *option]
    return subprocess.check_output(list(map(str, command)), text=True).splitlines()


@pytest.mark.parametrize("before, after", [(START, 5000), (START, 0), (0, 5000)])
def test_a_range_reads_as_the_file_does(db, source, before, after):
    *tensors, metadata = embedded(source, before=before, after=after)
    expected = db.rows("SELECT t.hash, (SELECT offset FROM slices(t.ref)) FROM tensors(?) t", source)
    assert len(tensors) == len(expected) > 0
    for line, (digest, offset) in zip(tensors, expected):
        assert line.split()[1] == str(digest)
        assert offset is None or int(line.split()[0]) == before + offset
    assert metadata == db.one("SELECT metadata FROM checkpoints(?)", source)


def test_what_follows_a_range_never_completes_it(source):
    assert any("error: " in line and "truncated" in line for line in embedded(source, cut=65))


def test_the_checksum_of_a_range_is_honoured(source):
    crc = zlib.crc32(source.read_bytes())
    assert embedded(source, crc) == embedded(source)
    [line] = embedded(source, crc ^ 1)
    assert "checksum mismatch" in line


def test_a_compressed_range_is_refused(source):
    assert embedded(source, "deflated") == ["error: it is compressed inside another file; unpack it"]


def test_a_range_has_no_siblings(db):
    model = FIXTURES / "onnx/external.onnx"
    assert any("inside an archive never leads to" in line for line in embedded(model))
    first = FIXTURES / "gguf/split-00001-of-00003.gguf"
    assert any(line.startswith("flaw: its header promises") for line in embedded(first, name=first.name))


def write_many_storages(path, count, size):
    with zipfile.ZipFile(path, "w") as archive:
        tensor, key = builders.pickled_tensor([size // 4], [1], size // 4), builders.pickled_string
        items = b"".join(tensor.replace(key("0"), key(str(i))) for i in range(count))
        archive.writestr("archive/data.pkl", b"\x80\x02(" + items + b"l.")
        for i in range(count):
            member = zipfile.ZipInfo(f"archive/data/{i}")
            member.extra = b"FB" + struct.pack("<H", i % 60) + bytes(i % 60)
            archive.writestr(member, np.full(size // 4, i, "<f4").tobytes())


def test_a_torch_zip_lists_by_its_directory_and_its_pickle(db):
    write_many_storages("many.pt", 2000, 8192)
    with zipfile.ZipFile("many.pt") as archive:
        needed = os.path.getsize("many.pt") - archive.start_dir + archive.filelist[0].file_size
    before = bytes_read()
    assert db.one("SELECT count(*) FROM tensors('many.pt')") == 2000
    assert bytes_read() - before < 3 * needed  # the pickle is read again for its checksum
    content = Path("many.pt").read_bytes()
    for name, offset in db.rows("SELECT name, offset FROM slices('many.pt')"):
        assert content[offset:offset + 8192] == np.full(2048, int(name), "<f4").tobytes()


def test_a_damaged_local_header_spoils_only_its_tensor(db):
    write_many_storages("many.pt", 3, 16)
    with zipfile.ZipFile("many.pt") as archive:
        patch("many.pt", archive.getinfo("archive/data/1").header_offset + 28, b"\xff\xff")
    assert db.codes("many.pt") == [("1", "malformed")]
    db.refuses("member 'archive/data/1'", "SELECT offset FROM slices('many.pt')")
    assert db.array(db.ref("many.pt", "2")).tolist() == [2] * 4


def test_torchscript_may_start_with_an_array(db):
    array = io.BytesIO()
    np.save(array, np.arange(3))
    with zipfile.ZipFile(fixture("pytorch/script.pt")) as old, zipfile.ZipFile("script", "w") as new:
        new.writestr(old.namelist()[0].split("/")[0] + "/extra/mean.npy", array.getvalue())
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert db.hashes("script") == db.hashes(fixture("pytorch/script.pt"))
