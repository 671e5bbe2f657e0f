"""URLs as paths: how they are spelt, what they keep secret, and what can't lead to one."""

import base64
import json
import os
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import builders
from support import FIXTURES, Database

LIST = "SELECT * FROM tensors(?)"


def save(path, value):
    builders.save(path, w=[value])


def mean(db, source):
    return db.one("SELECT mean FROM tensor_stats(?)", source)


def write_index(path, shard):
    Path(path).write_text(json.dumps({"weight_map": {"w": shard}}))


@pytest.fixture
def site(db, hub):
    """The URL of the folder `site`, which holds m.safetensors."""
    save("site/m.safetensors", 3)
    hub.folder = Path("site").resolve()
    return hub.url


@pytest.mark.parametrize("spelling", [
    "http://{}/a b/é.safetensors", "HTTP://{}/a%20b/%C3%A9.safetensors", ' "http://{}/a b/./é.safetensors/" ',
    "http://{}/a b/é.safetensors#top", "http://{}/a b/é.safetensors?",
    "http://{}/a b/é.safetensors?a=*&b=[1]/c d",
    "http://{}/a b/é.safetensors?long=" + "x" * 5000])
def test_spellings(db, site, spelling):
    save("site/a b/é.safetensors", 4)
    [(file, ref)] = db.rows("SELECT file, ref FROM tensors(?)", spelling.format(site.removeprefix("http://")))
    assert mean(db, file) == mean(db, ref) == 4


@pytest.mark.parametrize("name", [
    "v2/partitioned", "v2/partitioned.index", "v1/partitioned.ckpt", "tf1/checkpoint", "onnx/external.onnx",
    "gguf/split-00002-of-00003.gguf", "safetensors/sharded/model.safetensors.index.json",
    "savedmodel/mirrored/saved_model.pb", "distributed/tied/.metadata", "pytorch/training.pt",
    *(str(path.relative_to(FIXTURES)) for path in FIXTURES.glob("v1/*-00001-of-*"))])
def test_sets_and_prefixes_need_no_listing(db, hub, name):
    hub.folder = FIXTURES
    sql = "SELECT name, dtype, shape, role, hash FROM tensors(?)"
    assert db.rows(sql, f"{hub.url}/{name}") == db.rows(sql, FIXTURES / name)
    assert not any((FIXTURES / request.path[1:]).is_dir() for request in hub.requests)


@pytest.mark.parametrize("first", [0, 1])
def test_a_set_of_shards_with_no_index(db, site, first):
    for number in range(first, first + 3):
        builders.save(f"site/model-{number:05}-of-00003.safetensors", **{f"t{number}": np.ones(1, "f4")})
    source = f"{site}/model-*-of-00003.safetensors"
    assert len(db.rows(LIST, source)) == 3
    os.remove("site/model-00002-of-00003.safetensors")
    db.refuses("00002-of-00003.safetensors: this file is missing", LIST, source)


@pytest.mark.parametrize("ending, words", [
    ("/none", "404.*Name a file"), ("/", "can't be listed"), ("/*.safetensors", "a pattern matches nothing"),
    ("/org/m/blob/main/a/m.gguf", "web page.*Use 'hf://org/m/a/m.gguf'"),
    ("/datasets/org/m/tree/v1", "web page.*Use 'hf://datasets/org/m@v1'")])
def test_what_is_no_file_is_explained(db, site, ending, words):
    db.refuses(words, LIST, site + ending)


def test_a_bare_host_is_no_prefix(db, hub, site):
    db.refuses("404", LIST, site)
    assert [request.path for request in hub.requests] == ["/"]


def test_a_password_and_a_query_are_sent_and_never_shown(db, hub, site):
    url = site.replace("//", "//me:s3cret@") + "/m.safetensors?signature=s3cret"
    [(file, ref)] = db.rows("SELECT file, ref FROM tensors(?)", url)
    assert "s3cret" not in file + ref and file.endswith("/m.safetensors")
    assert mean(db, file) == mean(db, ref) == 3
    assert {(request.query, request.headers["Authorization"]) for request in hub.requests} == {
        ("signature=s3cret", "Basic " + base64.b64encode(b"me:s3cret").decode())}
    hub.requests.clear()
    Database().refuses("Give the whole URL again", LIST, ref)
    db.refuses("Give the whole URL again", LIST, file.replace(site.removeprefix("http://"),
                                                              hub.cdn.url.removeprefix("http://")))
    assert hub.requests == hub.cdn.requests == []


@pytest.mark.parametrize("sql", [LIST, "SELECT * FROM tensor_diff(?1, ?1)", "SELECT tensor_write(?, '{}')",
                                 "SELECT tensor_patch('out', ?, '{}')",
                                 "SELECT tensor_patch(?, 'site', '{}')"])
