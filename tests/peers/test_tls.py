"""HTTPS, against certificates that openssl makes here."""

import contextlib
import ssl
import subprocess
from pathlib import Path

import pytest

from bucket_cases import npy_bytes
from bucket_server import BucketServer
from server import Server

MEAN = "SELECT mean FROM tensor_stats(?)"


def make_certificate(name, *options):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-days", "1", "-subj", f"/CN={name}", "-keyout", f"{name}.key",
                    "-out", f"{name}.pem", *options], check=True, capture_output=True)


@pytest.fixture
def serve(db, monkeypatch):
    """Starts a server whose certificate, for that name, is signed by authority.pem."""
    def start(kind, name="IP:127.0.0.1", **options):
        make_certificate("server", "-CA", "authority.pem", "-CAkey", "authority.key", "-addext",
                         f"subjectAltName={name}", "-addext", "basicConstraints=CA:FALSE")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("server.pem", "server.key")
        return servers.enter_context(kind("site", tls=context, **options))

    for variable in "CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR":
        monkeypatch.delenv(variable, raising=False)
    make_certificate("authority")
    make_certificate("stranger")
    Path("site/bkt").mkdir(parents=True)
    Path("site/bkt/m.npy").write_bytes(npy_bytes(7))
    with contextlib.ExitStack() as servers:
        yield start


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_only_a_trusted_certificate_passes(db, serve, monkeypatch, variable):
    server = serve(Server)
    url = f"{server.url}/bkt/m.npy"
    db.refuses("m.npy.*certificate in SSL_CERT_FILE", MEAN, url)
    monkeypatch.setenv(variable, "stranger.pem")
    db.refuses("m.npy.*certificate to stranger.pem", MEAN, url)
    assert not server.log
    monkeypatch.setenv(variable, "authority.pem")
    assert db.one(MEAN, url) == 7
    monkeypatch.delenv(variable)
    db.refuses("m.npy.*certificate", MEAN, url)


def test_a_certificate_for_another_name(db, serve, monkeypatch):
    server = serve(Server, "DNS:other.invalid")
    monkeypatch.setenv("CURL_CA_BUNDLE", "authority.pem")
    db.refuses("m.npy.*certificate.*name", MEAN, f"{server.url}/bkt/m.npy")
    assert not server.log


def test_no_redirect_leads_down_to_http(db, serve, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", "authority.pem")
    with Server("site") as plain:
        server = serve(Server, meddle=lambda h: h.reply(302, headers={"Location": plain.url + h.path}))
        db.refuses("m.npy.*redirect", MEAN, f"{server.url}/bkt/m.npy")
    assert server.log and not plain.log


def test_the_bundle_of_aws_is_for_s3_alone(db, serve, monkeypatch):
    server = serve(BucketServer)
    for name in "AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST":
        monkeypatch.setenv(name, server.url)
    db.refuses("certificate", MEAN, "s3://bkt")
    monkeypatch.setenv("AWS_CA_BUNDLE", "authority.pem")
    assert db.one(MEAN, "s3://bkt") == 7
    db.refuses("certificate", MEAN, "gs://bkt")
    db.refuses("certificate", MEAN, f"{server.url}/bkt/m.npy")
