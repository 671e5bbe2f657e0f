"""Living inside someone's process: threads, forks, locales, interrupts, and files that change."""

import fcntl
import locale
import os
import resource
import shutil
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import builders
from support import BUILD, FIXTURES, IS_SANITIZED, Database, fixture

STATS = "SELECT * FROM tensor_stats('big.npz')"


@pytest.fixture
def big(db):
    np.savez("big", a=np.arange(2e6), b=np.arange(2e6).reshape(1000, -1).T, c=np.ones(5))
    return db.rows(STATS)


def count_of(kind):
    return len(os.listdir(f"/proc/self/{kind}"))


def test_many_connections_on_many_threads(big):
    def work(number):
        own = Database()
        own.one("SELECT tensor_write(?, json_group_object(name, ref)) FROM tensors('big.npz')", f"{number}")
        return (own.rows(STATS), own.codes(f"{number}"), own.codes(fixture("**")),
                own.one("SELECT count(std) FROM tensor_stats(?)", fixture("pytorch/dtypes.pt")))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [(big, [], Database().codes(fixture("**")), 21)] * 8


def test_a_cursor_left_half_way_holds_no_thread_and_then_no_file(db, big):
    threads, descriptors = count_of("task"), count_of("fd")
    cursor = db.execute(STATS)
    assert cursor.fetchone() == big[0]
    assert count_of("task") == threads
    cursor.close()
    assert count_of("fd") == descriptors


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_workers_may_run_on_every_core(db):
    builders.write_sparse_safetensors("m.safetensors", [1 << 38])
    cores, others = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))

    def watch():
        others.add(str(threading.get_native_id()))
        time.sleep(0.5)
        try:
            return [os.sched_getaffinity(int(task)) for task in set(os.listdir("/proc/self/task")) - others]
        finally:
            db.interrupt()

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(watch)
        with pytest.raises(sqlite3.OperationalError, match="interrupted"):
            db.rows("SELECT mean FROM tensor_stats('m.safetensors')")
    assert os.sched_getaffinity(0) == cores
    assert seen.result() and all(own == cores for own in seen.result())


def test_fork(db, big):
    cursor = db.execute(STATS)
    if not (child := os.fork()):
        os._exit(cursor.fetchall() + Database().rows(STATS) != big * 2)
    assert os.waitpid(child, 0)[1] == 0
    assert cursor.fetchall() == big


def test_load_and_unload(db, big):
    shutil.copy(BUILD / "tensors.so", ".")
    for _ in range(20):
        own = Database(extension="./tensors")
        own.load_extension("./tensors")
        assert own.rows(STATS) == big
        own.close()
        assert str(Path("tensors.so").resolve()) not in Path("/proc/self/maps").read_text()


def test_a_locale_with_decimal_commas(db, monkeypatch):
    queries = [("SELECT name, data FROM tensors(?)", fixture("graphdef/graph.pbtxt")),
               ("SELECT metadata FROM checkpoints(?)", fixture("pytorch/training.pt")),
               ("SELECT value FROM tensor_values(?)", db.ref_of([1.5 + 0.25j])),
               ("SELECT value FROM tensor_values(?)", b"dtype: DT_FLOAT float_val: 0.5")]
    wanted = [db.rows(*query) for query in queries]
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", "./commas"], check=True, env={})
    monkeypatch.setenv("LOCPATH", os.getcwd())
    locale.setlocale(locale.LC_NUMERIC, "commas")
    try:
        assert locale.str(0.5) == "0,5"
        assert [db.rows(*query) for query in queries] == wanted
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.parametrize("sql", [
    "SELECT * FROM tensor_stats(?1)", "SELECT * FROM tensor_diff(?1, ?1)",
    "SELECT * FROM tensor_check(?1)", "SELECT hash FROM tensors(?1)",
    "SELECT * FROM tensor_histogram(?1)",
    "SELECT * FROM tensor_axis_stats(?1, 0)",
    "SELECT tensor_write('out', json_object('w', ref)) FROM tensors(?1)"])
def test_an_interrupt_stops_work_inside_one_tensor(db, sql):
    builders.write_sparse_safetensors("huge.safetensors", [2**38])
    timer = threading.Timer(0.05, db.interrupt)
    timer.start()
    db.refuses("interrupted", sql, "huge.safetensors")
    timer.join()
    assert os.listdir() == ["huge.safetensors"]
    assert db.one("SELECT count(*) FROM tensors('huge.safetensors')") == 1