@pytest.mark.parametrize("url", [
    "http://me:s3cret@{}/none", "http://{}/none?k=s3cret", "http://{}/*?s3cret", "ftp://me:s3cret@{}/m",
    "http://me:s3cret/more@{}/m", "see http://{}/m?k=s3cret", "http://{}/m" + "m" * 5000 + "?s3cret",
    "ftp://{}/m?k=s3cret"])
def test_no_error_shows_a_secret(db, site, sql, url):
    assert "s3cret" not in db.refuses("", sql, url.format(site.removeprefix("http://")))


def test_files_that_only_a_query_tells_apart(db, hub, site):
    save("site/other.safetensors", 4)
    hub.aliases["/m.safetensors?version=2"] = Path("site/other.safetensors")
    assert [mean(db, f"{site}/m.safetensors{query}") for query in ("?version=2", "", "?a")] == [4, 3, 3]
    assert db.one("SELECT max_abs FROM tensor_diff(?1 || '?version=2', ?1)", f"{site}/m.safetensors") == 1


def test_a_url_that_is_signed_for_one_file(db, hub, site):
    hub.only = "/m.safetensors"
    url = f"{site}/m.safetensors?signature=x"
    assert mean(db, url) == 3 and db.codes(url) == []
    assert db.column("SELECT status FROM tensor_diff(?, 'site')", url) == ["same"]
    db.refuses(r"/other: .*403", LIST, f"{site}/other?signature=x")


@pytest.mark.parametrize("status", [400, 403])
def test_a_failure_beside_a_file_is_not_taken_for_nothing_there(db, hub, site, status):
    hub.answers["config.json"] = status, {}, b"not now"
    db.refuses("config.json.*not now", "SELECT metadata FROM checkpoints(?)", f"{site}/m.safetensors")


def test_a_url_is_not_written(db, hub, site):
    for url in f"{site}/out.safetensors", "hf://org/m/out.safetensors":
        db.refuses("URLs are only read", "SELECT tensor_write(?, json_object('w', ?))",
                   url, db.ref("site", "w"))
    assert hub.requests == []


@pytest.mark.parametrize("shard", ["a b%41.safetensors", "a?b#c.safetensors", "%2e%2e/m.safetensors"])
def test_a_name_in_a_remote_file_is_only_a_name(db, site, shard):
    save(f"site/in/{shard}", 5)
    write_index("site/in/model.safetensors.index.json", shard)
    assert mean(db, f"{site}/in/model.safetensors.index.json") == 5


def test_an_index_stays_in_its_folder(db, hub, site, monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("site"))
    hub.cdn.folder = hub.folder
    os.mkdir("site/in")
    for shard in f"{hub.cdn.url}/m.safetensors", "../m.safetensors", "~/m.safetensors", "hf://org/m", \
            os.path.abspath("site/m.safetensors"), f"./{hub.cdn.url}/m.safetensors":
        for folder in "site/in", ".":
            write_index(f"{folder}/m.index.json", shard)
        for source in f"{site}/in/m.index.json", "m.index.json":
            db.refuses("outside its own folder|missing", LIST, source)
    assert hub.cdn.requests == [] and all(request.path.startswith("/in/") for request in hub.requests)


def test_external_data_stays_in_its_folder(db, hub, site):
    os.mkdir("site/in")
    for location in f"{hub.cdn.url}/m.safetensors", "../m.safetensors", os.path.abspath("site/m.safetensors"):
        for folder in "site/in", ".":
            Path(folder, "m.onnx").write_bytes(builders.onnx_external(location))
        for source in f"{site}/in/m.onnx", "m.onnx":
            db.refuses("outside the model's folder", "SELECT data FROM tensors(?)", source)
    assert hub.cdn.requests == [] and {request.path for request in hub.requests} == {"/in/m.onnx"}


def test_a_state_file_leads_only_beside_itself(db, hub, site):
    builders.write_v2("site/ckpt-1", {"w": np.float32([5])})
    os.mkdir("site/in")
    hub.add("org/m", "site")
    for recorded in f"{site}/ckpt-1", "hf://org/m/ckpt-1":
        for folder in ".", "site/in":
            Path(folder, "checkpoint").write_text(f'model_checkpoint_path: "{recorded}"')
            db.refuses("is not there", LIST, f"{folder}/checkpoint")
    assert hub.requests == []
    for recorded in os.path.abspath("site/ckpt-1"), "../ckpt-1", f"{site}/ckpt-1":
        for folder in "site", "site/in":
            Path(folder, "checkpoint").write_text(f'model_checkpoint_path: "{recorded}"')
        hub.add("org/m", "site")
        for root in site, "hf://org/m":
            assert db.one("SELECT file FROM tensors(?)", f"{root}/checkpoint") == f"{root}/ckpt-1"
            db.refuses("is not there", LIST, f"{root}/in/checkpoint")


