"""The manual's SQL runs, and prints what the manual shows."""

import re
import shutil
import subprocess

import pytest

from support import EXTENSION, FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [pytest.param(*match, id=f"{page.name}-{number}") for page in PAGES for number, match in
            enumerate(re.findall(r"```sql\n(.*?)```\n(?:\n?```text\n(.*?)```)?", page.read_text(), re.S))]


@pytest.mark.parametrize("sql, shown", EXAMPLES)
def test_example(db, copy, sql, shown):
    folder = copy("keras3", "project")
    for file in ("gguf/f16.gguf", "gguf/quantized.gguf", "pytorch/training.pt"):
        shutil.copy(FIXTURES / file, folder)
    (folder / "tflite").symlink_to(FIXTURES / "tflite")
    shutil.copytree(FIXTURES / "schemes/int4", folder / "int4")
    (folder / "sql").symlink_to(ROOT / "sql")
    script = re.sub(r"^\.(load|mode) .*", "", sql, flags=re.M)
    done = subprocess.run(["sqlite3", "-bail", "-header", "-cmd", f".load '{EXTENSION}'"],
                          input=script, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout
    if shown:
        assert done.stdout.splitlines() == ["|".join(cell.strip() for cell in line.split("│")[1:-1])
                                            for line in shown.splitlines() if line.startswith("│")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_table_column_and_function_is_in_the_reference(db):
    reference = "".join((ROOT / "docs" / name).read_text() for name in ("sql.md", "writing.md"))
    tables = db.column("SELECT name FROM pragma_module_list WHERE name GLOB 'tensor*'"
                       " OR name IN ('slices', 'variables', 'checkpoints')")
    functions = db.column("SELECT name FROM pragma_function_list WHERE name GLOB 'tensor*'")
    columns = [name for table in tables
               for name in db.column("SELECT name FROM pragma_table_xinfo(?)", table)]
    assert len(tables) == 11
    assert [name for name in tables + functions + columns
            if not re.search(f"[`( ]{name}[`(,)]", reference)] == []
