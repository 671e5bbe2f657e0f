"""The manual's examples run and print what it shows, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from bucket_server import BucketServer
from manual import EXAMPLES, PAGES, checkout_for
from support import EXTENSION, FIXTURES, ROOT
from test_command import screen

# tests/peers/test_clients.py runs these.
NEEDS_A_PEER = re.compile("pandas|dask|datasette|better-sqlite3")
# CI itself runs `make`, and the others would ask a real service for credentials.
NOT_RUN = ("make ", 'eval "$(aws ')


def examples_in(language):
    chosen = [each for each in EXAMPLES if each.language == language
              and not NEEDS_A_PEER.search(each.code) and not each.code.startswith(NOT_RUN)]
    return [pytest.param(each, id=f"{each.page}-{number}") for number, each in enumerate(chosen)]


@pytest.fixture
def folder(example, request, tmp_path, monkeypatch):
    """Where the example runs. The Hub and S3 are mocks on loopback, and it may name no other server."""
    assert set(re.findall(r"(\w+)://", example.code)) <= {"hf", "s3"}
    monkeypatch.chdir(checkout_for(example.code, tmp_path))
    if "://" not in example.code:
        yield
        return
    request.getfixturevalue("hub").add("org/model", FIXTURES / "lora/llama")
    (tmp_path / "bucket").symlink_to(FIXTURES / "trainers")
    with BucketServer(tmp_path) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield


def rows_of(boxes):
    return [[cell.strip() for cell in line.split("│")[1:-1]] for line in boxes.splitlines() if "│" in line]


@pytest.mark.parametrize("example", examples_in("sql"))
def test_sql(example, folder):
    load = [] if ".load" in example.code else ["-cmd", f".load '{EXTENSION}'"]
    done = subprocess.run(["sqlite3", "-bail", "-header", *load], capture_output=True, text=True,
                          input=example.code.replace(".mode box\n", ""))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout
    if example.shown:
        assert done.stdout.splitlines() == ["|".join(row) for row in rows_of(example.shown)]


@pytest.mark.parametrize("example", examples_in("sh"))
def test_command(example, folder, package):
    """Each line exits with 0, unless its comment says otherwise."""
    define = f'sqlite-tensors() {{ {shlex.quote(sys.executable)} -m sqlite_tensors "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(package), "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    printed = ""
    for line in example.code.replace("\\\n", "").splitlines():
        done = subprocess.run(["bash", "-c", define + line], env=environment, capture_output=True,
                              encoding="utf-8")
        assert done.returncode == int("# exits with 1" in line), (line, done.stderr)
        printed += done.stdout
    if example.shown:
        assert printed == example.shown


@pytest.mark.parametrize("example", examples_in("python"))
def test_python(example, folder, package):
    printed = subprocess.check_output([sys.executable, "-c", example.code], text=True,
                                      env=os.environ | {"PYTHONPATH": str(package)})
    assert printed == example.shown


@pytest.mark.parametrize("example", examples_in("console"))
def test_transcript(example, folder, package, monkeypatch):
    """On a terminal. The examples of `diff` and `check` all find something."""
    monkeypatch.setenv("PYTHONPATH", str(package))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    monkeypatch.delenv("COLUMNS", raising=False)
    for step in re.split(r"^\$ sqlite-tensors ", example.code, flags=re.M)[1:]:
        typed, *shown = step.splitlines()
        words = shlex.split(typed)
        seen = screen(*words, status=int(words[0] in ("diff", "check")))
        assert seen == [" ".join(line.split()) for line in shown if line]


def test_no_example_escapes_the_tests():
    """A block of text is checked only as the output of an example."""
    assert {each.language for each in EXAMPLES} == {"sql", "sh", "python", "js", "console"}


def anchors_of(page):
    """As GitHub makes them from headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_every_table_column_and_function_is_in_the_reference(db):
    reference = "".join((ROOT / "docs" / name).read_text()
                        for name in ("sql.md", "refs.md", "writing.md", "patching.md"))
    tables = db.column("SELECT name FROM pragma_module_list WHERE name GLOB 'tensor*'"
                       " OR name IN ('slices', 'variables', 'checkpoints')")
    functions = db.column("SELECT name FROM pragma_function_list WHERE name GLOB 'tensor*'")
    columns = [name for table in tables
               for name in db.column("SELECT name FROM pragma_table_xinfo(?)", table)]
    assert len(tables) == 11
    assert [name for name in tables + functions + columns
            if not re.search(f"[`( ]{name}[`(,)]", reference)] == []
