"""What the tests of `summary` and `report` share."""

import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import builders
from support import BUILD, ROOT

HOSTILE_NAMES = [
    "<script>document.title = 'ran'</script>", '"><img src=picture.png onerror="document.title = 1">',
    "</title></svg><iframe src=frame.html>", "</style><link rel=stylesheet href=sheet.css>",
    "<!--", "&lt;b&gt;", "\x1b[2J\x07\r\n", "\u202egnp.exe", "重み" * 200, "x" * 60000, "a." * 5000, "9" * 5000,
    "", "/", "a..b", "{0-3}", "'); DROP TABLE t; --"]


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    shutil.copytree(ROOT / "ext/python/sqlite_tensors", folder / "sqlite_tensors")
    shutil.copytree(ROOT / "sql", folder / "sqlite_tensors/sql")
    [extension] = BUILD.glob("tensors.*")
    (folder / "sqlite_tensors" / extension.name).symlink_to(extension)
    return folder


@pytest.fixture
def invoke(package, tmp_path, monkeypatch):
    """Runs the command from the sources, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, before=None, **variables):
        environment = os.environ | {"PYTHONPATH": str(package), "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
        done = subprocess.run([sys.executable, "-m", "sqlite_tensors", *arguments], encoding="utf-8",
                              capture_output=True, env=environment | variables, preexec_fn=before)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout
    return run


def save(path, arrays):
    """A safetensors file of float32 or float64 arrays, under any names."""
    header, end = {}, 0
    for name, array in arrays.items():
        header[name] = {"dtype": f"F{8 * array.itemsize}", "shape": array.shape,
                        "data_offsets": [end, end + array.nbytes]}
        end += array.nbytes
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(array.tobytes() for array in arrays.values())
    Path(path).write_bytes(builders.safetensors_bytes(header, data))


def random_arrays(names, shape=(4, 4), seed=0):
    values = np.random.default_rng(seed).normal(size=(len(names), *shape)).astype("<f4")
    return dict(zip(names, values))


def mixture_names(blocks, experts, dense_blocks=0):
    names = ["lm_head.weight", "model.embed_tokens.weight"]
    for block in range(blocks):
        parts = ["self_attn.q_proj", "self_attn.k_proj"]
        if block < dense_blocks:
            parts += ["mlp.up_proj", "mlp.down_proj"]
        else:
            parts += ["mlp.gate", *(f"mlp.experts.{n}.w{w}" for n in range(experts) for w in (1, 2, 3))]
        names += [f"model.layers.{block}.{part}.weight" for part in parts]
    return names


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def text(self):
        return "".join(child if isinstance(child, str) else child.text() for child in self.children)

    def all(self, selector=""):
        """Those beneath it, by `tag`, `.class` or `tag.class`."""
        tag, _, style = selector.partition(".")
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if tag in ("", child.tag) and style in ("", *child.attributes.get("class", "").split()):
                    found.append(child)
                found += child.all(selector)
        return found

    def section(self, title):
        [found] = [section for section in self.all("section") if section.all("h2")[0].text() == title]
        return found


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.open = [Element("", {})]
        self.feed(Path(path).read_text("utf-8"))
        [self.root] = self.open

    def handle_starttag(self, tag, attributes):
        element = Element(tag, attributes)
        self.open[-1].children.append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)
