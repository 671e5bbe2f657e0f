"""s3:// and gs:// against MinIO, which checks signatures, regions and policies as S3 does."""

import hashlib
import hmac
import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

import builders
from bucket_cases import (assert_awkward_keys_are_read, assert_same_as_local, awkward_objects,
                          fixture_sources, npy_bytes)
from support import FIXTURES

USER, PASSWORD, REGION = "madeupkey", "madeupsecret", "eu-west-3"
MEAN = "SELECT mean FROM tensor_stats(?)"


class Minio:
    def __init__(self, port):
        self.host = f"127.0.0.1:{port}"

    def send(self, method, path, body=b"", query=""):
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": self.host, "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
                   "x-amz-date": moment}
        names, scope = ";".join(headers), f"{moment[:8]}/{REGION}/s3/aws4_request"
        request = "\n".join([method, quote(path), query, *map(":".join, headers.items()), "", names,
                             headers["x-amz-content-sha256"]])
        key = f"AWS4{PASSWORD}".encode()
        for step in [*scope.split("/"),
                     f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"]:
            key = hmac.digest(key, step.encode(), "sha256")
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={USER}/{scope}, SignedHeaders={names}, "
                                    f"Signature={key.hex()}")
        connection = http.client.HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, f"{quote(path)}?{query}", body, headers)
            return connection.getresponse().status
        except ConnectionError:
            return None
        finally:
            connection.close()

    def put(self, bucket, objects):
        assert self.send("PUT", f"/{bucket}") in (200, 409)
        for key, content in objects.items():
            assert self.send("PUT", f"/{bucket}/{key}", content) == 200, key

    def allow_anyone(self, bucket, *actions):
        resources = {"s3:GetObject": f"arn:aws:s3:::{bucket}/*", "s3:ListBucket": f"arn:aws:s3:::{bucket}"}
        policy = {"Version": "2012-10-17", "Statement": [
            {"Effect": "Allow", "Principal": "*", "Action": action, "Resource": resources[action]}
            for action in actions]}
        assert self.send("PUT", f"/{bucket}", json.dumps(policy).encode(), "policy=") == 204


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        minio = Minio(free.getsockname()[1])
    process = subprocess.Popen(
        [Path(os.environ["PEERS"], "minio/bin/minio"), "server", folder / "data", "--address", minio.host,
         "--quiet"],
        env={"HOME": str(folder), "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD,
             "MINIO_SITE_REGION": REGION, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off",
             "MINIO_CALLHOME_ENABLE": "off"})
    try:
        deadline = time.monotonic() + 60
        while minio.send("GET", "/") != 200:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        yield minio
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def anonymous(db, running, monkeypatch):
    for name in "AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST":
        monkeypatch.setenv(name, f"http://{running.host}")
    return running


@pytest.fixture
def minio(anonymous, monkeypatch):
    """No region is set, so each test also finds the right one."""
    for prefix in "AWS", "TENSORS_GCS":
        monkeypatch.setenv(f"{prefix}_ACCESS_KEY_ID", USER)
        monkeypatch.setenv(f"{prefix}_SECRET_ACCESS_KEY", PASSWORD)
    return anonymous


@pytest.fixture(params=["s3", "gs"])
def scheme(request):
    return request.param


@pytest.fixture(scope="module")
def fixtures(running):
    running.put("fixtures", {str(path.relative_to(FIXTURES)): path.read_bytes()
                             for path in FIXTURES.rglob("*") if path.is_file()})


def test_the_fixtures_give_what_they_give_locally(db, minio, fixtures, scheme):
    assert_same_as_local(db, f"{scheme}://fixtures", fixture_sources())


def test_awkward_keys(db, minio, scheme):
    minio.put("awkward", awkward_objects())
    assert_awkward_keys_are_read(db, f"{scheme}://awkward")


def test_pages_and_markers(db, minio):
    minio.put("pages", {"run/": b"", "void/": b""} | {f"run/{n}+.npy": npy_bytes(n) for n in range(1100)})
    assert db.rows("SELECT count(*), sum(mean) FROM tensor_stats('s3://pages/**')") == [(1100, 1099 * 550)]
    assert db.one(MEAN, "s3://pages/run/999+.npy") == 999
    db.refuses("no checkpoint directly in this folder", MEAN, "s3://pages/void")


def test_refusals(db, minio, scheme, monkeypatch):
    minio.put("private", {"m.npy": npy_bytes(1)})
    db.refuses("NoSuchBucket", MEAN, f"{scheme}://absent/m.npy")
    db.refuses("no such file", MEAN, f"{scheme}://private/absent.npy")
    for prefix in "AWS", "TENSORS_GCS":
        monkeypatch.setenv(f"{prefix}_SECRET_ACCESS_KEY", "hidden")
    assert "hidden" not in db.refuses("SignatureDoesNotMatch", MEAN, f"{scheme}://private/m.npy")


def test_policies(db, anonymous, scheme):
    bucket = f"policies-{scheme}"
    anonymous.put(bucket, {"run/m.npy": npy_bytes(7)})
    db.refuses("AccessDenied.*no credentials were sent", MEAN, f"{scheme}://{bucket}/run/m.npy")
    anonymous.allow_anyone(bucket, "s3:GetObject")
    assert db.one(MEAN, f"{scheme}://{bucket}/run/m.npy") == 7
    db.refuses("AccessDenied", MEAN, f"{scheme}://{bucket}/run")
    anonymous.allow_anyone(bucket, "s3:ListBucket")
    db.refuses("AccessDenied", MEAN, f"{scheme}://{bucket}/run")
    anonymous.allow_anyone(bucket, "s3:GetObject", "s3:ListBucket")
    assert db.one(MEAN, f"{scheme}://{bucket}/run") == 7


def test_a_replaced_object_is_never_mixed_with_the_old(db, minio):
    def upload(value):
        builders.save("m.safetensors", **{name: np.full(8 << 20, value, "f4") for name in "abcdefgh"})
        minio.put("replaced", {"m.safetensors": Path("m.safetensors").read_bytes()})

    upload(1)
    db.create_function("upload", 1, upload)
    db.refuses("changed", "SELECT s.mean, CASE t.name WHEN 'a' THEN upload(2) END"
                          " FROM tensors('s3://replaced/m.safetensors') t, tensor_stats(t.ref) s")
    assert db.column(MEAN, "s3://replaced/m.safetensors") == [2] * 8
