"""s3:// and gs://, against a server of our own."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import builders
from bucket_cases import (assert_awkward_keys_are_read, assert_same_as_local, awkward_objects,
                          fixture_sources, npy_bytes, outcome)
from bucket_server import BEARER_TOKEN, KEY_ID, SECRET, SESSION_TOKEN, BucketServer
from server import Server
from support import BUILD, EXTENSION, FIXTURES, IS_SANITIZED

MEAN = "SELECT mean FROM tensor_stats(?)"
FILES = "SELECT file FROM checkpoints(?)"
AWS_KEY = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
GCS_KEY = {"TENSORS_GCS_ACCESS_KEY_ID": KEY_ID, "TENSORS_GCS_SECRET_ACCESS_KEY": SECRET}


def put(key, value):
    path = Path("site/bkt", key)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(value if isinstance(value, bytes) else npy_bytes(value))
    return path.resolve()


@pytest.fixture
def setenv(monkeypatch):
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.fixture
def server(db, setenv):
    put("run/m.npy", 7)
    os.symlink(FIXTURES, "site/fixtures")
    with BucketServer("site") as server:
        setenv(AWS_ENDPOINT_URL=server.url, STORAGE_EMULATOR_HOST=server.url)
        yield server


@pytest.mark.parametrize("scheme, page, step", [("s3", 1000, 1), ("gs", 3, 7)])
def test_the_fixtures_give_what_they_give_locally(db, server, scheme, page, step):
    server.page = page
    assert_same_as_local(db, f"{scheme}://fixtures", fixture_sources()[::step])


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_awkward_keys(db, server, setenv, scheme):
    server.is_public, server.page = False, 2
    setenv(**AWS_KEY, **GCS_KEY)
    for key, content in awkward_objects().items():
        put(key, content)
    assert_awkward_keys_are_read(db, f"{scheme}://bkt")


def test_a_file_costs_a_listing_and_a_read(db, server):
    assert db.one(MEAN, "s3://bkt/run/m.npy") == 7
    reads = [entry for entry in server.log if "list-type" not in entry.target]
    assert len(server.log) <= 3 and [bool(entry.headers["If-Match"]) for entry in reads] == [True]


def test_shards_are_not_asked_for_one_by_one(db, server):
    for n in range(40):
        builders.save(put(f"big/model-{n + 1:05}-of-00040.safetensors", b""), **{f"w{n}": np.ones(2, "f4")})
    server.quorum = 5
    assert db.one("SELECT count(*) FROM tensors('s3://bkt/big')") == 40
    assert len(server.log) <= 44 and server.peak > 4


def test_a_file_in_a_huge_folder_needs_no_whole_listing(db, server):
    for n in range(100):
        put(f"run/a{n}", b"")
    server.page = 2
    assert db.one(MEAN, "s3://bkt/run/m.npy") == 7
    assert len(server.log) <= 10


@pytest.mark.parametrize("page, most_listings", [(1000, 8), (20, 35), (1, 500)])
def test_many_folders_are_not_listed_one_by_one(db, server, page, most_listings):
    for n in range(60):
        put(f"many/{n}/c/m.npy", n)
    empty = put("../empty", b"")
    server.page, server.extra = page, dict.fromkeys(["many/59/", "many/59/c", "many/59//x.npy"], empty)
    found = db.rows("SELECT file, mean FROM tensor_stats('s3://bkt/many/*/c')")
    assert dict(found) == {f"s3://bkt/many/{n}/c/m.npy": n for n in range(60)}
    assert sum("list-type" in entry.target for entry in server.log) <= most_listings


def test_an_object_that_is_stored_gzipped(db, server):
    server.meddle = lambda handler: handler.headers["Range"] and handler.reply(
        200, npy_bytes(7) * 2, {"x-goog-stored-content-encoding": "gzip"})
    db.refuses("m.npy: it is stored gzipped", MEAN, "gs://bkt/run/m.npy")


def test_the_root_and_a_slash_at_the_end(db, server):
    put("top.npy", 3)
    assert [db.one(MEAN, url) for url in ("s3://bkt", "s3://bkt/", "S3://bkt/run/")] == [3, 3, 7]


@pytest.mark.parametrize("page", [1, 1000])
def test_markers_of_folders(db, server, page):
    empty = put("../empty", b"")
    server.page, server.extra = page, dict.fromkeys(["run/", "run", "run_$folder$", "void/"], empty)
    assert db.column(FILES, "s3://bkt/run") == db.column(FILES, "s3://bkt/**") == ["s3://bkt/run/m.npy"]
    db.refuses("no checkpoint directly in this folder", MEAN, "s3://bkt/void")
    db.refuses("no such file", MEAN, "s3://bkt/voi")


@pytest.mark.parametrize("page", [1, 1000])
def test_a_key_and_a_prefix_of_one_name(db, server, page):
    server.page, server.extra = page, {"run": put("../other", 1), "run.npy": put("../another", 2)}
    assert db.rows(f"SELECT ({MEAN}), ({MEAN})", "s3://bkt/run/m.npy", "s3://bkt/run") == [(7, 1)]
    assert db.rows(f"SELECT ({MEAN}), ({MEAN})", "s3://bkt/run", "s3://bkt/run/m.npy") == [(1, 7)]


def test_keys_that_are_no_paths_lead_nowhere_else(db, server):
    other = put("../other", 1)
    server.extra = dict.fromkeys(["run//m.npy", "run/../m.npy", "run/./x.npy", "run/nul\0.npy"], other)
    assert db.column(FILES, "s3://bkt/**") == ["s3://bkt/run/m.npy"]
    assert db.one(MEAN, "s3://bkt/run//m.npy") == db.one(MEAN, "s3://bkt/run/../m.npy") == 1


def test_a_bucket_that_may_be_read_but_not_listed(db, server):
    server.may_list = lambda prefix: False
    for source in ("v2/dtypes", "safetensors/sharded/model.safetensors.index.json", "onnx/external.onnx",
                   "gguf/split-00001-of-00003.gguf"):
        assert db.hashes(f"s3://fixtures/{source}") == db.hashes(FIXTURES / source)
    assert db.one("SELECT modified FROM checkpoints('s3://bkt/run/m.npy')") == db.one(
        "SELECT modified FROM checkpoints('site/bkt/run/m.npy')")
    for source in "", "/run", "/run/*", "/**", "/run/missing.npy":
        db.refuses("403: AccessDenied.*AWS_ACCESS_KEY_ID", MEAN, f"s3://bkt{source}")
    assert {re.match("/([^/?]*)", entry.target)[1] for entry in server.log} == {"bkt", "fixtures"}


def test_a_right_to_list_one_prefix(db, server):
    put("team/me/m.npy", 3)
    server.may_list = lambda prefix: prefix.startswith("team/me/")
    assert [db.one(MEAN, f"s3://bkt/team/me{end}") for end in ("", "/*.npy", "/**")] == [3] * 3
    db.refuses("403", MEAN, "s3://bkt/team/**/m.npy")


@pytest.mark.parametrize("source", ["**", "*", "*/*.npy", "*/x.npy", "secret"])
def test_a_folder_that_is_denied_is_not_passed_over(db, server, source):
    put("secret/m.npy", 1)
    put("run/x.npy", 1)
    server.may_list = lambda prefix: not prefix.startswith("secret/")
    db.refuses("secret.*403", MEAN, f"s3://bkt/{source}")
    assert re.search("secret.*403", outcome(db, "SELECT * FROM tensor_check(?)", "s3://bkt", source))


@pytest.mark.parametrize("scheme, variables", [
    ("s3", AWS_KEY), ("s3", AWS_KEY | {"AWS_SESSION_TOKEN": SESSION_TOKEN}), ("gs", GCS_KEY),
    ("gs", {"CLOUDSDK_AUTH_ACCESS_TOKEN": BEARER_TOKEN})])
def test_credentials(db, server, setenv, scheme, variables):
    server.is_public = False
    db.refuses("^[^ ]*://bkt/run: .*403: AccessDenied: Access Denied; no credentials were sent", MEAN,
               f"{scheme}://bkt/run")
    setenv(**variables)
    assert db.one(MEAN, f"{scheme}://bkt/run") == 7
    server.log.clear()
    db.refuses("no credentials were sent", MEAN, f"{'gs' if scheme == 's3' else 's3'}://bkt/run")
    assert not any(entry.headers["Authorization"] for entry in server.log)


@pytest.mark.parametrize("scheme, variables, words", [
    ("s3", AWS_KEY | {"AWS_SECRET_ACCESS_KEY": "hidden"}, "SignatureDoesNotMatch.*AWS_SECRET_ACCESS_KEY"),
    ("s3", AWS_KEY | {"AWS_ACCESS_KEY_ID": "other"}, "InvalidAccessKeyId"),
    ("s3", AWS_KEY | {"AWS_SESSION_TOKEN": "hidden"}, "ExpiredToken.*renew"),
    ("gs", {"CLOUDSDK_AUTH_ACCESS_TOKEN": "hidden"}, "AuthenticationRequired.*CLOUDSDK_AUTH_ACCESS_TOKEN")])
def test_bad_credentials_are_explained_and_not_shown(db, server, setenv, scheme, variables, words):
    setenv(**variables)
    for source in "run", "run/m.npy", "**":
        message = db.refuses(words, MEAN, f"{scheme}://bkt/{source}")
        assert "hidden" not in message and SECRET not in message


def test_a_default_profile_that_needs_sso_leaves_public_data_readable(db, server, setenv):
    Path("config").write_text("[default]\nsso_session = company\n")
    setenv(AWS_CONFIG_FILE="config")
    assert db.one(MEAN, "s3://bkt/run") == 7
    server.is_public = False
    db.refuses("AccessDenied.*'default' needs SSO.*export-credentials", MEAN, "s3://bkt/run")


def test_a_wrong_region_is_corrected_once(db, server, setenv):
    server.region = "eu-west-3"
    setenv(**AWS_KEY)
    assert db.one(MEAN, "s3://bkt/run") == db.one(MEAN, "s3://bkt/run/m.npy") == 7
    assert sum("eu-west-3" not in entry.headers["Authorization"] for entry in server.log) == 1


@pytest.mark.parametrize("status", [301, 307])
def test_a_region_is_taken_from_a_redirect_but_no_host_is(db, server, setenv, status):
    setenv(**AWS_KEY)
    with Server("site") as other:
        def redirect(regions):
            return lambda handler: "/eu-west-3/" not in handler.headers["Authorization"] and handler.refuse(
                status, "PermanentRedirect", more=f"<Endpoint>{other.url[7:]}</Endpoint>",
                headers={"x-amz-bucket-region": next(regions), "Location": other.url + handler.path})

        for regions in itertools.repeat("a.b/c"), (f"r{n}" for n in itertools.count()):
            server.meddle = redirect(regions)
            db.refuses("PermanentRedirect.*AWS_REGION", MEAN, "s3://bkt/run")
        assert len(server.log) <= 8
        server.region, server.meddle = "eu-west-3", redirect(itertools.repeat("eu-west-3"))
        assert db.one(MEAN, "s3://bkt/run") == 7 and not other.log


def test_no_secret_follows_a_redirect_to_another_host(db, server, setenv):
    setenv(**AWS_KEY, AWS_SESSION_TOKEN=SESSION_TOKEN)
    with Server("site") as other:
        server.meddle = lambda handler: handler.headers["Range"] and handler.reply(
            307, headers={"Location": other.url + handler.path})
        assert db.one(MEAN, "s3://bkt/run") == 7
    assert other.log and not any("made" in str(entry.headers) for entry in other.log)


def test_what_is_missing(db, server):
    db.refuses("s3://other/run.*NoSuchBucket.*check the bucket's name", MEAN, "s3://other/run")
    db.refuses("s3://bkt/run/m: no such file.*m.npy", MEAN, "s3://bkt/run/m")
    server.log.clear()
    for url in "s3://../m", "gs://a b/m", "s3://b*/m":
        db.refuses("a bucket's name has only", MEAN, url)
    assert not server.log


def test_an_object_that_changes_after_the_listing(db, server):
    def replace(handler):
        if handler.headers["Range"]:
            os.replace(put("../new", 8), "site/bkt/run/m.npy")

    server.meddle = replace
    db.refuses("m.npy.*changed", MEAN, "s3://bkt/run/m.npy")
    server.meddle = None
    assert db.one(MEAN, "s3://bkt/run/m.npy") == 8


def test_the_next_statement_sees_a_new_shard(db, server):
    for n in 1, 2:
        builders.save(put(f"big/model-{n:05}-of-00002.safetensors", b""), **{f"w{n}": np.ones(2, "f4")})
        os.utime(f"site/bkt/big/model-{n:05}-of-00002.safetensors", (1e9, 1e9))
        if n == 1:
            assert db.codes("s3://bkt/big")
    assert db.codes("s3://bkt/big") == []
    shutil.rmtree("site/bkt/big")
    db.refuses("no such file", MEAN, "s3://bkt/big")


def test_slowing_down(db, server):
    server.meddle = lambda handler: handler.number % 2 and handler.refuse(503, "SlowDown",
                                                                          headers={"Retry-After": 0})
    assert db.one(MEAN, "s3://bkt/run") == 7


def listing(body):
    return f"<ListBucketResult>{body}</ListBucketResult>"


MORE = "<IsTruncated>true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>"


@pytest.mark.parametrize("words, body", [
    ("not XML", ""), ("not XML", listing("<Contents><Key>m.npy</Key><Size>1</Size></Contents>")[:-5]),
    ("not XML", listing("&unknown;")), ("not a ListBucketResult", "<html><body>Sign in</body></html>"),
    ("not a ListBucketResult", "<Error><Code>InternalError</Code></Error>"),
    ("DOCTYPE", '<!DOCTYPE a [<!ENTITY a "aaaa">]>' + listing("&a;")),
    ("nested", "<a>" * 100000), ("no NextContinuationToken", listing("<IsTruncated>true</IsTruncated>")),
    ("the same page again", listing(MORE.format("t"))), ("limit", listing(" " * (17 << 20))),
    *(("no size", listing(f"<Contents><Key>m.npy</Key>{size}</Contents>"))
      for size in ("", "<Size>-1</Size>", "<Size>1x</Size>", f"<Size>{2**63}</Size>")),
    ("not in this folder", listing("<Contents><Key>x</Key><Size>1</Size></Contents>"))],
    ids=lambda text: text[:25])
def test_a_bad_listing_is_an_error_and_no_verdict(db, server, words, body):
    server.meddle = lambda handler: handler.reply(200, body)
    db.refuses(f"s3://bkt/run/m.npy: .*{words}", "SELECT * FROM tensor_check('s3://bkt/run/m.npy')")


def test_a_listing_without_end(db, server):
    server.meddle = lambda handler: handler.reply(200, listing(MORE.format(handler.number)))
    db.refuses("more than 2000 pages", MEAN, "s3://bkt")


def test_empty_pages_and_keys_that_are_not_escaped(db, server):
    size = put("a+%41&.npy", 5).stat().st_size
    pages = {None: MORE.format(1), "1": f"<Contents><Key>a+%41&amp;.npy</Key><Size>{size}</Size></Contents>"}
    server.meddle = lambda handler: handler.query and handler.reply(
        200, listing(pages[handler.query.get("continuation-token")]))
    assert db.one(MEAN, "s3://bkt") == 5


def test_a_restricted_connection_asks_nothing(db, server):
    db.one("""SELECT tensors_restrict('{"remote": false}')""")
    for scheme in "s3", "gs":
        db.refuses("restricted to local files", MEAN, f"{scheme}://bkt/run")
    assert not server.log


@pytest.mark.skipif(IS_SANITIZED, reason="the injector replaces malloc, as they do")
@pytest.mark.parametrize("source", ["s3://bkt/*/m.npy", "s3://bkt/run/m.npy"])
def test_each_allocation_fails_in_turn(server, setenv, source):
    for name in "abcd":
        put(f"{name}/other", b"")
    Path("config").write_text(f"[default]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n")
    setenv(AWS_CONFIG_FILE="config")
    server.region, server.may_list = "eu-west-3", lambda prefix: "*" in source
    done = subprocess.run([BUILD / "inject", EXTENSION, MEAN.replace("?", f"'{source}'"), "memory"],
                          capture_output=True, text=True)
    assert done.returncode == 0 and int(done.stdout) > 100, done


@pytest.mark.skipif(IS_SANITIZED, reason="needs a plain build")
def test_a_local_query_loads_no_parser_and_reads_no_profile(db):
    trace = subprocess.run(["strace", "-f", "-e", "trace=file", "sqlite3", ":memory:", f".load {EXTENSION}",
                            f"SELECT count(*) FROM tensors('{FIXTURES}/v2/dtypes')"],
                           capture_output=True, text=True, check=True).stderr
    assert "dtypes.index" in trace and "expat" not in trace and ".aws" not in trace
