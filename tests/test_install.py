"""make install, the wheel, the Python package and its command, all used from outside the checkout."""

import csv
import io
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import builders
from bucket_server import KEY_ID, SECRET, BucketServer
from support import BUILD, FIXTURES, IS_SANITIZED, ROOT, fixture, flip

pytestmark = pytest.mark.skipif(IS_SANITIZED or BUILD.name == "coverage", reason="needs a plain build")
RUN = fixture("keras3/run")


def make(*arguments):
    return subprocess.check_output(["make", "-s", "--no-print-directory", "-C", ROOT,
                                    f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments], text=True).strip()


def environment_with(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-index", "--no-cache-dir", requirement],
                   check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel():
    return ROOT / make("wheel")


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("environment"), wheel)


@pytest.fixture
def python(db, programs):
    return lambda code: subprocess.check_output([programs / "python", "-c", code], text=True)


@pytest.fixture
def command(db, programs):
    return lambda *arguments, **options: subprocess.run(
        [programs / "sqlite-tensors", *arguments], capture_output=True, text=True, **options)


def test_install_and_uninstall(db, tmp_path):
    where = [f"DESTDIR={tmp_path}/a b", "PREFIX=/usr"]
    make("install", *where)
    assert subprocess.check_output(
        ["sqlite3", ":memory:", ".load tensors", f".parameter set :source \"'{RUN}'\"",
         ".read 'a b/usr/share/sqlite-tensors/parameters_by_layer.sql'"],
        env=os.environ | {"LD_LIBRARY_PATH": "a b/usr/lib"}).startswith(b"head|90")
    make("uninstall", *where)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


def try_each_subcommand(programs):
    first = f"{RUN}/ckpt-1"
    for words, *arguments in [
            ("sqlite-tensors 0.", "--version"), ("[8,10]", "ls", RUN), (" std ", "stats", first),
            ("[]", "diff", first, first, "--json"), ("[]", "check", first, "--json"),
            ("10 tensors", "convert", first, "m.safetensors"), ("merge_lora", "run"),
            ("Parameters  250", "summary", RUN), ("Wrote r.html", "report", first, "-o", "r.html"),
            ("head,90", "run", "parameters_by_layer", "source=m.safetensors", "--csv"),
            ("55", "sql", "SELECT sum(value) FROM generate_series(1, 10)")]:
        assert words in subprocess.check_output([programs / "sqlite-tensors", *arguments], text=True)


def test_installing_from_a_git_url(db, tmp_path):
    shutil.copytree(ROOT, "clone", ignore=shutil.ignore_patterns("build", ".git", "fixtures"))
    for step in (["init"], ["add", "."],
                 ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "all"]):
        subprocess.run(["git", "-C", "clone", *step], check=True, capture_output=True)
    programs = environment_with(tmp_path / "environment", f"git+file://{tmp_path}/clone")
    try_each_subcommand(programs)


def test_each_subcommand_from_the_wheel(db, programs):
    try_each_subcommand(programs)


def test_the_wheel_carries_its_libraries(wheel, programs):
    [extension] = programs.parent.glob("lib/*/site-packages/sqlite_tensors/tensors.so")
    found = re.findall(r"(\S+)\.so\S* => (\S+)", subprocess.check_output(["ldd", extension], text=True))
    outside = {name for name, path in found if Path(path).parent != extension.parent}
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libpthread", "libdl"}
    licences = [name for name in zipfile.ZipFile(wheel).namelist() if re.search("licences/z?lib", name)]
    assert len(licences) == len([name for name, _ in found if "tensors-" in name]) + 1 > 6


def test_the_wheel_reads_urls_with_the_systems_libraries(command):
    expected = command("stats", RUN + "/ckpt-1", "--csv").stdout
    with BucketServer(FIXTURES) as server:
        settings = {"AWS_ENDPOINT_URL": server.url, "AWS_ACCESS_KEY_ID": KEY_ID,
                    "AWS_SECRET_ACCESS_KEY": SECRET}
        for root in server.url + "/", "s3://":
            done = command("stats", root + "keras3/run/ckpt-1", "--csv", env=os.environ | settings)
            assert done.stdout.replace(root, f"{FIXTURES}/") == expected and "moving_mean" in expected


def test_the_hub_from_python_and_the_command(hub, python, command):
    hub.add("org/run", RUN)
    for name in "ls", "stats":
        expected = command(name, RUN + "/ckpt-*", "--csv").stdout.replace(RUN, "hf://org/run")
        assert command(name, "hf://org/run/ckpt-*", "--csv").stdout == expected and "[8,10]" in expected
    assert command("diff", "hf://org/run", RUN).returncode == 0
    assert command("check", "hf://org/none").returncode == 2
    code = """import sqlite_tensors as st
db = st.connect()
[ref] = db.execute("SELECT ref FROM tensors('{}') WHERE dtype = 'float32' AND elements > 1").fetchone()
print(st.array(db, ref).tolist())"""
    assert python(code.format("hf://org/run")) == python(code.format(RUN))


def test_the_readme_in_python(python, copy):
    copy("keras3/run", "keras3/run")
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert python(code) == "(8, 10)\n"


def test_loading_is_left_off_and_its_absence_explained(python):
    assert python("""if True:
        import sqlite3, sqlite_tensors, sys
        for attempt in (lambda: sqlite_tensors.connect().load_extension(sqlite_tensors.loadable_path()),
                        lambda: sqlite_tensors.load(object())):
            try:
                attempt()
            except sqlite3.Error as error:
                print(str(error).split('.')[0])
        print('numpy' in sys.modules)""").splitlines() == [
        "not authorized", "this Python's sqlite3 module can't load extensions", "False"]