@pytest.mark.parametrize("mishap", ["truncate", "rewrite", "replace", "delete"])
def test_a_file_that_changes_under_a_query(db, mishap):
    def save(path, value):
        Path(path).write_bytes(builders.safetensors_bytes(
            {f"w{i}": {"dtype": "U8", "shape": [], "data_offsets": [i, i + 1]} for i in range(5)},
            bytes([value] * 5)))

    save("m.safetensors", 1)
    time.sleep(0.02)  # file times tick slowly
    sql = "SELECT value FROM tensors('m.safetensors')"
    cursor = db.execute(sql)
    save("next", 2)
    {"truncate": lambda: os.truncate("m.safetensors", 9), "rewrite": lambda: save("m.safetensors", 2),
     "replace": lambda: os.rename("next", "m.safetensors"),
     "delete": lambda: os.remove("m.safetensors")}[mishap]()
    if mishap in ("replace", "rewrite"):
        assert db.column(sql + " LIMIT 9") == [2] * 5
    if mishap in ("replace", "delete"):
        assert cursor.fetchall() == [(1,)] * 5
    else:
        with pytest.raises(sqlite3.OperationalError, match="m.safetensors.*changed"):
            cursor.fetchall()


def test_more_files_than_descriptors(db):
    builders.write_v2("wide", {f"w{i}": np.full(1, i, "i4") for i in range(400)}, shards=400)
    for number in range(400):
        os.symlink(FIXTURES / "pytorch/alone.pt", f"{number}.pt")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count_of("fd") + 50, limits[1]))
    try:
        assert db.one("SELECT sum(max) FROM tensor_stats('*')") == 400 + sum(range(400))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_files_stay_open_only_while_descriptors_are_plentiful(db):
    builders.write_v2("wide", {f"w{i}": np.full(1, i, "i4") for i in range(100)}, shards=100)
    limits, before = resource.getrlimit(resource.RLIMIT_NOFILE), count_of("fd")
    db.create_function("n_open", 1, lambda _: count_of("fd") - before)
    for limit, least, most in (4 * before + 500, 100, 110), (before + 110, 32, 40):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
        try:
            assert least <= db.one("SELECT max(n_open(max)) FROM tensor_stats('wide')") <= most
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_more_listings_than_are_kept(db):
    Path("0.safetensors").write_bytes(builders.safetensors_bytes(
        {f"{i:0>60000}": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]} for i in range(400)}))
    for number in range(1, 9):
        os.symlink("0.safetensors", f"{number}.safetensors")
    assert db.one("SELECT count(*) FROM tensors('0.safetensors') a, tensors('*') b"
                  " WHERE a.name LIKE '%0001_' AND b.name = a.name AND a.name GLOB '*[01]'") == 18


@pytest.mark.skipif(IS_SANITIZED, reason="the child can't reach the sanitizer's files")
def test_files_that_may_not_be_read(db):
    for name in ("open/a.npy", "open/b.npy", "shut/c.npy"):
        os.makedirs(Path(name).parent, exist_ok=True)
        np.save(name, [1])
    Path("open/notes").touch(0)
    for name, mode in ((".", 0o755), ("open/b.npy", 0), ("shut", 0)):
        os.chmod(name, mode)
    if not (child := os.fork()):
        try:
            os.getuid() or os.setuid(65534)
            wanted = [("open/a.npy", None), ("open/b.npy", "open/b.npy: cannot open it: Permission denied")]
            os._exit(any(db.rows("SELECT file, error FROM checkpoints(?)", source) != wanted
                         for source in ("**", "*", "*/*")))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    os.chmod("shut", 0o700)


def test_scratch_files_go_in_tmpdir(db, monkeypatch):
    np.savez_compressed("a", w=np.zeros((1024, 4096)))
    sql = ("SELECT sum(v.value) FROM json_each(?) j"
           " CROSS JOIN tensor_values('a.npz') v ON v.position = j.value * 40000")
    backwards = str(list(range(100, 0, -1)))
    monkeypatch.setenv("TMPDIR", "absent")
    db.refuses("absent: cannot keep a scratch file", sql, backwards)
    os.mkdir("absent")
    assert db.one(sql, backwards) == 0 and os.listdir("absent") == []


def test_a_child_that_is_forked_during_a_write_holds_no_lock(db):
    ref = db.ref_of(np.ones(9))
    os.mkdir("out")
    folder = os.open("out", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    descriptors = count_of("fd")
    sql = "SELECT tensor_write(?, json_object('w', ?))"
    with ThreadPoolExecutor(1) as pool:
        # The writer waits with the folder open, so the child shares the lock that it then takes.
        first = pool.submit(db.one, sql, "out/a.npz", ref)
        while sum(os.path.realpath(f"/proc/self/fd/{number}") == os.path.abspath("out")
                  for number in range(descriptors + 9)) < 2:
            time.sleep(0.001)
        if not (child := os.fork()):
            time.sleep(60)
            os._exit(0)
        fcntl.flock(folder, fcntl.LOCK_UN)
        try:
            assert first.result(20) == "out/a.npz"
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            os.kill(child, 9)
            os.waitpid(child, 0)
            os.close(folder)
