"""The examples in docs/clients.md, with the real clients."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

import pytest

import manual
from support import BUILD, ROOT, fixture


def example(language, word):
    return manual.example("clients.md", language, word).code


@pytest.fixture
def package(db, tmp_path, monkeypatch):
    monkeypatch.chdir(manual.checkout_for("keras3/run", tmp_path))
    wheel = subprocess.check_output(["make", "-s", "--no-print-directory", "-C", ROOT, "wheel",
                                     f"BUILD={os.path.relpath(BUILD, ROOT)}"], text=True)
    zipfile.ZipFile(ROOT / wheel.strip()).extractall("package")
    return Path("package").resolve()


def test_pandas(run_in, package):
    run_in("clients", example("python", "pandas")
           + "assert frame.l2.notna().all() and len(frame) == 10", package)


def test_dask_on_two_workers(run_in, package):
    run_in("clients", f"""
        from contextlib import closing
        import distributed, sqlite3, sqlite_tensors

        with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1",
                                dashboard_address=None) as client:
            exec({example("python", "dask")!r})
            assert len(client.nthreads()) == 2
            assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 11
            with closing(sqlite_tensors.connect()) as db:
                wanted = db.execute("SELECT variable, coalesce(l2, -1) FROM tensor_stats('keras3/run/*')"
                                    " WHERE role = 'model'")
                assert list(zip(frame.variable, frame.l2.fillna(-1))) == wanted.fetchall()
            assert frame.file.iloc[-1].endswith("/run/ckpt-11") and len(frame) == 110
            open("keras3/run/ckpt-3.index", "w").close()
            try:
                read_sql("SELECT * FROM tensors(:source)", "keras3/run")
                raise AssertionError("a broken checkpoint was skipped")
            except sqlite3.Error as error:
                assert "ckpt-3" in str(error)""", package)


def test_datasette(package):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{os.environ['PEERS']}/clients/bin:{os.environ['PATH']}"
    command = example("sh", "datasette").strip().replace("datasette", "exec datasette")
    server = subprocess.Popen(f"{command.replace('/srv/models', 'keras3')} --port {port}", shell=True,
                              env=os.environ | {"PATH": path, "PYTHONPATH": str(package)})

    def ask(sql):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        query = urllib.parse.urlencode({"sql": sql})
        try:
            return json.load(opener.open(f"http://127.0.0.1:{port}/_memory.json?{query}"))["rows"]
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)["error"]

    try:
        for _ in range(300):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        assert ask("SELECT count(*) FROM checkpoints('keras3/run')") == [[11]]
        assert "restricted" in ask(f"SELECT * FROM tensors('{fixture('pytorch/alone.pt')}')")
        assert "restricted" in ask("SELECT tensor_write('keras3/a', json_group_object(name, ref))"
                                   " FROM tensors('keras3/run')")
    finally:
        server.terminate()
        server.wait()


def test_node(tmp_path):
    script = manual.example("clients.md", "js", "better-sqlite3")
    modules = f"{os.environ['PEERS']}/node/node_modules"
    printed = subprocess.check_output(["node", "-e", script.code], env=os.environ | {"NODE_PATH": modules},
                                      cwd=manual.checkout_for(script.code, tmp_path), text=True)
    assert printed == script.shown
