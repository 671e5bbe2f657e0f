"""The command, as the wheel lays it out: piped, and on a terminal of 80 columns."""

import fcntl
import json
import os
import pty
import re
import sqlite3
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import builders
from support import IS_SANITIZED, ROOT, bytes_read, fixture

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="needs a plain build")
COMMAND = [sys.executable, "-m", "sqlite_tensors"]
RUN = fixture("keras3/run")
DTYPES = {"float32": "F32", "float16": "F16", "int8": "I8"}


@pytest.fixture(autouse=True)
def installed(db, package, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(package))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    monkeypatch.delenv("COLUMNS", raising=False)


def piped(*words, status=0, **options):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stderr if status == 2 else done.stdout


def rows(*words, **options):
    return json.loads(piped(*words, "--json", **options))


def answer(*words):
    [row] = rows("sql", *words)
    return list(row.values())


def start_on_terminal(*words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    child = subprocess.Popen([*COMMAND, *words], stdout=theirs, stderr=theirs)
    os.close(theirs)
    return child, ours


def screen(*words, status=0, cells=80):
    """The lines that are left on the terminal, with their gaps as single spaces."""
    child, terminal = start_on_terminal(*words)
    seen = b""
    with suppress(OSError):
        while more := os.read(terminal, 1 << 16):
            seen += more
    os.close(terminal)
    assert child.wait() == status, seen
    lines = [line.split("\x1b[K")[-1] for line in seen.decode().split("\r\n")]
    assert cells is None or max(map(len, lines)) <= cells
    return [" ".join(line.split()) for line in lines if line]


def save(path, arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        header[name] = {"dtype": DTYPES[array.dtype.name], "shape": list(array.shape),
                        "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    Path(path).write_bytes(builders.safetensors_bytes(header, data))


def floats(*values):
    return np.array(values, "float32")


def test_ls_shows_variables_roles_and_totals():
    lines = screen("ls", RUN)
    assert lines[:3] == ["name role dtype shape elements bytes", "fc1/bias model float32 [8] 8 32 B",
                         "fc1/kernel model float32 [6,8] 48 192 B"]
    assert "model: 10 tensors, 250 elements, 1 kB" in lines and lines[-1].startswith("total: 31 tensors")
    assert list(rows("ls", RUN)[0]) == ["file", "name", "dtype", "shape", "elements", "bytes"]
    assert "/.ATTRIBUTES/" in piped("ls", RUN)


@pytest.mark.parametrize("pattern", ["w.{}", "a_long_prefix." * 6 + "{}.w", "w.{}" + ".a_long_suffix" * 6,
                                     "long." * 20 + "{}" + ".long" * 20])
@pytest.mark.parametrize("verb", ["ls", "stats"])
def test_names_fit_stay_apart_and_are_in_natural_order(verb, pattern):
    save("m.safetensors", {pattern.format(n): floats(1, 2) for n in (979, 98, 980)})
    assert re.findall(r"9\d\d?", "".join(screen(verb, "m.safetensors"))) == ["98", "979", "980"]


def test_ls_of_a_name_that_is_not_utf8():
    Path("m.gguf").write_bytes(
        builders.gguf_bytes([("a?b", [8], 0, 0)], data=bytes(32)).replace(b"a?b", b"a\xffb"))
    assert [row["name"] for row in rows("ls", "m.gguf")] == [r"a\xffb"]
    assert r"a\xffb" in piped("ls", "m.gguf")


def test_piped_ls_is_the_plain_query():
    query = "SELECT {}name, dtype, shape, elements, bytes FROM tensors('{}')"
    assert piped("ls", RUN) == piped("sql", query.format("", RUN))
    assert piped("ls", f"{RUN}/ckpt-[12]") == piped("sql", query.format("file, ", f"{RUN}/ckpt-[12]"))
    assert piped("ls", RUN, "--where", "false") == ""


def test_stats_on_a_terminal():
    save("m.safetensors", {"w": floats(1, 3, np.nan), "\x1b[2J": floats(0, 0)})
    assert screen("stats", "m.safetensors")[1:] == [
        r"\x1b[2J model float32 [2] 0 0 0 0 0 2", "w model float32 [3] 1 3 2 1 3.16 1",
        "2 tensors, 5 elements: 1 NaN and 0 Inf, in 1 tensor"]


def test_where():
    assert len(rows("ls", RUN, "--where", "role = 'model' -- only", "--where", "name REGEXP '.'")) == 10
    assert len(rows("stats", f"{RUN}/ckpt-9", "--where", "infs > 0")) == 1
    assert screen("ls", RUN, "--where", "false") == ["total: 0 tensors, 0 elements, 0 B"]
    assert "no such column: rol" in piped("check", f"{RUN}/ckpt-1", "--where", "rol = 1", status=2)
    piped("check", f"{RUN}/ckpt-9", "--where", "role = 'model'")
    piped("check", f"{RUN}/ckpt-9", "--where", "role = 'optimizer'", status=1)
    Path("cut.safetensors").write_bytes(b"")
    piped("check", "cut.safetensors", "--where", "role = 'model'", status=1)


@pytest.mark.parametrize("verb, status", [("ls", 0), ("stats", 0), ("check", 1)])
def test_several_refs_into_one_file(db, verb, status):
    save("m.safetensors", {name: floats(np.nan) for name in "abc"})
    refs = [db.ref("m.safetensors", name) for name in "aca"]
    assert [row["name"] for row in rows(verb, *refs, status=status)] == ["a", "c"]


def test_diff_draws_bars_and_takes_a_tolerance():
    save("a.safetensors", {"big": floats(4), "small": floats(4), "same": floats(1), "old": floats(1)})
    save("b.safetensors", {"big": floats(6), "small": floats(5), "same": floats(1)})
    sides = "diff", "a.safetensors", "b.safetensors"
    assert screen(*sides, status=1)[1:] == [
        "big model changed 1 2 0.5 " + "█" * 10, "old model removed",
        "small model changed 1 1 0.25 " + "█" * 5, "4 tensors: 2 changed, 1 removed, 1 same"]
    for tolerance in ("1", "25%"):
        assert [row["name"] for row in rows(*sides, "--tolerance", tolerance, status=1)] == ["big", "old"]
    assert piped(*sides, "--tolerance", "2", "--where", "name != 'old'") == ""
    save("b.safetensors", {"big": floats(np.nan)})
    piped(*sides, "--tolerance", "1e30", "--where", "name = 'big'", status=1)


def test_diff_notices_a_prefix():
    save("a.safetensors", {"x.w": floats(1), "y.w": floats(2), "gone": floats(0)})
    save("b.safetensors", {"_orig_mod.x.w": floats(1), "_orig_mod.y.w": floats(3)})
    found = rows("diff", "a.safetensors", "b.safetensors", status=1)
    assert [(row["name"], row["name_b"], row["status"], row["max_abs"]) for row in found] == [
        ("y.w", "_orig_mod.y.w", "changed", 1), ("gone", None, "removed", None)]
    lines = screen("diff", "b.safetensors", "a.safetensors", status=1)
    assert "'_orig_mod.'" in lines[0] and lines[-1] == "3 tensors: 1 changed, 1 added, 1 same"
    assert len(rows("diff", "a.safetensors", "b.safetensors", "--keep-prefix", status=1)) == 5


def test_diff_ignores_a_copy_unless_it_has_parted(db):
    tied = fixture("roles/shared.pt")
    piped("convert", tied, "once.safetensors")
    assert "ignored as tied" in screen("diff", tied, "once.safetensors", "--where", "role != 'other'")[-1]
    db.one("""SELECT tensor_write('apart.safetensors', json_group_object(
                       name, iif(role = 'copy', tensor_cast(tensor_add(ref, 1), dtype), ref)))
              FROM tensors(?)""", tied)
    assert {row["name"] for row in rows("diff", tied, "apart.safetensors", status=1)} == set(
        db.column("SELECT name FROM tensors(?) WHERE role = 'copy'", tied))


def test_check_reads_each_byte_once(db):
    size = 64 << 20
    save("big.safetensors", {"w": np.ones(size // 4, "float32")})
    db.one("SELECT tensor_write('v2', json_group_object(name, ref)) FROM tensors('big.safetensors')")
    for sources in (["big.safetensors"], ["v2.index", "v2.data-00000-of-00001"]):
        before = bytes_read()
        assert screen("check", *sources) == ["Examined 1 checkpoint, 1 tensor, 67.1 MB: no problems"]
        assert size <= bytes_read() - before < 1.25 * size


@pytest.mark.parametrize("target, file", [("v2", "v2.data-00000-of-00001"), ("m.safetensors",) * 2])
def test_check_gives_one_cause_once(db, target, file):
    save("all.safetensors", {f"w{n}": floats(*range(1, 1000)) for n in range(30)})
    piped("convert", "all.safetensors", target)
    os.truncate(file, 5000)
    lines = screen("check", target, status=1)
    assert lines[0].startswith(f"{file}: truncated") and len(lines) == 2 and "1 problem" in lines[-1]


def test_an_allowed_finding_hides_no_other():
    for name, value in (("fine", 1), ("bad", np.nan)):
        save(f"{name}.safetensors", {"w": floats(value)})
        with open(f"{name}.safetensors", "ab") as file:
            file.write(b"spare")
    piped("check", "fine.safetensors", status=1)
    assert screen("check", "fine.safetensors", "--allow", "trailing_bytes")[-1].endswith("1 allowed")
    found = rows("check", "bad.safetensors", "--allow", "trailing_bytes", status=1)
    assert (found[-1]["code"], found[-1]["problem"]) == ("not_finite", "1 NaN and 0 Inf")
    assert "trailing_bytes" in piped("check", "fine.safetensors", "--allow", "trailing", status=2)


def test_every_code_can_be_allowed():
    codes = re.findall(r'\[FAULT_\w+\] =\s+\{"(\w+)"', (ROOT / "ext/analysis/problems.c").read_text())
    assert piped("check", f"{RUN}/ckpt-1", "--allow", ",".join(codes)) == "" and len(codes) > 20


@pytest.mark.parametrize("setting, value", [
    ("n=0", 0), ("n=-1e-3", -0.001), ("n=.5", 0.5), ("n='0'", "0"), ("n=007", "007"), ("n=nan", "nan"),
    ("n=a=b", "a=b"), ("n=", ""), ("n=" + "9" * 19, "9" * 19), ("target=2024", "2024")])
def test_settings_are_typed(setting, value):
    [found] = answer(f"SELECT :{setting.split('=')[0]}", "--set", setting)
    assert (found, type(found)) == (value, type(value))


def test_a_misspelt_parameter_runs_nothing():
    script = "SELECT writefile('made', ':no'); SELECT :n, coalesce(:m, 1) -- :nor"
    assert "'nn'" in piped("sql", script, "--set", "nn=1", status=2)
    assert "given for n\n" in piped("sql", script, status=2)
    assert not Path("made").exists()
    piped("sql", script, "--set", "n=1")


def test_what_the_shell_has(db):
    assert answer("SELECT writefile('new/a.npy', npy) > 0 FROM tensors(tensor_literal('[1, 2]', 'int8'))")
    assert np.load("new/a.npy").tolist() == [1, 2]
    assert answer("SELECT shape FROM tensors(readfile('new/a.npy'))") == ["[2]"]
    for arguments, series in (("1, 3", "1,2,3"), ("5, -2, -3", "5,2,-1"), ("2, 1", None)):
        assert answer(f"SELECT group_concat(value) FROM generate_series({arguments})") == [series]
    assert answer(r"SELECT 'l.12' REGEXP '\.\d+$', 'l' REGEXP 'x', NULL REGEXP 'x'") == [1, 0, None]
    assert "REGEXP" in piped("sql", "SELECT 'a' REGEXP '('", status=2)
    db.refuses("no such function", "SELECT writefile('x', 'y')")


@pytest.mark.parametrize("stored, use", [
    ("CREATE VIEW v AS SELECT writefile('made', 'x')", "SELECT * FROM v"),
    ("CREATE TABLE t(a); CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT writefile('made', 'x'); END",
     "INSERT INTO t VALUES (1)"),
    ("CREATE TABLE t(a CHECK (writefile('made', 'x')))", "INSERT INTO t VALUES (1)"),
    ("CREATE TABLE t(a DEFAULT (writefile('made', 'x')))", "INSERT INTO t DEFAULT VALUES")])
def test_a_stored_database_cannot_write_files(stored, use):
    other = sqlite3.connect("other.db")
    other.create_function("writefile", 2, max)
    other.executescript(stored)
    other.close()
    assert "unsafe use" in piped("sql", f"ATTACH 'other.db' AS o; {use} -- writefile", status=2)
    assert not Path("made").exists()


def test_files_obey_restrictions(monkeypatch):
    os.mkdir("open")
    Path("secret").write_text("kept")
    os.symlink("../secret", "open/link")
    os.symlink("../made", "open/dangling")
    monkeypatch.setenv("TENSORS_RESTRICT", '{"folders": ["open"]}')
    for path in ("secret", "open/link", "open/dangling", "open/new/../../made", "made/file"):
        assert "restricted" in piped("sql", f"SELECT writefile('{path}', 'x')", status=2)
    assert "restricted" in piped("sql", "SELECT readfile('open/link')", status=2)
    assert answer("SELECT writefile('open/a', 'xy')") == [2]
    piped("sql", """SELECT tensors_restrict('{"write": false}'); SELECT writefile('open/b', 'x')""", status=2)
    assert Path("secret").read_text() == "kept" and not Path("made").exists() and not Path("open/b").exists()


def test_run():
    listed = {row["recipe"]: row["parameters"] for row in rows("run")}
    assert set(listed) == {path.stem for path in ROOT.glob("sql/*.sql")} - {"demo"}
    assert "parameters_by_layer source= [depth=]" in screen("run")
    assert piped("run", "parameters_by_layer", "--csv", f"source={RUN}", "depth=2").startswith(
        "layer,parameters\nhead/kernel,80\n")
    assert "did you mean merge_lora?" in piped("run", "merge_lor", status=2)
    assert "'dept'" in piped("run", "parameters_by_layer", f"source={RUN}", "dept=2", status=2)


def test_convert_keeps_the_weights_under_their_names(db):
    piped("convert", f"{RUN}/ckpt-5", "m.npz", "--dtype", "float16")
    refs = dict(db.rows("SELECT variable, ref FROM tensors(?) WHERE role = 'model'", f"{RUN}/ckpt-5"))
    written = np.load("m.npz")
    assert set(written) == set(refs) and len(refs) == 10
    for name, ref in refs.items():
        assert written[name].tobytes() == db.array(ref).astype("float16").tobytes()
    assert "exists" in piped("convert", f"{RUN}/ckpt-5", "m.npz", status=2)
    assert "name one" in piped("convert", f"{RUN}/ckpt-?", "other.npz", status=2)


@pytest.mark.parametrize("source", ["pytorch/lightning.ckpt", "pytorch/training.pt"])
def test_convert_unwraps_a_state_dict(source):
    piped("convert", fixture(source), "m.npz")
    assert {"0.weight", "1.running_mean", "1.num_batches_tracked"} <= set(np.load("m.npz"))


def test_convert_writes_a_folder_for_transformers(db, copy):
    copy("trainers/run/checkpoint-5", "in")
    Path("in/tokenizer.json").write_text("{}")
    piped("convert", "in", "out", "--dtype", "bf16", "--max-shard-size", "1kB")
    others = {name for name in os.listdir("out") if not re.match(r"model-\d+-of", name)}
    assert others == {"config.json", "generation_config.json", "tokenizer.json",
                      "model.safetensors.index.json"}
    assert "float32" not in Path("out/config.json").read_text()
    assert set(db.rows("SELECT name, dtype FROM tensors('out')")) == {
        (name, "bfloat16") for name in db.hashes("in/model.safetensors")}
    assert "not empty" in piped("convert", "in", "out", status=2)
    save("in/model.safetensors", {"w": floats(1e9)})
    piped("convert", "in", "failed", "--dtype", "float16", status=2)
    assert not Path("failed").exists()


@pytest.mark.parametrize("scheme", ["fp8-block", "int4-zeros", "nvfp4"])
def test_convert_rounds_no_scale(db, scheme):
    source = fixture(f"schemes/{scheme}")
    piped("convert", source, "out", "--dtype", "float16")
    parts = db.column("SELECT name FROM tensors(?) WHERE quantization IS NOT NULL", source)
    before, after = db.hashes(source), db.hashes("out")
    assert parts and all(before[name] == after[name] for name in parts) and db.codes("out") == []


def test_convert_dequantizes_only_when_asked(db):
    source = fixture("gguf/quantized.gguf")
    assert "--dtype" in piped("convert", source, "m.npz", status=2)
    piped("convert", source, "m.npz", "--dtype", "float32")
    assert np.array_equal(np.load("m.npz")["q5_k"], db.array(db.ref(source, "q5_k")), equal_nan=True)


@pytest.mark.parametrize("words, up_to", [
    (["check", "huge.safetensors"], b""),
    (["sql", "SELECT l2 FROM tensor_stats('huge.safetensors')"], b"up to ")])
def test_progress(words, up_to):
    builders.write_sparse_safetensors("huge.safetensors", [2**38])
    child, terminal = start_on_terminal(*words)
    try:
        seen = b""
        while b"left" not in seen:
            seen += os.read(terminal, 4096)
        assert re.search(rb"working: [\d.]+ .?B of %s1.1 TB, [\d.]+ .?B/s, %s\d+ (h|min|s).* left"
                         % (up_to, up_to), seen)
    finally:
        child.kill()
        child.wait()
        os.close(terminal)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_array_of_strings_in_any_encoding(db, encoding):
    ref = db.ref(fixture("v2/dtypes"), "strings")
    code = f"""import sqlite_tensors, sys
connection = sqlite_tensors.connect()
connection.execute("PRAGMA encoding = '{encoding}'")
print(sqlite_tensors.array(connection, sys.argv[1]).tolist())"""
    assert subprocess.check_output([sys.executable, "-c", code, ref], text=True) == \
        f"{db.array(ref).tolist()}\n"
