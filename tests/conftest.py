import shutil

import pytest

from support import FIXTURES, Database


@pytest.fixture
def db(tmp_path, monkeypatch):
    """A connection, working in an empty folder."""
    monkeypatch.chdir(tmp_path)
    database = Database()
    yield database
    database.close()


@pytest.fixture
def copy(tmp_path):
    """Copies a folder of the fixtures into the working folder, to be spoilt."""
    return lambda folder, name: shutil.copytree(FIXTURES / folder, tmp_path / name)
