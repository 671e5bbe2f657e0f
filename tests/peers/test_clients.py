"""The examples in docs/clients.md, with the real clients."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

import pytest

from support import BUILD, EXTENSION, ROOT, fixture


def example(language, word):
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S)
    [block] = [block for block in blocks if word in block]
    return block


@pytest.fixture
def package(db, copy):
    copy("keras3/run", "run")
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
                wanted = db.execute("SELECT variable, coalesce(l2, -1) FROM tensor_stats('run/*')"
                                    " WHERE role = 'model'")
                assert list(zip(frame.variable, frame.l2.fillna(-1))) == wanted.fetchall()
            assert frame.file.iloc[-1].endswith("/run/ckpt-11") and len(frame) == 110
            open("run/ckpt-3.index", "w").close()
            try:
                read_sql("SELECT * FROM tensors(:source)", "run")
                raise AssertionError("a broken checkpoint was skipped")
            except sqlite3.Error as error:
                assert "ckpt-3" in str(error)""", package)


def test_datasette(package):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{os.environ['PEERS']}/clients/bin:{os.environ['PATH']}"
    command = example("sh", "datasette").strip().replace("datasette", "exec datasette")
    server = subprocess.Popen(f"{command.replace('/srv/models', 'run')} --port {port}", shell=True,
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
        assert ask("SELECT count(*) FROM checkpoints('run')") == [[11]]
        assert "restricted" in ask(f"SELECT * FROM tensors('{fixture('pytorch/alone.pt')}')")
        assert "restricted" in ask("SELECT tensor_write('run/a', json_group_object(name, ref))"
                                   " FROM tensors('run')")
    finally:
        server.terminate()
        server.wait()


@pytest.mark.skipif("NODE_PATH" not in os.environ, reason="needs better-sqlite3 on NODE_PATH")
def test_node(package):
    script = example("js", "better-sqlite3").replace("./build/tensors", EXTENSION)
    assert subprocess.check_output([shutil.which("node"), "-e", script], text=True) == "[8,10] 80\n"
