"""The JSON parser and writer, through the metadata of a safetensors header."""

import json
import struct

import pytest


def opened(db, header):
    file = struct.pack("<Q", len(header)) + header
    return db.execute("SELECT metadata, error FROM checkpoints(?)", (file,)).fetchone()


def holding(value):
    return b'{"__metadata__": {"k": ' + value + b"}}"


def members(names):
    return ("{" + ",".join(f'"{name}": {name}' for name in names) + "}").encode()


@pytest.mark.parametrize("value", [
    b"9223372036854775807", b"-9223372036854775808", b"9007199254740993", b"0.1", b"-1E+300",
    b"100000000000000000000.5", b"[true, false, null, [], {}]", rb'"\ud83d\ude00"', rb'"\\ud800"',
    rb'"a\u0000b\u001f\"\\\/\b\f\n\r\t"', '"é😀"'.encode() + b" " * 200, rb'{"\n": "\t"}',
    b'"' + b"x" * 200 + rb'\ud83d\ude00' * 50 + b'"', members(range(1000)), b"[" * 500 + b"]" * 500,
], ids=lambda value: repr(value[:24]))
def test_values_come_back_as_python_reads_them(db, value):
    metadata, error = opened(db, holding(value))
    assert error is None
    assert repr(json.loads(metadata)["k"]) == repr(json.loads(value))


@pytest.mark.parametrize("header, cause", [
    *[(holding(number), "a number is too large")
      for number in (b"9223372036854775808", b"-9223372036854775809", b"1e999")],
    *[(holding(b'"' + b"x" * padding + bad + b'"'), "it is not UTF-8")
      for bad in (b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xc3") for padding in (0, 200)],
    *[(holding(bad), "a syntax error") for bad in (
        rb'"\ud800"', rb'"\udc00"', rb'"\uD800\u0041"', rb'"\\\ud800"', rb'{"\u0000": 1}', b"\f1", b"[1,]",
        b"01", b"NaN", b'"\n"', b"secret")],
    *[(holding(b"1") + surplus, "a syntax error") for surplus in (b"{}", b' "secret', b" tru", b"\0")],
    (holding(members([1, 1])), "a key is repeated"),
    (holding(members([*range(100), 3])), "a key is repeated"),
    (holding(b"[" * 2048 + b"]" * 2048), "it is nested too deeply"),
    (holding(b"1")[:-1], "it ends early"),
], ids=lambda value: repr(value[-24:]))
def test_what_is_not_strict_json_is_refused_without_being_quoted(db, header, cause):
    _, error = opened(db, header)
    assert f"invalid JSON: {cause}, at byte" in error
    assert "secret" not in error
