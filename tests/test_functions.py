import re

import pytest

from support import ROOT


@pytest.mark.parametrize("shape, pattern, matches", [
    ("[3,3,1,8]", "[3, 3, *, *]", 1), ("[3,3,8]", "[3, 3, *, *]", 0), ("[768]", "(..., 768)", 1),
    ("[768,2]", "(..., 768)", 0), ("[1,2,3,2,5]", "[..., 2, 5, ...]", 1), ("[]", "[...]", 1),
    ("[]", "()", 1), ("[-1,2]", "(None, 2)", 1), ("[3,4]", "3x4", 1), (None, "[*]", None)])
def test_shape_match(db, shape, pattern, matches):
    assert db.one("SELECT shape_match(?, ?)", shape, pattern) == matches


@pytest.mark.parametrize("name, depth, scope", [
    ("a/b.c/d", 2, "a/b.c"), ("a.b.c", 1, "a"), ("a.b", 5, "a.b"), ("a/b", 0, ""), ("", 1, ""),
    (None, 1, None)])
def test_tensor_scope(db, name, depth, scope):
    assert db.one("SELECT tensor_scope(?, ?)", name, depth) == scope


def test_the_version_is_the_changelogs_latest(db):
    latest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert db.one("SELECT tensors_version()") == latest
