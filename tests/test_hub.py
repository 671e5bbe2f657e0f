"""hf://, against a mock of the Hub on loopback."""

import json
import os
import shutil
import sqlite3
import subprocess

from pathlib import Path

import numpy as np
import pytest

import builders
from hub_server import TOKEN
from support import BUILD, EXTENSION, FIXTURES, IS_SANITIZED, ROOT, Database

TABLES = ["SELECT file, name, dtype, shape, bytes, role FROM tensors(?)",
          "SELECT name, hash FROM tensors(?)", "SELECT * FROM variables(?)", "SELECT * FROM slices(?)",
          "SELECT * FROM tensor_stats(?)", "SELECT * FROM tensor_check(?)",
          "SELECT *, metadata FROM checkpoints(?)"]
# A ref has a fingerprint, and the Hub gives no times.
UNLIKE = {"ref", "modified"}


def outcome(db, sql, source, root):
    try:
        rows = [{key: value for key, value in row.items() if key not in UNLIKE}
                for row in db.dicts(sql, source)]
    except sqlite3.Error as error:
        rows = str(error)
    return repr(rows).replace(str(root), "ROOT")


def assert_same_as_local(db, name, tables=TABLES):
    for sql in tables:
        remote = outcome(db, sql, f"hf://org/all/{name}", "hf://org/all")
        assert remote == outcome(db, sql, f"{FIXTURES}/{name}", FIXTURES), (name, sql)


@pytest.mark.parametrize("kind", sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))
def test_every_fixture_reads_as_it_does_locally(db, hub, kind):
    hub.add("org/all", FIXTURES)
    hub.page = 100_000
    for name in kind, f"{kind}/*", f"{kind}/**":
        assert_same_as_local(db, name)
    for path in (FIXTURES / kind).iterdir():
        assert_same_as_local(db, path.relative_to(FIXTURES), TABLES[:2])


def save(path, value):
    builders.save(path, w=[value])


def mean(db, source):
    return db.one("SELECT mean FROM tensor_stats(?)", source)


@pytest.fixture
def model(db, hub):
    save("m/model.safetensors", 3)
    hub.add("org/m", "m")


@pytest.mark.parametrize("page, recurses", [(1, True), (4, True), (1000, True), (1000, False)])
def test_listings_are_paged(db, hub, page, recurses):
    for step in range(1, 6):
        save(f"run/checkpoint-{step}/model.safetensors", step)
    hub.add("org/run", "run")
    hub.page, hub.recurses = page, recurses
    assert mean(db, "hf://org/run") == 5
    assert db.column("SELECT mean FROM tensor_stats('hf://org/run/checkpoint-?')") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("source, value", [
    ("hf://org/m/", 3), ("HF://org/m", 3), (" 'hf://org/m'\n", 3), ("<hf://org/m>", 3),
    ("hf://models/org/m@main//./model.safetensors", 3), ("hf://datasets/org/m", 4),
    ("hf://org/m@v1", 5), ("hf://org/m@refs/pr/7/model.safetensors", 6), ("hf://org/m@refs%2Fpr%2F7", 6),
    ("hf://org/m@a%2Fb/*", 7), ("hf://org/m/x/a b@c#%.safetensors", 8), ("hf://org/m/x/a%20b@c*", 8)])
def test_names(db, hub, model, source, value):
    others = ("datasets/org/m", "main"), ("org/m", "v1"), ("org/m", "refs/pr/7"), ("org/m", "a/b")
    for number, (name, revision) in enumerate(others, 4):
        save(f"{number}/model.safetensors", number)
        hub.add(name, str(number), revision)
    save("m/x/a b@c#%.safetensors", 8)
    [(file, ref)] = db.rows("SELECT file, ref FROM tensors(?)", source)
    assert [mean(db, source), mean(db, file), mean(Database(), ref)] == [value] * 3


@pytest.mark.parametrize("source, words", [
    ("hf://gpt2", "with its owner"), ("hf://", "nothing is named"), ("hf://buckets/a/b", "buckets"),
    ("hf://org/*", "never a pattern"), ("hf://org/m@", "must follow"), ("hf://org/m@..", "revision"),
    ("hf://me:word@org/m", "no password"), ("hf://org/m?token=word", "no password, port or query")])
def test_a_bad_name_makes_no_request(db, hub, source, words):
    assert "word@" not in db.refuses(words, "SELECT * FROM tensors(?)", source)
    assert hub.requests == []


@pytest.mark.parametrize("table", ["tensors", "checkpoints", "tensor_check"])
@pytest.mark.parametrize("source, words", [
    ("hf://org/none", "no such repository, or it is private.*HF_TOKEN"), ("hf://org/none/**", "private"),
    ("hf://org/m@none", "no such branch"), ("hf://org/m/none", "no such file"),
    ("hf://org/m/model", "start the same way: model.safetensors"),
    ("hf://org/m/*.pt", "no checkpoint matches"),
    ("hf:/org/m", "has lost a slash"), ("hf://org/m/blob/main/model.safetensors", "Leave out the blob"),
    ("hf://org/m/../m", "no such file")])
