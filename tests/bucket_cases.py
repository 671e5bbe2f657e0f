"""What must hold of any server of buckets: ours in `make test`, and MinIO in `make test-peers`."""

import sqlite3

import numpy as np

from support import FIXTURES

AWKWARD_NAMES = ["a b", "a+b", "a%20b", "100%", "a&b=c", "a#b", "é模型", "(a):b,c;d", "a'b\"c<d>", "~a@b$!",
                 "a\\b"]
QUERIES = ["SELECT file, name, dtype, shape, hash, role FROM tensors(?)",
           "SELECT file, name, code FROM tensor_check(?)",
           "SELECT file, format, number, bytes, error FROM checkpoints(?)"]


def fixture_sources():
    """Every file and folder, every prefix, and patterns in each folder at the top."""
    paths = [path.relative_to(FIXTURES) for path in sorted(FIXTURES.rglob("*"))]
    sources = [str(path) for path in paths if len(path.parts) <= 2 or (FIXTURES / path).is_dir()]
    sources += [str(path.with_suffix("")) for path in paths if path.suffix == ".index"]
    tops = [path for path in paths if len(path.parts) == 1 and (FIXTURES / path).is_dir()]
    return sources + [f"{top}/{pattern}" for top in tops for pattern in ("*", "**", "*/*.s[a]fetensors")]


def outcome(db, sql, root, source):
    """The rows or the error, as text, without the root."""
    try:
        found = db.rows(sql, f"{root}/{source}")
    except sqlite3.Error as error:
        found = str(error)
    return repr(found).replace(str(root), "")


def assert_same_as_local(db, root, sources):
    differing = [(source, sql, remote[:300], local[:300]) for source in sources for sql in QUERIES
                 if (remote := outcome(db, sql, root, source))
                 != (local := outcome(db, sql, FIXTURES, source))]
    assert not differing, (len(differing), differing[:5])


def npy_bytes(value):
    np.save("value.npy", np.array([value], "f4"))
    with open("value.npy", "rb") as file:
        return file.read()


def awkward_objects():
    return {f"odd/{name}/{name}.npy": npy_bytes(n) for n, name in enumerate(AWKWARD_NAMES)}


def assert_awkward_keys_are_read(db, root):
    expected = {f"{root}/odd/{name}/{name}.npy": n for n, name in enumerate(AWKWARD_NAMES)}
    assert dict(db.rows("SELECT file, mean FROM tensor_stats(?)", f"{root}/odd/*/*")) == expected
    for url, value in expected.items():
        assert db.one("SELECT mean FROM tensor_stats(?)", db.one("SELECT ref FROM tensors(?)", url)) == value
