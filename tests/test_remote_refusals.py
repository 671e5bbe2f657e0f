"""What follows from a server's refusal: no guess, no secret, and no harm to other statements."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import builders
import scheme_builders
from bucket_server import BucketServer
from support import FIXTURES, Database
from test_orbax import save_chunks

MEAN = "SELECT mean FROM tensor_stats(?)"
MIB = 1 << 20


@pytest.fixture
def server(db, monkeypatch):
    """It serves the folder `bkt` as a bucket, and over plain HTTP."""
    os.mkdir("bkt")
    np.save("bkt/m.npy", np.full(3, 7.0))
    with BucketServer(".") as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def forbid_configs(server):
    server.may_list = lambda prefix: False
    server.meddle = lambda handler: "config.json" in handler.path and handler.refuse(403, "AccessDenied")


@pytest.mark.parametrize("form", ["s3://bkt/{}/model.safetensors", "{1}/bkt/{0}/model.safetensors?signed"])
def test_a_forbidden_config_leads_to_no_guess(db, server, form):
    shutil.copytree(FIXTURES / "lora/llama", "bkt/base")
    parts, settings, _ = scheme_builders.gptq(np.random.default_rng(0), 64, 128)
    for version in "gptq", "gptq_v2":
        scheme_builders.save_model(f"bkt/{version}", {f"fc.{name}": part for name, part in parts.items()},
                                   settings | {"checkpoint_format": version})
    base, first, second = (form.format(name, server.url) for name in ("base", "gptq", "gptq_v2"))
    forbid_configs(server)
    db.refuses("config.json.*403", "SELECT * FROM tensor_lora(?, ?)", base, FIXTURES / "lora/plain")
    assert db.column("SELECT status FROM tensor_diff(?, ?)", first, second) == ["unknown"]


def test_a_failed_download_makes_way_while_other_threads_wait(server, monkeypatch):
    builders.write_sparse_safetensors("bkt/large.safetensors", [2 * MIB], 30)
    for number in range(20):
        builders.save(f"bkt/run/{number:02}.safetensors", w=[1])
    server.meddle = lambda handler: "/run/1" in handler.path and handler.reply(400)
    server.rate = 10e6
    monkeypatch.setenv("TENSORS_THREADS", "8")
    db = Database()
    paused = db.cursor_of("SELECT name FROM tensors('s3://bkt/run/*')")
    assert paused.fetchmany(3) == [("w",)] * 3
    assert db.column(MEAN, "s3://bkt/large.safetensors") == [0] * 30
    assert any("/run/1" in entry.target for entry in server.log)
    paused.close()


def test_a_refused_range_is_not_an_empty_file(db, server):
    builders.save("bkt/model.safetensors", w=[1])
    server.meddle = lambda h: "config" in h.path and h.reply(416, headers={"Content-Range": "bytes */50"})
    db.refuses("config.json.*416", "SELECT metadata FROM checkpoints(?)",
               f"{server.url}/bkt/model.safetensors")


def test_a_listing_that_is_not_found_is_not_an_empty_folder(db, server):
    for name in "ab":
        os.mkdir(f"bkt/{name}")
        shutil.copy("bkt/m.npy", f"bkt/{name}")
    server.meddle = lambda handler: handler.query.get("prefix") == "b/" and handler.reply(404)
    db.refuses("404", MEAN, "s3://bkt/*/m.npy")


def test_a_bucket_that_is_allowed_leads_to_no_other(db, server):
    db.one("""SELECT tensors_restrict('{"folders": ["s3://bkt"]}')""")
    db.refuses("restricted", MEAN, "s3://bkt/../other/m.npy")
    assert not server.log and db.one(MEAN, "s3://bkt/m.npy") == 7


@pytest.mark.parametrize("login", ["me:pw", "me:open%2Fsesame", "a-token-alone"])
def test_a_secret_that_is_repeated_in_another_spelling(db, server, login):
    server.meddle = lambda h: h.reply(403, f"No {h.headers['Authorization']} or {h.query['key']} here")
    url = server.url.replace("//", f"//{login}@") + "/bkt/m.npy?key=open%2Bsesame"
    db.refuses(r"403: No Basic \.\.\. or \.\.\. here", MEAN, url)


@pytest.mark.parametrize("proxy", ["odd://me:sesame@{}", "http://me:sesame@{}:port"])
def test_the_password_of_a_proxy_is_not_shown(db, server, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy.format(server.url.removeprefix("http://")))
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    assert "sesame" not in db.refuses("proxy", MEAN, f"{server.url}/bkt/m.npy")


@pytest.mark.parametrize("name", ["f.npy", "f.npz", "columns"])
def test_a_plain_scan_makes_no_scratch_file(db, server, monkeypatch, name):
    array = np.ones((2048, 4096), "f4")
    if name == "columns":
        save_chunks(array, (2048, 256), "bkt/columns")
    else:
        np.save("bkt/f.npy", np.asfortranarray(array))
        with zipfile.ZipFile("bkt/f.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write("bkt/f.npy", "w.npy")
    scratch = Path("scratch")
    scratch.mkdir()
    os.utime(scratch, (0, 0))
    monkeypatch.setenv("TMPDIR", str(scratch))
    shutil.copytree("bkt", "local")
    source = f"s3://bkt/{name}"
    assert db.one(MEAN, source) == 1 and db.codes(source) == []
    assert db.one("SELECT status FROM tensor_diff(?, ?)", source, f"local/{name}") == "same"
    assert scratch.stat().st_mtime == 0