def test_what_is_missing_is_explained(db, model, table, source, words):
    db.refuses(words, f"SELECT * FROM {table}(?)", source)


@pytest.mark.parametrize("name", ["model.safetensors", "no-suffix"])
def test_a_gated_repository(db, hub, monkeypatch, name):
    save(f"m/{name}", 3)
    hub.add("org/m", "m")
    hub.gated.add("org/m")
    for source in "hf://org/m", "hf://org/m/*":
        db.refuses("gated: ask for access.*set HF_TOKEN", "SELECT * FROM tensors(?)", source)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "hf_wrong" not in db.refuses("gated.*the token in HF_TOKEN", "SELECT * FROM tensors('hf://org/m')")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert mean(db, "hf://org/m") == 3
    assert hub.cdn.requests and not any("Authorization" in request.headers for request in hub.cdn.requests)


@pytest.mark.parametrize("variable, value, file", [
    ("HF_TOKEN", f" {TOKEN}\n", None), ("HUGGING_FACE_HUB_TOKEN", TOKEN, None), ("HF_TOKEN_PATH", "t", "t"),
    ("HF_HOME", "h", "h/token"), ("XDG_CACHE_HOME", "x", "x/huggingface/token"),
    ("HOME", "home", "home/.cache/huggingface/token")])
def test_where_the_token_comes_from(db, hub, model, monkeypatch, variable, value, file):
    hub.private.add("org/m")
    for other in "HF_TOKEN_PATH", "HF_HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(other, raising=False)
    monkeypatch.setenv(variable, value)
    if file:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(f"{TOKEN}\r\n")
    assert mean(db, "hf://org/m") == 3
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True")
    db.refuses("private.*unset HF_HUB_DISABLE", "SELECT * FROM tensors('hf://org/m')")


@pytest.mark.parametrize("variable, value, words", [
    ("HF_HUB_OFFLINE", "1", "HF_HUB_OFFLINE is set"), ("HF_ENDPOINT", "ftp://127.0.0.1", "HF_ENDPOINT must"),
    ("HF_TOKEN", "hf_a\r\nX-Other: b", "the token in HF_TOKEN"), ("HF_TOKEN_PATH", ".", "holds a token")])
