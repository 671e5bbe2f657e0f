import os
import shutil
import socket

import pytest

from hub_server import HubServer
from reporting import invoke, package  # noqa: F401
from support import FIXTURES, Database


@pytest.fixture(scope="session", autouse=True)
def no_real_services(tmp_path_factory):
    """Every endpoint is a loopback port of ours that takes no calls, and there are no credentials."""
    nowhere = tmp_path_factory.mktemp("no-credentials")
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in list(os.environ):
            if name.startswith(("HF_", "HUGGING_FACE_", "AWS_", "CLOUDSDK_", "TENSORS_GCS_")):
                patch.delenv(name)
        for name in "HF_ENDPOINT", "AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST":
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in "HF_HOME", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE":
            patch.setenv(name, str(nowhere / name))
        yield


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


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock of the Hub, with its CDN, that HF_ENDPOINT names."""
    with HubServer(tmp_path / "nothing") as server, HubServer(tmp_path / "nothing") as server.cdn:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server
