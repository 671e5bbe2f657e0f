import graphlib
import re
import subprocess

import pytest

from support import BUILD, ROOT

LAYERS = ["base", "io", "remote", "container", "model", "kernel", "read", "ops", "analysis", "format",
          "source", "adapter", "write", "sqlite"]


@pytest.mark.parametrize("layer", LAYERS)
def test_includes_go_one_way(layer):
    text = "".join(path.read_text() for path in (ROOT / "ext" / layer).rglob("*.[ch]"))
    assert set(re.findall(r'#include "(\w+)/', text)) <= set(LAYERS[:LAYERS.index(layer) + 1])
    assert ("<sqlite3" in text) == (layer == "sqlite")
    assert layer != "sqlite" or '#include "format/' not in text


def test_no_modules_include_each_other():
    """x.c and x.h are one module. A circle raises CycleError, which names it."""
    modules = graphlib.TopologicalSorter()
    for path in (ROOT / "ext").rglob("*.[ch]"):
        module = str(path.relative_to(ROOT / "ext").with_suffix(""))
        modules.add(module, *set(re.findall(r'#include "(.+)\.h"', path.read_text())) - {module})
    modules.prepare()


@pytest.mark.skipif(BUILD.name == "coverage", reason="gcov exports symbols of its own")
def test_one_symbol_is_exported():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", BUILD / "tensors.so"])
    assert symbols.split() == [b"sqlite3_tensors_init"]


def test_a_missing_library_is_named():
    done = subprocess.run(["make", "-C", ROOT, "libraries", "PKG_CONFIG=false"], capture_output=True)
    assert done.returncode and b"libisal-dev" in done.stderr