def test_settings_that_stop_it(db, hub, model, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    assert "hf_a" not in db.refuses(words, "SELECT * FROM tensors('hf://org/m')")
    assert hub.requests == []


def test_a_statement_sees_one_commit(db, hub, model):
    save("new/model.safetensors", 4)
    db.create_function("push", 1, lambda source: hub.add("org/m", "new") or source)
    ref = db.ref("hf://org/m", "w")
    assert db.rows("SELECT a.mean, b.mean FROM tensor_stats('hf://org/m') a CROSS JOIN"
                   " tensor_stats(push('hf://models/org/m@main' || substr(a.name, 9))) b") == [(3, 3)]
    assert mean(db, "hf://org/m") == 4
    db.refuses("has changed since the ref was made; take", "SELECT mean FROM tensor_stats(?)", ref)


def test_the_hub_gives_no_time(db, model):
    assert db.one("SELECT modified FROM checkpoints('hf://org/m')") is None


def test_a_ref_outlasts_a_commit_that_leaves_its_file(db, hub, model):
    ref = db.ref("hf://org/m", "w")
    shutil.copytree("m", "new")
    Path("new/README.md").write_text("more")
    hub.add("org/m", "new")
    assert mean(db, ref) == 3


def test_shards_are_fetched_side_by_side_and_resolved_once(db, hub):
    os.mkdir("m")
    names = [f"model-{n:05}-of-00012.safetensors" for n in range(1, 13)]
    for name in names:
        builders.save(f"m/{name}", **{name: np.ones(1 << 19, "f4")})
    Path("m/model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(zip(names, names))}))
    hub.add("org/m", "m")
    hub.cdn.gather(1 + len(names), after=1)  # the index comes first
    assert db.one("SELECT count(*) FROM tensors('hf://org/m')") == len(names)
    assert hub.cdn.has_gathered and len(hub.cdn.requests) <= 2 + len(names)
    hub.requests.clear()
    assert db.one("SELECT sum(mean) FROM tensor_stats('hf://org/m')") == len(names)
    assert all(sum(request.path.endswith(name) for request in hub.requests) == 1 for name in names)


def file_entry(path, **more):
    return {"type": "file", "path": path, "size": 9, "oid": "a" * 40, **more}


@pytest.mark.parametrize("listing", [
    b"", b"<html>", b"{}", b"[1]", b"[" * 5000, [{"type": "file"}], [file_entry("m", size=-1)],
    [file_entry("m", size="9")], [file_entry("m", oid="a" * 500)], [file_entry("m"), file_entry("m/n")],
    [file_entry("m"), file_entry("m", size=1)],
    *([file_entry(path)] for path in ("", "../m", "/etc/m", "a//m", "./m", "a/", "m\0", "a/" * 99 + "m",
                                      "http://127.0.0.1/m"))])
def test_a_hostile_listing_is_refused(db, hub, model, listing):
    hub.answers["/tree/"] = 200, {}, listing
    db.refuses("listing", "SELECT * FROM checkpoints('hf://org/m/**')")
    assert len(hub.requests) == 2


@pytest.mark.parametrize("answer", [b"<html>", {}, {"sha": 1}, {"sha": "../x"}, {"sha": "a" * 99}])
def test_a_hostile_commit_is_refused(db, hub, model, answer):
    hub.answers["/revision/"] = 200, {}, answer
    db.refuses("names no commit", "SELECT * FROM tensors('hf://org/m')")


def test_pages_stay_on_the_hub_and_end(db, hub, model):
    hub.answers["/tree/"] = 200, {"Link": f'<{hub.cdn.url}/more>; rel="next"'}, []
    db.refuses("another host", "SELECT * FROM tensors('hf://org/m')")
    assert hub.cdn.requests == []
    hub.answers["/tree/"] = 200, {"Link": f'<{hub.url}/tree/again>; rel="next"'}, []
    db.refuses("limit of 2000 pages", "SELECT * FROM tensors('hf://org/m')")


@pytest.mark.parametrize("status", [400, 403, 404])
@pytest.mark.parametrize("source", ["hf://org/run", "hf://org/run/*", "hf://org/run/**", "hf://org/run/*/m*"])
def test_a_folder_that_cannot_be_listed_is_never_passed_over(db, hub, status, source):
    for step in range(1, 4):
        save(f"run/checkpoint-{step}/model.safetensors", step)
    hub.add("org/run", "run")
    hub.page = 1
    hub.answers["/checkpoint-3"] = status, {}, b"not now"
    for table in "tensors", "checkpoints", "tensor_check":
        db.refuses(f"{status}.*not now", f"SELECT * FROM {table}(?)", source)


def test_local_and_remote_mix(db, hub):
    hub.add("org/base", FIXTURES / "lora/llama")
    statuses = db.column("SELECT status FROM tensor_diff('hf://org/base', ?)", FIXTURES / "lora/llama")
    assert set(statuses) == {"same"}
    recipe = (ROOT / "sql/merge_lora.sql").read_text()
    for base, target in ("hf://org/base", "remote"), (str(FIXTURES / "lora/llama"), "local"):
        values = {"target": target, "base": base, "adapter": str(FIXTURES / "lora/plain")}
        db.execute(recipe, values).fetchall()
    copies = [{path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("remote", "local")]
    assert copies[0] == copies[1] != {}


@pytest.mark.parametrize("base", ["v2/partitioned", "v1/partitioned.ckpt", "safetensors/sharded",
                                  "pytorch/training.pt", "savedmodel/mirrored"])
def test_a_remote_base_is_patched_as_a_local_one_is(db, hub, base):
    hub.add("org/all", FIXTURES)
    hub.page = 100_000
    for source, folder in (f"hf://org/all/{base}", "remote"), (f"{FIXTURES}/{base}", "local"):
        os.mkdir(folder)
        db.one("SELECT tensor_patch(?1, ?2, json_object(name, tensor_mul(ref, 2))) FROM"
               " (SELECT name, ref FROM tensors(?2) WHERE dtype = 'float32' LIMIT 1)",
               f"{folder}/out", source)
    assert subprocess.run(["diff", "-r", "remote", "local"]).returncode == 0


def test_the_checkpoints_of_a_run_are_fetched_side_by_side(db, hub):
    for step in range(9):
        save(f"run/checkpoint-{step}/model.safetensors", step)
    hub.add("org/run", "run")
    rows = Database().rows("SELECT file FROM tensors('hf://org/run/checkpoint-*') LIMIT 1")
    assert len(rows) == len(hub.cdn.requests) == 1
    hub.cdn.requests.clear()
    hub.cdn.gather(9, after=1)
    assert db.one("SELECT count(*) FROM tensors('hf://org/run/checkpoint-*')") == 9
    assert hub.cdn.has_gathered and len(hub.cdn.requests) == 9


@pytest.mark.skipif(IS_SANITIZED, reason="the injector replaces malloc, as they do")
@pytest.mark.parametrize("sql", [
    "SELECT name, hash FROM tensors('hf://org/run@refs/pr/1/checkpoint-*')",
    "CREATE VIRTUAL TABLE t USING tensors('{}/checkpoint-1/model.safetensors?a=b'); SELECT name FROM t"])
def test_each_allocation_fails_in_turn(db, hub, sql):
    for step in 1, 2:
        save(f"run/checkpoint-{step}/model.safetensors", step)
    hub.add("org/run", "run", "refs/pr/1")
    hub.folder, hub.page = Path("run"), 2
    done = subprocess.run([BUILD / "inject", EXTENSION, sql.format(hub.url), "memory"], capture_output=True)
    assert done.returncode == 0 and int(done.stdout) > 0, done
