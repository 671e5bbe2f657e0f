"""Ill-formed and hostile files are refused, naming the file and the cause, in bounded memory."""

import json
import os
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders as b
from builders import field, pickled_tensor
from support import EXTENSION, FIXTURES, IS_SANITIZED

FLOATS = np.ones(4, "f4")
CASES = {}


def case(words, name, content):
    CASES[name] = words, content if callable(content) else lambda: Path("bad").write_bytes(content)


def entry(shape=(4,), dtype=1, shard=0, offset=0, size=16, data=FLOATS.tobytes(), **options):
    fields = field(1, dtype) + field(2, b.shape_message(shape)) + field(3, shard) + field(4, offset)
    fields += field(5, size) + b"\x35" + b.masked_crc(data)
    return lambda: b.write_index("bad", {b"w": fields}, [data], **options)


def nested(number, depth, inner=b""):
    heads, size = [], len(inner)
    for _ in range(depth):
        heads.append(b.varint(number << 3 | 2) + b.varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads)) + inner


def safetensors(data=bytes(16), **changes):
    return b.safetensors_bytes(
        {"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]} | changes}, data)


def npy(header, version=b"\1\0"):
    return b"\x93NUMPY" + version + struct.pack("<H", len(header)) + header.encode() + bytes(16)


def torch(pickle, **options):
    return lambda: b.write_torch("bad", pickle, **options)


def saved_variable(variable):
    def write():
        os.makedirs("bad/variables")
        b.write_v2("bad/variables/variables", {})
        Path("bad/saved_model.pb").write_bytes(field(2, field(7, field(1, field(7, variable)))))
    return write


def zip_bomb():
    with zipfile.ZipFile("bad", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", npy("{'descr':'<f4','fortran_order':False,'shape':(4,)}"))
        archive.filelist[0].file_size = 2**31


def index_json(weight_map):
    return json.dumps({"weight_map": weight_map}).encode()


case("rank|dimensions|axes", "rank", entry([1] * 65))
case("negative", "negative size", entry([-2, -2]))
case("limit|elements", "overflow", entry([2**32, 2**32, 4]))
case("16 bytes", "size", entry([5]))
case("shard 7 of 1", "shard", entry(shard=7))
case("truncated", "offset", entry(offset=2**40))
case("negative", "negative offset", entry(offset=-1))
case("lengths", "string lengths", entry([1], 7, data=b.varint(2**31).ljust(16, b"x")))
case("newer version", "version", entry(header=field(2, 5)))
case("limit", "shards", entry(header=field(1, 2**30)))
case("(?i)snappy", "snappy", entry(compress=lambda body: b.varint(2**32 - 1) + body))
case("values|bytes", "v1 count",
     lambda: b.write_v1("bad", {"w": FLOATS}, lambda array: b.typed_values(array[1:])))
case("PREFIX.index", "lone index", (FIXTURES / "v2/dtypes.index").read_bytes())
case("limit is 16 GiB", "fill", field(1, 1) + field(2, b.shape_message([2**40])))
case("needs 16", "content", field(1, 1) + field(2, b.shape_message([4])) + field(4, b"abc"))
case("truncated", "cut graph", (FIXTURES / "graphdef/graph.pb").read_bytes()[:-30])
case("truncated", "cut text", (FIXTURES / "graphdef/graph.pbtxt").read_bytes()[:-30])
case("nested", "deep text", b"node { " + b"x { " * 100_000)
case("line 2", "text", b'node {\n name: }')
case("nested.* 16", "components", saved_variable(nested(8, 17)))
case("nested", "deep components", saved_variable(nested(8, 20_000)))
case("truncated", "header length", lambda: Path("bad").write_bytes(b"\xff" * 3 + safetensors()[3:]))
case("limit of 256 MiB", "header size", lambda: (
    Path("bad").write_bytes(struct.pack("<Q", 2**29) + b'{"'), os.truncate("bad", 2**30)))
case("nested", "deep json", b.safetensors_bytes(b'{"w":' + b"[" * 100_000))
case("limit", "wide json", b.safetensors_bytes(b'{"w":[' + b"0," * 3_000_000 + b"0]}"))
case("more than once", "duplicate", b.safetensors_bytes(
    b"{%s,%s}" % ((safetensors(b"")[9:-1],) * 2), bytes(16)))
case("overlap", "overlap", b.safetensors_bytes(
    b"{%s,%s}" % (safetensors(b"")[9:-1], safetensors(b"")[9:-1].replace(b'"w"', b'"v"')), bytes(16)))
case("whole numbers", "float shape", safetensors(shape=[4.0]))
case("start and an end", "reversed offsets", safetensors(data_offsets=[16, 0]))
case("no dtype", "dtype", safetensors(dtype=None))
case("64 KiB", "long name", b.safetensors_bytes(
    {"w" * 70_000: {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}}))
case("outside its own folder", "climbing index", index_json({"w": "../x.safetensors"}))
case("outside its own folder", "absolute index", index_json({"w": "/x.safetensors"}))
case("outside its storage", "strides", torch(pickled_tensor([2, 2], [1000, 1])))
case("outside its storage", "storage offset", torch(pickled_tensor([2], [1], offset=3)))
case("negative", "negative stride", torch(pickled_tensor([2], [-1])))
case("truncated", "short storage", torch(pickled_tensor([4], [1]), storage=b"abcd"))
case("limit is 16 GiB", "stride of 0", torch(pickled_tensor([2**40], [0])))
case("limit", "sharing", torch(pickled_tensor([4], [1]) + b"2\x86" * 60))
case("nested", "deep pickle", torch(b"N" + b"\x85" * 100_000))
case("memo", "memo", torch(b"Nr\xff\xff\xff\x7f"))
case("stack", "stack", torch(b"R"))
case("opcode", "opcode", torch(b"\xff"))
case("protocol 0", "protocol 0", torch(b"Pstorage\n"))
case("misspelt", "unquoted string", torch(b"Stext\n"))
case("byte order", "byte order", torch(b"N", byteorder="middle"))
case("central directory", "cut zip", (FIXTURES / "pytorch/views.pt").read_bytes()[:-100])
case("several zips", "joined zips", (FIXTURES / "pytorch/alone.pt").read_bytes() * 2)
case("impossible size", "deflate", zip_bomb)
case("truncated", "npy shape", npy("{'descr':'<f4','fortran_order':False,'shape':(1099511627776,)}"))
case("shape", "npy code", npy("{'descr':'<f4','fortran_order':False,'shape':(exit(),)}"))
case("lacks the dtype", "npy keys", npy("{'shape':(4,)}"))
case("newer version", "npy version", npy("{}", b"\4\0"))
case("limit", "gguf count", b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0))
case("version 1", "gguf version", b.gguf_bytes(version=1))
case("truncated", "gguf string", b.gguf_bytes(pairs=[("k", 8, struct.pack("<Q", 2**60))]))
case("nested", "gguf arrays", b.gguf_bytes(pairs=[("k", 9, struct.pack("<IQ", 9, 1) * 9000)]))
case("power of two", "gguf alignment", b.gguf_bytes(pairs=[("general.alignment", 4, bytes(4))]))
case("blocks", "gguf blocks", b.gguf_bytes([("w", [33], 2, 0)], data=bytes(64)))
case("overlap", "gguf overlap", b.gguf_bytes([("w", [9], 0, 0), ("v", [1], 0, 32)], data=bytes(64)))
case("more than once", "gguf duplicate", b.gguf_bytes([("w", [1], 0, 0)] * 2, data=bytes(4)))
case("outside the model's folder", "climbing data", b.onnx_external("a/../../secret"))
case("outside the model's folder", "absolute data", b.onnx_external(EXTENSION + ".so"))
case("outside the model's folder", "linked data", lambda: (
    Path("bad").write_bytes(b.onnx_external("link")), os.symlink(EXTENSION + ".so", "link")))
case("rank", "refused model", field(1, 8) + field(7, field(5, field(1, bytes(65)))) + field(8, b""))
case("limit", "long shared names",
     torch(b"}" + b.pickled_string("k" * 60_000) + pickled_tensor([4], [1]) + b"2\x86" * 17 + b"s"))
case("more than once", "metadata twice", b.safetensors_bytes(b'{"__metadata__":{},"__metadata__":{}}'))
case("more tensors", "tensor count", b.safetensors_bytes(b"{" + b'"data_offsets"' * 2_000_001))
case("not a number", "data offset", b.onnx_external("bad", offset="-1"))


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused(db, name):
    words, write = CASES[name]
    write()
    sql = "SELECT data FROM tensors('bad') UNION ALL SELECT name FROM variables('bad')"
    message = db.refuses(words, sql)
    assert message.startswith("bad: ")
    assert db.codes("bad")
    if not IS_SANITIZED:
        capped = subprocess.run(["prlimit", f"--as={2**30}", "sqlite3", ":memory:",
                                 f".load '{EXTENSION}'", sql], capture_output=True, text=True)
        assert message in capped.stderr


def test_sharing_without_tensors_is_cheap(db):
    b.write_torch("wide.pt", b"(N" + b"2\x86" * 60 + pickled_tensor([4], [1]) + b"l")
    assert db.rows("SELECT tensors, metadata ->> 'abridged' FROM checkpoints('wide.pt')") == [(1, 1)]


def test_messages_are_utf_8(db):
    b.write_index("bad", {b"\xff\x1b[2J": field(1, 1)}, [b""])
    db.refuses(r"tensor '\\xff\\x1b\[2J'", "SELECT data FROM tensors('bad')")
    assert r"\xff\x1b" in db.one("SELECT problem FROM tensor_check('bad')")


@pytest.mark.parametrize("sql, words", [
    ("SELECT * FROM tensors", "needs its argument `source`"),
    ("SELECT * FROM tensor_diff('a')", "needs its argument `b`"),
    ("SELECT * FROM tensors('a') WHERE shape = '[3, 3]'", r"spelt '\[3,3\]'"),
    ("SELECT * FROM variables('a') WHERE shape = '(3,)'", r"spelt '\[3\]'"),
    ("SELECT * FROM tensors('a') WHERE shape = '[3,*]'", "shape_match"),
    ("SELECT * FROM tensors('a') WHERE shape = 'wide'", "not a list"),
    ("SELECT * FROM tensor_stats('a') WHERE dtype = 'F32'", "spelt 'float32'"),
    ("SELECT * FROM tensor_diff('a', 'b') WHERE dtype_b = 'torch.bfloat16'", "spelt 'bfloat16'"),
    ("SELECT * FROM tensors('a') WHERE dtype = 'real'", "not a dtype"),
    ("SELECT shape_match('[1]', '[a]')", "not a shape pattern"),
    ("SELECT tensor_scope('a', -1)", "whole number")])
def test_slips_in_sql(db, sql, words):
    db.refuses(words, sql)
