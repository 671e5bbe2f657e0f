"""Finds the manual's examples, and lays out the folder that they run in."""

import re
import shutil
from collections import namedtuple

from support import BUILD, FIXTURES, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n?```text\n(.*?)^```\n)?", re.S | re.M)
Example = namedtuple("Example", "page language code shown")
EXAMPLES = [Example(page.name, *match) for page in PAGES for match in BLOCK.findall(page.read_text())]


def example(page, language, word):
    [found] = [each for each in EXAMPLES if (each.page, each.language) == (page, language)
               and word in each.code]
    return found


def checkout_for(code, root):
    """Returns tests/fixtures of a stand-in for the checkout, with copies of what the code names."""
    folder = root / "tests/fixtures"
    folder.mkdir(parents=True)
    (root / "sql").symlink_to(ROOT / "sql")
    (root / "build").symlink_to(BUILD)
    for source in FIXTURES.iterdir():
        if f"{source.name}/" in code:
            shutil.copytree(source, folder / source.name)
    return folder
