"""`ls` in each of its forms, and paths that are not UTF-8."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import builders
from support import fixture
from test_command import RUN, floats, installed, piped, pytestmark, rows, save, screen  # noqa: F401

QUERY = "SELECT file, name, dtype, shape, elements, bytes FROM tensors(:source)"


@pytest.mark.parametrize("name", ["plain", "", "a,b", 'a"b', " =1+1", "-1", "a\nb", "\\", "é漢😀", "{}%s"])
def test_awkward_names_stay_exact(name):
    arrays = {name: floats(1), "w": np.ones((2, 3), "i1"), "z": floats(2)}
    save('=a,"b".safetensors', arrays)
    expected = [{"file": '=a,"b".safetensors', "name": key, "dtype": array.dtype.name,
                 "shape": json.dumps(array.shape).replace(" ", ""), "elements": array.size,
                 "bytes": array.nbytes} for key, array in arrays.items()]
    assert piped("ls", "*.safetensors", "--json") == json.dumps(expected) + "\n"
    text = piped("ls", "*.safetensors", "--csv")
    assert text == piped("sql", QUERY, "--set", "source=*.safetensors", "--csv")
    written = {" =1+1": "' =1+1", "-1": "'-1", "a\nb": r"a\nb"}.get(name, name)
    assert [row["name"] for row in csv.DictReader(io.StringIO(text))] == [written, "w", "z"]
    assert piped("ls", "*.safetensors") == piped("sql", QUERY.replace("file, ", ""), "--set", "source=*s")


def test_a_long_listing_loses_no_row():
    arrays = {f"w.{number}": np.ones(number % 7, "i1") for number in reversed(range(1502))}
    save("m.safetensors", arrays)
    expected = [(name, array.size) for name, array in arrays.items()]
    assert [(row["name"], row["bytes"]) for row in rows("ls", "m.safetensors")] == expected
    table = csv.DictReader(io.StringIO(piped("ls", "m.safetensors", "--csv")))
    assert [(row["name"], int(row["bytes"])) for row in table] == expected
    assert screen("ls", "m.safetensors")[1:-1] == [
        f"{name} model int8 [{size}] {size} {size} B" for name, size in reversed(expected)]


def test_no_rows():
    assert rows("ls", RUN, "--where", "false") == []
    assert piped("ls", RUN, "--where", "false", "--csv") == "file,name,dtype,shape,elements,bytes\n"


def test_sources_that_overlap():
    for name, size in ("a", 1), ("b", 2):
        save(f"{name}.safetensors", {"w": np.ones(size, "i1")})
    listed = rows("ls", "b.safetensors", "*.safetensors")
    assert [(row["file"], row["bytes"]) for row in listed] == [("b.safetensors", 2), ("a.safetensors", 1)]
    assert screen("ls", "b.safetensors", "*.safetensors")[-2:] == [
        "w model int8 [1] 1 1 B", "model: 2 tensors, 3 elements, 3 B"]


@pytest.mark.parametrize("source", [b"caf\xe9", b"caf*"])
def test_a_path_that_is_not_utf8(source):
    shutil.copytree(fixture("lora/llama"), os.fsdecode(b"caf\xe9"))
    assert piped("summary", source).startswith("caf\\xe9/model.safetensors\n")
    assert rows("ls", source)[0]["file"] == r"caf\xe9/model.safetensors"
    assert piped("stats", source) == piped("stats", fixture("lora/llama"))
    assert screen("check", source)[-1].endswith("no problems")
    assert r"Wrote r\xe9.html" in piped("report", source, "-o", b"r\xe9.html")
    assert r"caf\xe9/model.safetensors" in Path(os.fsdecode(b"r\xe9.html")).read_text()
    assert r"Wrote th\xe9/model.safetensors" in piped("convert", source, b"th\xe9")
    assert sorted(os.listdir(b"th\xe9")) == [b"config.json", b"model.safetensors"]
    assert piped("diff", source, b"th\xe9") == ""
    assert len(rows("run", "largest_tensors", b"source=" + source)) == 10
    assert "as a parameter" in piped("sql", b"SELECT * FROM tensors('caf\xe9')", status=2)


def test_a_name_that_is_not_utf8_has_its_histogram():
    data = builders.gguf_bytes([("a?b", [8], 0, 0)], data=np.arange(8, dtype="f4").tobytes())
    Path("m.gguf").write_bytes(data.replace(b"a?b", b"a\xffb"))
    piped("report", "m.gguf", "-o", "r.html")
    page = Path("r.html").read_text()
    assert r"a\xffb" in page and 'class="histogram"' in page
    assert r"a\xffb" in piped("convert", "m.gguf", "out.npz", status=2)


def test_a_table_with_nothing_but_names():
    np.savez("m.npz", **{"w" * 79: np.array([b"text"])})
    assert screen("stats", "m.npz")[-1] == "1 tensor, 1 element; 1 not measured"


def test_a_result_that_is_wider_than_the_terminal_is_shown_row_by_row():
    sql = "SELECT value AS n, printf('%.*c', :width, 'x') AS text, NULL AS gap FROM generate_series(1, 2)"
    fitting, wide = "x" * 70, "x" * 74
    assert screen("sql", sql, "--set", "width=70") == ["n text gap", f"1 {fitting}", f"2 {fitting}"]
    assert screen("sql", sql, "--set", "width=74") == [
        "n 1", f"text {wide}", "gap", "n 2", f"text {wide}", "gap"]
    assert len(piped("sql", sql, "--set", "width=74").splitlines()) == 3


def test_refs_into_one_file_are_one_checkpoint():
    save("m.safetensors", {"a": floats(1), "b": floats(2)})
    refs = [row["ref"] for row in rows("sql", "SELECT ref FROM tensors('m.safetensors')")]
    assert screen("check", *refs) == ["Examined 1 checkpoint, 2 tensors, 8 B: no problems"]
