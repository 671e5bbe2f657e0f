"""Every format is read through a store alone, in few requests, and values in ranges told ahead."""

import json
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import builders
from support import BUILD, EXPECTED, FIXTURES


def ask(action, source):
    """The files below the working folder are served from memory, as mem:/NAME."""
    files = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    *rows, counts = subprocess.check_output([BUILD / "memory_store", action, f"mem:/{source}", *files],
                                            errors="replace", text=True).splitlines()
    return rows, json.loads(counts)


@pytest.mark.parametrize("source", [case["source"] for case in EXPECTED] + ["keras3/run", "keras3/**"])
def test_every_source_reads_the_same_from_another_store(db, monkeypatch, source):
    monkeypatch.chdir(FIXTURES)
    wanted = db.column("SELECT hash FROM tensors(?) WHERE hash IS NOT NULL AND dtype != 'string'", source)
    assert ask("hash", source)[0] == wanted


def write_safetensors():
    builders.save("m", **{f"w{i}": np.ones(300) for i in range(1000)})


def write_npz():
    with open("m", "wb") as file:
        np.savez(file, **{f"w{i}": np.ones(500) for i in range(300)})


def write_gguf():
    words = struct.pack("<IQ", 8, 150_000) + builders.gguf_string("a token.") * 150_000
    Path("m").write_bytes(builders.gguf_bytes([("w", [8], 0, 0)], [("tokens", 9, words)], bytes(32)))


def write_bundle():
    builders.write_v2("m", {f"w{i}": np.ones(100, "f4") for i in range(500)}, shards=2, per_block=100)


@pytest.mark.parametrize("write, tensors, most_reads", [
    (write_safetensors, 1000, 5), (write_npz, 300, 45), (write_gguf, 1, 42), (write_bundle, 500, 2)])
def test_listing_takes_few_requests(db, write, tensors, most_reads):
    write()
    names, counts = ask("list", "m")
    assert len(names) == tensors
    assert counts["reads"] <= most_reads and counts["statuses"] <= 8 and counts["listings"] <= 1, counts


@pytest.mark.parametrize("write, most_ranges", [(write_safetensors, 1), (write_npz, 1)])
def test_neighbouring_tensors_are_told_ahead_and_fetched_together(db, write, most_ranges):
    write()
    listing, reading = ask("list", "m")[1], ask("hash", "m")[1]
    size = Path("m").stat().st_size
    assert reading["expected"] == most_ranges and reading["surprises"] == 0
    assert reading["reads"] - listing["reads"] <= size // 65536 + 2


def test_a_large_tensor_is_fetched_once_checksum_and_all(db):
    np.savez("m", w=np.ones(2_000_000))
    counts = ask("hash", "m.npz")[1]
    assert counts["bytes"] < 1.03 * 16_000_000 and counts["surprises"] == 0


def test_each_path_is_asked_about_once(db):
    for step in range(50):
        builders.write_v2(f"ckpt-{step}", {"w": np.ones(1, "f4")})
    names, counts = ask("list", "ckpt-*")
    assert len(names) == 50 and counts["listings"] == 1 and counts["statuses"] <= 100 + 10, counts
