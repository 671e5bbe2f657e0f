"""Scans of URLs that are too large to stay in memory. None may wait for its requests one by one."""

import ctypes
import itertools
import os
import subprocess

import numpy as np
import pytest

import builders
from server import Handler, Server
from support import BUILD

MIB = 1 << 20
COUNT = 260  # tensors of about 1 MiB, which is more than is kept
MEANS = "SELECT name, mean FROM tensor_stats(?) ORDER BY name"


class Counting(Handler):
    """Counts the round trips: the requests that came while no other was waiting."""

    def do_GET(self):
        with self.server.lock:
            self.server.trips += self.server.waiting == 0
        super().do_GET()


@pytest.fixture
def site(db, monkeypatch):
    # With more, one that the system holds back may find its ranges dropped.
    monkeypatch.setenv("TENSORS_THREADS", "1")
    monkeypatch.setattr(builders, "crc32c", quick_crc32c)
    with Server(".", Counting, latency=0.03) as server:
        server.trips = 0
        yield server


def quick_crc32c(data):
    return ~ctypes.CDLL("libisal.so.2").crc32_iscsi(bytes(data), len(data), -1) & 0xffffffff


def filled(number):
    """Its size is not a whole number of blocks."""
    return np.full(MIB // 4 - 999, number, "f4")


def write_safetensors():
    builders.save("m.safetensors", **{name: filled(number) for name, number in expected_means()})


def expected_means():
    return [(f"t{number:03}", number) for number in range(COUNT)]


def test_tensors_that_are_stored_in_another_order_than_their_rows(db, site):
    order = np.random.default_rng(0).permutation(COUNT)
    builders.write_v2("m", {f"t{number:03}": filled(number) for number in order})
    assert db.rows(MEANS, f"{site.url}/m.index") == expected_means()
    assert site.trips < COUNT / 5
    assert site.bytes_sent < 1.005 * os.path.getsize("m.data-00000-of-00001")


def test_what_checksums_cover_between_the_tensors(db, site):
    write_safetensors()
    db.one("SELECT tensor_write('m.ckpt', json_group_object(name, ref), '{\"format\": \"tf-v1\"}')"
           " FROM tensors('m.safetensors')")
    assert db.rows(MEANS, f"{site.url}/m.ckpt") == expected_means()
    assert site.trips < COUNT / 5


def test_a_tensor_that_is_sliced_by_columns(db, site):
    rows, width = 40_000, 128
    parts = [((0, number * width), np.full((rows, width), number, "f4")) for number in range(8)]
    builders.write_v2("m", {"w": ((rows, 8 * width), parts)})
    assert db.rows(MEANS, f"{site.url}/m.index") == [("w", pytest.approx(3.5))]
    assert site.trips < 50
    assert site.bytes_sent < 1.2 * rows * 8 * width * 4


def test_blobs_that_are_asked_for_row_by_row(db, site):
    write_safetensors()
    rows = db.rows("SELECT name, substr(data, -4) FROM tensors(?)", f"{site.url}/m.safetensors")
    assert rows == [(name, np.float32(number).tobytes()) for name, number in expected_means()]
    assert site.trips < COUNT / 5
    assert site.bytes_sent < 1.05 * os.path.getsize("m.safetensors")


def write_layers(path, count, **sizes):
    """A sparse safetensors file. Each layer has tensors of those names, and of that many bytes."""
    header, end = {}, 0
    for layer, (name, size) in itertools.product(range(count), sizes.items()):
        header[f"{layer:05}.{name}"] = {"dtype": "U8", "shape": [size], "data_offsets": [end, end + size]}
        end += size
    with open(path, "wb") as file:
        file.write(builders.safetensors_bytes(header))
        file.truncate(file.tell() + end)


def test_tiny_neighbours_are_no_reason_to_fetch_what_follows(db, site):
    layers = 10
    write_layers("m.safetensors", layers, norm0=64, norm1=64, norm2=64, norm3=64, weight=4 * MIB)
    means = db.rows("SELECT mean FROM tensor_stats(?) WHERE name GLOB '*norm*'", f"{site.url}/m.safetensors")
    assert means == [(0,)] * 4 * layers
    assert len(site.log) <= layers + 2


def test_a_scan_after_more_scattered_reads_than_can_be_planned(db, site):
    def slow_down_the_scan(handler):
        if handler.path == "/m.safetensors":
            site.latency, site.quorum = 0.03, 8

    layers = 18_000
    write_layers("far.safetensors", layers, bias=4, weight=MIB)
    write_safetensors()
    site.latency, site.meddle = 0, slow_down_the_scan
    rows = db.rows("SELECT (SELECT sum(data = zeroblob(4)) FROM tensors(?) WHERE name GLOB '*bias'),"
                   " (SELECT sum(mean) FROM tensor_stats(?))",
                   f"{site.url}/far.safetensors", f"{site.url}/m.safetensors")
    assert rows == [(layers, sum(range(COUNT)))]
    assert site.peak >= 8


@pytest.mark.parametrize("n_others", [0, 20_000])
def test_a_read_beside_a_short_segment(n_others):
    """A full plan takes one more segment for each read, so that must be the one that it needs."""
    def planned(read):
        arguments = [str(number) for number in (n_others, 1000, 40, *read)]
        return subprocess.check_output([BUILD / "segments", *arguments], text=True).split()

    assert planned((2000, 8)) == ["1000-1040", "1040-65536"]
    assert planned((500, 8)) == ["0-1000", "1000-1040"]
    assert planned((1010, 8)) == ["1000-1040"]


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_slice_is_read_ahead_on_any_threads(db, site, monkeypatch, threads):
    monkeypatch.setenv("TENSORS_THREADS", str(threads))
    builders.save("m.safetensors", w=np.arange(64, dtype="f4").repeat(MIB // 4).reshape(64, -1))
    sql = "SELECT s.mean FROM tensors(?) t, tensor_stats(tensor_slice(t.ref, '1:')) s"
    assert db.one(sql, f"{site.url}/m.safetensors") == pytest.approx(32)
    assert len(site.log) < 150  # a request for each chunk would make 252
