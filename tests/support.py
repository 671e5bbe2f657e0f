import io
import json
import os
import re
import sqlite3
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"
BUILD = ROOT / os.environ.get("BUILD", "build")
EXTENSION = str(BUILD / "tensors")
IS_SANITIZED = "san" in os.environ.get("LD_PRELOAD", "")
EXPECTED = [json.loads(line) for file in sorted(FIXTURES.glob("*.jsonl"))
            for line in file.read_text().splitlines()]


def fixture(name):
    return str(FIXTURES / name)


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(data)


def flip(path, offset):
    patch(path, offset, bytes([Path(path).read_bytes()[offset] ^ 1]))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


class Database(sqlite3.Connection):
    def __init__(self, path=":memory:", extension=EXTENSION):
        super().__init__(path, isolation_level=None, check_same_thread=False)
        self.enable_load_extension(True)
        self.load_extension(extension)

    def cursor_of(self, sql, *values):
        return self.execute(sql, [str(v) if isinstance(v, Path) else v for v in values])

    def rows(self, sql, *values):
        return self.cursor_of(sql, *values).fetchall()

    def dicts(self, sql, *values):
        cursor = self.cursor_of(sql, *values)
        return [dict(zip((column[0] for column in cursor.description), row)) for row in cursor]

    def column(self, sql, *values):
        return [value for [value] in self.rows(sql, *values)]

    def one(self, sql, *values):
        [value] = self.column(sql, *values)
        return value

    def refuses(self, words, sql, *values):
        with pytest.raises(sqlite3.Error) as caught:
            self.rows(sql, *values)
        assert re.search(words, str(caught.value)), str(caught.value)
        return str(caught.value)

    def ref(self, source, name=""):
        return self.one("SELECT ref FROM tensors(?) WHERE name = ?", source, name)

    def ref_of(self, array):
        """Saves the array with NumPy, in the working folder."""
        path = f"array-{len(os.listdir())}.npy"
        np.save(path, array)
        return self.ref(path)

    def array(self, ref):
        return np.load(io.BytesIO(self.one("SELECT npy FROM tensors(?)", ref)))

    def hashes(self, source):
        return dict(self.rows("SELECT name, hash FROM tensors(?)", source))

    def codes(self, source):
        return self.rows("SELECT name, code FROM tensor_check(?)", source)