@pytest.mark.parametrize("source, name", [
    ("v2/dtypes", "bfloat16"), ("v2/dtypes", "empty"), ("v2/dtypes", "scalar"), ("v2/dtypes", "qint8"),
    ("v2/dtypes", "strings"), ("gguf/quantized.gguf", "q5_k"), ("pytorch/views.pt", "permuted"),
    ("quantized/all.pt", "channels_last")])
def test_array_in_pieces(db, python, source, name):
    ref = db.ref(fixture(source), name)
    assert python(f"""if True:
        import sqlite_tensors
        sqlite_tensors._CHUNK_ELEMENTS = 5
        array = sqlite_tensors.array(sqlite_tensors.connect(), {ref!r})
        print(array.shape, array.tolist())""") == f"{db.array(ref).shape} {db.array(ref).tolist()}\n"


def test_array_past_the_blob_limit(db, python):
    builders.write_sparse_safetensors("big.safetensors", [16001, 16000])
    assert python("""if True:
        import sqlite_tensors
        array = sqlite_tensors.array(sqlite_tensors.connect(), 'big.safetensors')
        print(array.nbytes, array.any())""") == "1024064000 False\n"


def test_what_was_not_read_is_no_success(command):
    undecoded = fixture("quantized/undecoded-first.pt")
    builders.save("empty.safetensors")
    Path("nan.gguf").write_bytes(
        builders.gguf_bytes([("new", [32], 99, 0), ("w", [8], 0, 32)], data=b"\xff" * 64))
    for words, *arguments in [("(?s)unexamined.*not_finite", "check", "nan.gguf"),
                              (" empty ", "check", "empty.safetensors"),
                              ("meta +unknown", "diff", undecoded, undecoded)]:
        done = command(*arguments)
        assert done.returncode == 1 and re.search(words, done.stdout), arguments


def test_exit_statuses(command, copy):
    copy("keras3/run", "run")
    flip("run/ckpt-2.data-00000-of-00001", 0)
    for status, words, arguments in [
            (0, "^$", "check run/ckpt-1"), (1, "not_finite +0 NaN and 1 Inf", "check run/ckpt-9"),
            (1, "(?s)ckpt-2 .*checksum.*ckpt-9.*ckpt-11", "check run"),
            (0, "^$", "diff run/ckpt-1 run/ckpt-1"), (1, "fc1/kernel +changed", "diff run/ckpt-1 run/ckpt-3"),
            (0, r"^name +dtype +shape +elements +bytes\n", "ls run"), (0, " std ", "stats run")]:
        done = command(*arguments.split())
        assert (done.returncode, done.stderr) == (status, "") and re.search(words, done.stdout), arguments
    for arguments in ("check nothing", "stats run/ckpt-2", "sql SELEC", "diff run",
                      "ls run --csv --json", ""):
        done = command(*arguments.split())
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), arguments


def test_a_glob_that_the_shell_expanded(command):
    assert command("ls", "--csv", *map(str, sorted(Path(RUN).glob("ckpt-[12].*")))).stdout \
        == command("ls", "--csv", f"{RUN}/ckpt-[12]").stdout


def test_names_stay_text(command):
    names = ["=cmd|'/c calc'!A1", "\x1b[2J\u202e", 'a,"b"\n']
    Path("odd").write_bytes(builders.safetensors_bytes(
        {name: {"dtype": "I8", "shape": [], "data_offsets": [i, i + 1]}
         for i, name in enumerate(names)}, b"\xff" * 3))
    assert [row["name"] for row in json.loads(command("stats", "odd", "--json").stdout)] == names
    rows = list(csv.DictReader(io.StringIO(command("stats", "odd", "--csv").stdout)))
    assert [(row["name"], row["min"]) for row in rows] == [
        ("'" + names[0], "-1"), (r"\x1b[2J\u202e", "-1"), (r'a,"b"\n', "-1")]
    assert r"\x1b[2J\u202e" in command("ls", "odd").stdout


def test_sql(command):
    recipe = (ROOT / "sql/parameters_by_layer.sql").read_text()
    assert command("sql", "--set", f"source={RUN}", "--csv", input=recipe).stdout.startswith(
        "layer,parameters\nhead,90\n")
    assert command("sql", "--json", "CREATE TABLE t(a); SELECT ';' a, 9e999 b, x'ff' c -- end").stdout \
        == '[{"a": ";", "b": "Infinity", "c": "ff"}]\n'


def test_on_a_terminal(db, programs):
    def watch(verb, until):
        ours, theirs = pty.openpty()
        child = subprocess.Popen([programs / "sqlite-tensors", verb, "huge.safetensors"],
                                 stdout=theirs, stderr=theirs,
                                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        os.close(theirs)
        seen = b""
        while until not in seen:
            seen += os.read(ours, 4096)
        return child, seen

    builders.write_sparse_safetensors("huge.safetensors", [2**38])
    child, seen = watch("ls", b"TB")
    assert b"274,877,906,944  1.1 TB" in seen and child.wait() == 0
    child, _ = watch("stats", b"working")
    child.send_signal(signal.SIGINT)
    try:
        assert child.wait(timeout=60) == 130
    finally:
        child.kill()