def stored(*statements):
    with sqlite3.connect("theirs.db") as theirs:
        theirs.execute("PRAGMA writable_schema = ON")
        for kind, name, sql in statements:
            theirs.execute("INSERT INTO sqlite_schema VALUES (?, ?2, ?2, 0, ?)", [kind, name, sql])
    return Database("theirs.db")


@pytest.mark.parametrize("call", ["tensors('{url}')", "tensors(source = ' {url}')", "tensors({url})",
                                  "tensor_diff('site', '{url}')", "tensor_stats('{ref}')",
                                  "tensors('{hidden}')"])
@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_database_leads_to_no_url(db, hub, site, kind, call):
    url = f"{site}/m.safetensors"
    ref = db.ref(url, "w")
    call = call.format(url=url, ref=ref, hidden=ref.replace("://", "%3a%2F/"))
    hub.requests.clear()
    sql = ("CREATE VIRTUAL TABLE t USING " if kind == "table" else "CREATE VIEW t AS SELECT * FROM ") + call
    with pytest.raises(sqlite3.Error, match="unsafe use|malformed database schema"):
        stored((kind, "t", sql)).rows("SELECT * FROM t")
    assert hub.requests == []


def test_a_table_of_a_url_serves_the_connection_that_made_it(db, site):
    mine = Database("mine.db")
    for schema in "main", "temp":
        mine.execute(f"CREATE VIRTUAL TABLE {schema}.{schema}_t USING tensor_stats('{site}/m.safetensors')")
    other = Database("mine.db")
    other.execute("CREATE TABLE changes_the_schema(a)")
    assert mine.rows("SELECT mean FROM main_t UNION ALL SELECT mean FROM temp_t") == [(3,), (3,)]
    other.refuses("stored table that names a URL", "SELECT * FROM main_t")
    other.execute("DROP TABLE main_t")


@pytest.mark.parametrize("setting", [{"remote": False}, {"folders": ["."]}])
def test_a_restricted_connection_makes_no_request(db, hub, site, setting):
    hub.add("org/m", "site")
    sources = [f"{site}/m.safetensors", "hf://org/m"]
    sources += [db.ref(source, "w") for source in sources]
    db.one("SELECT tensors_restrict(?)", json.dumps(setting))
    db.one("SELECT tensors_restrict(?)", json.dumps({"remote": True, "folders": [site, "hf://org", "."]}))
    hub.requests.clear()
    for source in sources:
        db.refuses("restricted", LIST, source)
    assert hub.requests == [] and mean(db, "site") == 3


def test_folders_may_be_urls(db, hub, site):
    save("site/in/m.safetensors", 4)
    hub.add("org/m", "site")
    db.one("SELECT tensors_restrict(?)", json.dumps({"folders": [f"{site}/in/", "hf://org/m/in"]}))
    assert mean(db, f"{site}/in/m.safetensors?a=b") == mean(db, "hf://org/m/in") == 4
    hub.requests.clear()
    hub.cdn.requests.clear()
    for source in "site", "hf://org/m", "hf://org/m/in2", f"{site}/m.safetensors", \
            f"{site}/in/../m.safetensors", f"{site}/in/%2e%2E/m.safetensors", \
            f"{hub.cdn.url}/in/m.safetensors":
        db.refuses("restricted", LIST, source)
    assert hub.requests == hub.cdn.requests == []


def test_an_index_hides_a_v1_file_of_its_prefix_as_on_a_disk(db, hub, site):
    builders.write_v1("site/m.ckpt", {"w": builders.whole(np.full(9, 1, "f4"))})
    assert mean(db, f"{site}/m.ckpt") == 1
    builders.write_v2("site/m.ckpt", {"w": np.full(9, 2, "f4")})
    Path("site/checkpoint").write_text('model_checkpoint_path: "m.ckpt"\n')
    assert mean(db, "site/m.ckpt") == mean(db, f"{site}/m.ckpt") == mean(db, f"{site}/checkpoint") == 2


@pytest.mark.parametrize("other", ["m.ckpt", "m.safetensors"])
def test_a_server_that_answers_for_any_name_hides_no_v1_file(db, hub, site, other):
    builders.write_v1("site/m.ckpt", {"w": builders.whole(np.full(9, 1, "f4"))})
    hub.meddle = lambda handler: handler.path != "/m.ckpt" and handler.send_file(hub.folder / other)
    assert mean(db, f"{site}/m.ckpt") == 1
