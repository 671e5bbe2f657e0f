"""`check` as a gate: what it says of each cause, and which shards it takes together."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from scheme_builders import build, save_file, save_model
from server import Server
from support import bytes_read, fixture, flip
from test_command import COMMAND, installed, piped, pytestmark, rows, screen  # noqa: F401
from test_reading_once import cache

WEIGHTS = {f"model.layers.{n}.mlp.down_proj.weight": np.ones(10_000, "f4") for n in range(300)}
SIZE = 300 * 40_000


def shard(number, folder="m", count=3):
    return f"{folder}/model-{number:05}-of-{count:05}.safetensors"


def expanded(folder="m", pattern="*.safetensors"):
    return sorted(map(str, Path(folder).glob(pattern)))


def test_a_truncated_shard_is_one_line():
    save_model("m", WEIGHTS, None, shards=3)
    size = os.path.getsize(shard(2))
    os.truncate(shard(2), size - 3_000_000)
    line, last = screen("check", "m", status=1)
    assert line == f"{shard(2)}: truncated: lacks 3 MB of {size / 1e6:.3g} MB"
    assert last.startswith("Examined 1 incomplete checkpoint, 9.") and last.endswith("MB read: 1 problem")
    assert sum("wait until it has been written" in line
               for line in screen("check", "m", "-v", status=1, cells=None)) == 75


def test_nans_in_many_tensors_are_one_line():
    save_model("m", {name: values * np.nan for name, values in WEIGHTS.items()}, None)
    assert screen("check", "m", status=1) == ["m/model.safetensors: not_finite: 3,000,000 NaN in 300 tensors",
                                              "Examined 1 checkpoint, 300 tensors, 12 MB: 1 problem"]


def test_long_folders_are_cut_but_still_differ():
    root = Path("experiments/a-sweep-over-learning-rates-with-a-long-name")
    root.mkdir(parents=True)
    for step in (500, 1000):
        save_model(root / f"checkpoint-{step}", WEIGHTS, None, shards=3)
        os.remove(shard(2, root / f"checkpoint-{step}"))
    assert screen("check", root, status=1)[:-1] == [
        f"…/{shard(2, f'checkpoint-{step}')}: missing_shard" for step in (500, 1000)]


def test_a_name_that_is_wider_than_the_terminal_is_whole():
    name = "w" * 90 + ".safetensors"
    Path(name).touch()
    assert screen("check", name, status=1, cells=None)[0] == f"{name}: truncated: it is empty: 0 bytes"


def test_a_truncated_blob_is_one_cause_unless_that_is_allowed():
    save_file("model.safetensors", WEIGHTS)
    os.truncate(cache("model.safetensors"), 100_000)
    line, last = screen("check", "models--o--m", status=1)
    assert "/model.safetensors: truncated: lacks 11.9 MB" in line and last.endswith(": 1 problem")
    lines = screen("check", "models--o--m", "--allow", "truncated", status=1)
    assert "/model.safetensors: checksum" in lines[1] and lines[2].endswith("1 problem, 1 allowed")


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("folder, count, lost", [("m", 3, [2]), ("a [1]*", 3, [1]), ("m", 2, [2]),
                                                 ("m", 4, [1, 3, 4])])
def test_shards_from_a_shell_with_some_lost(folder, count, lost, has_index):
    save_model(folder, WEIGHTS, None, shards=count)
    if not has_index:
        os.remove(f"{folder}/model.safetensors.index.json")
    for number in lost:
        os.remove(shard(number, folder, count))
    found = rows("check", *expanded(folder), status=1)
    assert [(row["code"], row["problem"].split(": ")[0]) for row in found] == [
        ("missing_shard", shard(number, folder, count)) for number in lost]
    piped("check", *expanded(folder), "--allow", "missing_shard")


def test_lost_shards_that_only_an_index_joins():
    shutil.copytree(fixture("hdf5/sharded"), "m")
    os.remove("m/model_00001.weights.h5")
    assert screen("check", *expanded("m", "*.h5"), status=1)[0] == (
        "m/model_00001.weights.h5: missing_shard: this file is missing")


def test_lost_shards_on_a_server():
    save_model("m", WEIGHTS, None, shards=3)
    os.remove(shard(2))
    with Server(".") as server:
        urls = [f"{server.url}/{file}" for file in expanded()]
        assert [row["code"] for row in rows("check", *urls, status=1)] == ["missing_shard"]
        piped("check", urls[0])


def test_some_shards_of_a_whole_model_are_checked_alone():
    save_model("m", WEIGHTS, None, shards=3)
    assert screen("check", shard(1), shard(3)) == ["Examined 2 checkpoints, 200 tensors, 8 MB: no problems"]
    os.truncate(shard(2), 100_000)
    assert screen("check", shard(1)) == ["Examined 1 checkpoint, 100 tensors, 4 MB: no problems"]


def test_a_named_file_that_the_index_does_not_list_is_read():
    save_model("m", WEIGHTS, None, shards=3)
    save_file(shard(0), {"stale": np.float32([np.nan])})
    for files in (expanded(), expanded()[::-1]):
        assert [row["name"] for row in rows("check", *files, status=1)] == ["stale"]


def test_a_quantized_weight_across_the_named_shards():
    parts, settings, _ = build("gptq", 64, 128)
    save_model("m", parts, settings, shards=2)
    assert rows("check", *expanded()) == []


@pytest.mark.parametrize("sources", [[shard(1), "m"], ["m/model.safetensors.index.json", "."],
                                     [shard(1), shard(2), shard(3), "m/model.safetensors.index.json"]])
def test_sources_that_overlap_are_read_once(sources):
    save_model("m", WEIGHTS, None, shards=3)
    save_file("other.safetensors", {"w": np.ones(1, "f4")})
    before = bytes_read()
    assert "300 tensors, 12 MB" in screen("check", "m")[0]
    between = bytes_read()
    assert " 12 MB: no problems" in screen("check", *sources)[0]
    assert bytes_read() - between < between - before + SIZE / 10


def test_a_log_says_how_much_was_examined():
    def errors(*words):
        return subprocess.run([*COMMAND, "check", *words], capture_output=True, text=True, check=True).stderr

    save_model("m", WEIGHTS, None)
    assert errors("m", "-v") == "Examined 1 checkpoint, 300 tensors, 12 MB: no problems\n"
    assert errors("m") == ""


def test_the_file_at_fault_is_named(db):
    save_file("a b.safetensors", {"w": np.ones(1000, "f4")})
    piped("convert", "a b.safetensors", "a b")
    flip("a b.data-00000-of-00001", 100)
    line, _ = screen("check", "a b", status=1)
    assert line == "a b.data-00000-of-00001: checksum: bytes have changed, in w"


def test_a_ref_that_is_computed_from_no_file(db):
    ref = db.one("SELECT tensor_div(tensor_literal('[0, 1]', 'float32'), 0)")
    assert "not_finite: 1 NaN and 1 Inf" in screen("check", ref, status=1)[0]
