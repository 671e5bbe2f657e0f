"""Reading over HTTP, from servers on loopback that are slow, failing or wrong."""

import base64
import gzip
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import builders
from server import Server, etag
from support import BUILD, EXTENSION, IS_SANITIZED, Database

MIB = 1 << 20
MEANS = "SELECT name, mean FROM tensor_stats(?)"


def save(path, count, size, seed=0):
    """Returns the rows of MEANS."""
    random = np.random.default_rng(seed)
    tensors = {f"t{i:05}": random.integers(0, 9, size // 4).astype("f4") for i in range(count)}
    np.savez("new.npz", **tensors) if path.endswith("npz") else builders.save("new.npz", **tensors)
    os.replace("new.npz", path)
    return [(name, pytest.approx(array.mean(dtype="f8"), rel=1e-6)) for name, array in tensors.items()]


@pytest.fixture
def site(db):
    with Server(".") as server:
        server.model = f"{server.url}/m.safetensors"
        yield server


def of_model(meddle):
    return lambda handler: handler.path.startswith("/m.safetensors") and meddle(handler)


def model_log(server):
    return [entry for entry in server.log if entry.target.startswith("/m.safetensors")]


def asked_range(handler):
    first, last = map(int, handler.headers["Range"].removeprefix("bytes=").split("-"))
    return first, min(last, os.path.getsize("m.safetensors") - 1)


def run_python(code):
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from support import *\n"
    done = subprocess.run([sys.executable, "-B", "-c", start + code], capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("count, size", [(1, 4), (3000, 8000), (40, MIB), (2, 60 * MIB)])
def test_a_scan_fetches_each_byte_once_on_any_threads(site, monkeypatch, threads, count, size):
    expected = save("m.safetensors", count, size)
    monkeypatch.setenv("TENSORS_THREADS", str(threads))
    assert Database().rows(MEANS, site.model) == expected
    assert site.bytes_sent <= os.path.getsize("m.safetensors") + MIB // 8
    assert len(site.log) <= 60


def test_ranges_are_fetched_side_by_side_on_kept_connections(db, site):
    expected = save("m.safetensors", 2, 48 * MIB)
    site.quorum = 8
    assert db.rows(MEANS, site.model) == expected
    assert site.peak >= 8
    assert len({entry.port for entry in site.log}) < len(site.log)


def test_one_tensor_costs_only_itself(db, site):
    expected = save("m.safetensors", 5, 8 * MIB)
    assert db.rows(MEANS + " WHERE name = 't00000'", site.model) == expected[:1]
    assert site.bytes_sent < 9 * MIB


@pytest.mark.skipif(IS_SANITIZED, reason="they hold on to freed memory")
@pytest.mark.parametrize("threads", [1, 4])
def test_a_comparison_takes_flat_memory_and_fetches_once(site, monkeypatch, threads):
    monkeypatch.setenv("TENSORS_THREADS", str(threads))
    for name in "ab":
        builders.write_sparse_safetensors(f"{name}.safetensors", [32 * MIB], 2)
    peak = run_python(f"""
def peak(): return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
db, before = Database(), peak()
assert db.column("SELECT status FROM tensor_diff('{site.url}/a.safetensors', '{site.url}/b.safetensors')"
                 ) == ["same"] * 2
print(peak() - before)""")
    assert int(peak) < 128 << 10
    # A thread that the system holds back may find its ranges dropped, and fetch them again.
    if threads == 1:
        assert site.bytes_sent < 2.05 * os.path.getsize("a.safetensors")


def test_an_empty_file_and_a_missing_one(db, site):
    Path("m.safetensors").touch()
    db.refuses("m.safetensors.*empty", MEANS, site.model)
    db.refuses("n.safetensors", MEANS, f"{site.url}/n.safetensors")


@pytest.mark.parametrize("fault", [
    lambda h: h.reply(429, headers={"Retry-After": 0}),
    lambda h: h.reply(429, headers={"RateLimit": '"resolvers";r=0;t=0', "Retry-After": 999}),
    lambda h: h.reply(503, "x" * 100000, {"RateLimit": '"resolvers";r=7;t=299'}),
    lambda h: h.reply(500), lambda h: h.reply(408),
    lambda h: setattr(h, "close_connection", True) or True,
    lambda h: h.send_file("m.safetensors", share=0.5),
    lambda h: h.send_file("m.safetensors", {"Content-Length": None}, share=0.5),
])
def test_what_may_pass_is_retried(db, site, fault):
    expected = save("m.safetensors", 3, 2 * MIB)
    site.meddle = of_model(lambda handler: handler.number in (1, 3, 4, 7) and fault(handler))
    assert db.rows(MEANS, site.model) == expected


def test_a_cut_body_is_resumed_where_it_stopped(db, site):
    expected = save("m.safetensors", 1, MIB)
    site.meddle = of_model(
        lambda h: np.diff(asked_range(h)) > 200000 and h.send_file("m.safetensors", share=0.5))
    assert db.rows(MEANS, site.model) == expected
    assert sum(entry.sent for entry in model_log(site)) == os.path.getsize("m.safetensors")


def test_retries_end_and_the_cause_is_quoted(db, site):
    save("m.safetensors", 300, 40000)
    site.meddle = of_model(
        lambda h: asked_range(h)[0] > 0 and h.reply(503, "<Error><Code>SlowDown</Code></Error>"))
    db.refuses("m.safetensors.*503: SlowDown", MEANS, site.model)
    assert 6 < len(site.log) < 200


def test_a_long_wait_is_not_waited(db, site):
    site.meddle = lambda handler: handler.reply(429, "Too many", {"Retry-After": 240})
    db.refuses("try again in 240 seconds.*429: Too many", MEANS, site.model)
    assert len(model_log(site)) == 1


def test_a_port_where_nothing_listens(db):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        db.refuses("m.npy.*connect", MEANS, f"http://127.0.0.1:{unused.getsockname()[1]}/m.npy")


def send_chunked(handler, data, headers):
    handler.begin(200, {"Transfer-Encoding": "chunked", **headers})
    handler.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))
    return True


def send_part(handler, start, end, claim=None, length=True, **headers):
    data = Path("m.safetensors").read_bytes()
    first, last = claim or (start, end - 1)
    headers = {"Content-Range": f"bytes {first}-{last}/{len(data)}", "ETag": etag("m.safetensors")} | headers
    handler.close_connection = not length
    return handler.reply(206, data[start:end], headers | ({} if length else {"Content-Length": None}))


@pytest.mark.parametrize("answer", [
    lambda h, data: h.reply(200, data),
    lambda h, data: h.reply(200, gzip.compress(data, 1), {"Content-Encoding": "gzip"}),
    lambda h, data: send_chunked(h, gzip.compress(data, 1), {"Content-Encoding": "gzip"}),
    lambda h, data: h.send_file("m.safetensors", status=200),
    lambda h, data: h.send_file("m.safetensors", {"ETag": None}),
    lambda h, data: h.send_file("m.safetensors", {"ETag": 'W/"weak"'}),
    lambda h, data: h.send_file("m.safetensors", {"ETag": f'"{"long" * 99}"'}),
    lambda h, data: h.send_file("m.safetensors", {"Content-Length": None}),
    lambda h, data: send_part(h, asked_range(h)[0], min(asked_range(h)[1] + 1, asked_range(h)[0] + 50000)),
])
def test_an_odd_server_gives_the_right_answer(db, site, answer):
    expected = save("m.safetensors", 3, 200000)
    site.meddle = of_model(lambda handler: answer(handler, Path("m.safetensors").read_bytes()))
    assert db.rows(MEANS, site.model) == expected


@pytest.mark.parametrize("words, answer", [
    ("other bytes", lambda h, a, b: send_part(h, 0, b - a + 1)),
    ("other bytes", lambda h, a, b: send_part(h, a + 4, b + 1)),
    ("other bytes", lambda h, a, b: send_part(h, 0, None, (a, b))),
    ("other bytes", lambda h, a, b: send_part(h, 0, None, (a, b), length=False)),
    ("other bytes", lambda h, a, b: send_part(h, a + 4, b + 1, (a, b))),
    ("Content-Range", lambda h, a, b: send_part(h, a, b + 1, (b, a))),
    ("Content-Range", lambda h, a, b: send_part(h, a, b + 1, (a, 1 << 70))),
    ("Content-Range", lambda h, a, b: h.send_file("m.safetensors", {"Content-Range": None})),
    ("changed", lambda h, a, b: h.send_file("m.safetensors", {"Content-Range": f"bytes {a}-{b}/{1 << 40}"})),
    ("changed", lambda h, a, b: send_part(h, a, b + 1, ETag='"other"')),
    ("changed", lambda h, a, b: h.reply(200, bytes(b - a + 1), {"ETag": etag("m.safetensors")})),
    ("changed", lambda h, a, b: h.reply(404)),
    ("compressed", lambda h, a, b: h.reply(206, gzip.compress(bytes(b - a + 1)), {
        "Content-Encoding": "gzip", "ETag": etag("m.safetensors")})),
    ("answered 204", lambda h, a, b: h.reply(204)),
    ("answered 302", lambda h, a, b: h.reply(302, "no location")),
    ("headers", lambda h, a, b: h.reply(206, headers={f"X-{i}": "x" * 9000 for i in range(40)})),
])
def test_a_wrong_answer_is_an_error(db, site, words, answer):
    save("m.safetensors", 1, MIB)
    site.meddle = of_model(lambda h: asked_range(h)[0] > 0 and answer(h, *asked_range(h)))
    db.refuses(f"m.safetensors.*{words}", MEANS, site.model)


@pytest.mark.parametrize("words, answer", [
    ("ignores ranges.*32 MiB", lambda h: h.reply(200, bytes(33 * MIB))),
    ("ignores ranges.*32 MiB",
     lambda h: h.reply(200, gzip.compress(bytes(33 * MIB), 1), {"Content-Encoding": "gzip"})),
    ("no length", lambda h: h.reply(200, b"cut", {"Content-Length": None, "Connection": "close"})),
])
def test_a_whole_file_must_be_small_and_have_an_end(db, site, words, answer):
    site.meddle = of_model(answer)
    db.refuses(words, MEANS, site.model)


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_file_that_is_replaced_meanwhile(db, site, validator):
    save("m.safetensors", 1, MIB)
    expected = save("next.safetensors", 1, MIB, seed=1)

    def meddle(handler):
        if asked_range(handler)[0] > 0:
            with site.lock:
                if os.path.exists("next.safetensors"):
                    os.replace("next.safetensors", "m.safetensors")
        return handler.send_file("m.safetensors", {"ETag": None, validator: etag("m.safetensors")})

    site.meddle = of_model(meddle)
    db.refuses("m.safetensors.*changed", MEANS, site.model)
    assert db.rows(MEANS, site.model) == expected


def test_a_file_with_no_version_is_never_taken_from_an_earlier_statement(db, site):
    site.meddle = of_model(lambda handler: handler.send_file("m.safetensors", {"ETag": None}))
    for name in "ab":
        builders.save("m.safetensors", **{name: np.ones(1, "f4")})
        assert db.rows(MEANS, site.model) == [(name, 1)]


@pytest.mark.parametrize("takes_head", [True, False])
def test_a_signed_url_is_kept_until_it_expires(db, site, takes_head):
    """As on the Hub, a signature covers any Range that was sent in asking for it."""
    expected = save("m.safetensors", 8, 4 * MIB)

    def redirect(handler):
        if handler.command == "HEAD" and not takes_head:
            return handler.reply(405)
        query = f"age={len(cdn.log) > 5}&range={handler.headers.get('Range', '')}"
        return handler.reply(302, "Moved", {"Location": f"{cdn.url}/m.safetensors?{query}"})

    def check(handler):
        is_good = handler.query["range"] in ("", handler.headers["Range"])
        is_stale = takes_head and handler.number > 6 and handler.query["age"] == "False"
        return (is_stale or not is_good) and handler.reply(403)

    with Server(".", meddle=check) as cdn:
        site.meddle = of_model(redirect)
        assert db.rows(MEANS, site.model.replace("//", "//me:password@")) == expected
    assert all(entry.headers["Authorization"] for entry in model_log(site))
    assert not any(entry.headers["Authorization"] for entry in cdn.log)
    assert not takes_head or len(model_log(site)) < len(cdn.log) / 2


@pytest.mark.parametrize("location, login", [
    ("/moved", b"me:p@ss"), ("http://{host}/moved", b"me:p@ss"), ("//{host}/moved", b"me:p@ss"),
    ("{other}/bounce", b"me:p@ss"), ("http://you:word@{host}/moved", b"you:word")])
def test_a_password_follows_a_redirect_within_its_origin(db, site, location, login):
    expected = save("moved", 2, MIB)
    host = site.url.removeprefix("http://")

    def redirect_or_ask(handler):
        if handler.path == "/m.safetensors":
            return handler.reply(302, headers={"Location": location.format(host=host, other=other.url)})
        is_known = handler.headers["Authorization"] == f"Basic {base64.b64encode(login).decode()}"
        return handler.path == "/moved" and not is_known and handler.reply(401)

    with Server(".") as other:
        other.meddle = lambda handler: handler.reply(302, headers={"Location": f"{site.url}/moved"})
        site.meddle = redirect_or_ask
        assert db.rows(MEANS, site.model.replace("//", "//me:p%40ss@")) == expected
    assert not any(entry.headers["Authorization"] for entry in other.log)


@pytest.mark.parametrize("hops, words", [(5, None), (6, "redirected more than 5 times")])
def test_redirects_are_counted(db, site, hops, words):
    expected = save("the model", 1, 40)

    def redirect(handler):
        hop = int(handler.query.get("hop", 1))
        return handler.reply(301, "Moved", {"Location": f"?hop={hop + 1}" if hop < hops else "the model"})

    site.meddle = of_model(redirect)
    assert db.refuses(words, MEANS, site.model) if words else db.rows(MEANS, site.model) == expected


def test_a_redirect_leads_to_no_local_file(db, site):
    save("m.safetensors", 1, 40)
    local = Path("m.safetensors").resolve().as_uri()
    site.meddle = of_model(lambda handler: handler.reply(302, headers={"Location": local}))
    db.refuses("other than an HTTP", MEANS, site.model)


def test_a_server_that_repeats_a_secret(db, site):
    def meddle(handler):
        if "signature" not in handler.query:
            return handler.reply(307, headers={"Location": "/m.safetensors?signature=opensesame"})
        return handler.reply(403, f"Bad \x1b {handler.query['signature']} in {handler.path} today")

    site.meddle = of_model(meddle)
    message = db.refuses("403: Bad .* today", MEANS, site.model)
    assert "sesame" not in message and "signature" not in message and "\x1b" not in message


def test_a_proxy_is_used_as_by_curl(db, site, monkeypatch):
    expected = save("m.safetensors", 1, 40)
    with Server(".", meddle=lambda h: h.send_file(h.path.rpartition("/")[2])) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        assert db.rows(MEANS, site.model) == expected
        assert site.model in [entry.target for entry in proxy.log] and not site.log
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert db.rows(MEANS, site.model) == expected
        assert site.log


@pytest.mark.parametrize("path", ["m.safetensors", "m.npz"])
@pytest.mark.parametrize("how", ["silent at once", "silent later", "told to wait"])
def test_an_interrupt_stops_all_threads_that_wait(site, monkeypatch, how, path):
    expected = save(path, 4, 4 * MIB)
    monkeypatch.setenv("TENSORS_THREADS", "4")
    db, released = Database(), threading.Event()

    def interrupt():
        with site.lock:
            if not released.is_set():
                db.interrupt()

    def meddle(handler):
        if how == "silent later" and site.bytes_sent < 2 * MIB:
            return False
        threading.Timer(0.05, interrupt).start()
        if how == "told to wait":
            return handler.reply(429, headers={"Retry-After": 50})
        released.wait()

    site.meddle = meddle
    db.refuses("interrupted", MEANS, f"{site.url}/{path}")
    site.meddle = None
    with site.lock:
        released.set()
    assert db.rows(MEANS, f"{site.url}/{path}") == expected


def test_a_fork_in_the_middle_of_a_scan_leaves_no_threads_and_shares_no_socket(site):
    save("m.safetensors", 100, MIB)
    site.rate = 50e6
    run_python(f"""
import time
db = Database()
expected = db.rows({MEANS!r}, "m.safetensors")
threads = set(os.listdir("/proc/self/task"))
cursor = db.cursor_of({MEANS!r}, {site.model!r})
rows = cursor.fetchmany(10)
deadline = time.monotonic() + 10
while set(os.listdir("/proc/self/task")) - threads:  # one is listed for a moment after it is joined
    assert time.monotonic() < deadline
    time.sleep(0.01)
idle = os.fork()
if not idle:
    cursor.close(), db.close(), os._exit(0)
busy = os.fork()
is_right = rows + cursor.fetchall() == expected == db.rows({MEANS!r}, {site.model!r})
db.close()
if not busy:
    os._exit(not is_right)
assert is_right and os.waitpid(idle, 0)[1] == os.waitpid(busy, 0)[1] == 0""")


def test_statements_that_overlap(db, site):
    expected = save("m.safetensors", 30, MIB)
    rows = [(row, db.rows(MEANS + " WHERE name = ?", site.model, row[0])[0])
            for row in db.cursor_of(MEANS, site.model)]
    assert rows == list(zip(expected, expected))


@pytest.mark.skipif(IS_SANITIZED, reason="they can't run under strace")
def test_a_local_query_loads_no_libcurl_and_a_remote_one_writes_no_file(site):
    save("m.safetensors", 3, 4 * MIB)

    def calls(source):
        command = ["sqlite3", "-init", os.devnull, ":memory:", f".load {EXTENSION}",
                   MEANS.replace("?", f"'{source}'")]
        trace = subprocess.run(["strace", "-f", "-e", "trace=openat,socket", *command], text=True,
                               capture_output=True, check=True).stderr
        # A build for coverage writes its counts to files that are named after the sources.
        return "\n".join(line for line in trace.splitlines() if ".gcda" not in line)

    local, remote = calls("m.safetensors"), calls(site.model)
    assert "libcurl" not in local and "AF_INET" not in local
    assert "libcurl" in remote and "O_CREAT" not in remote and "O_TMPFILE" not in remote


@pytest.mark.skipif(IS_SANITIZED, reason="the injector replaces malloc, as they do")
def test_each_allocation_fails_in_turn(site):
    save("the model", 2, 100000)
    site.meddle = of_model(lambda handler: handler.reply(302, headers={"Location": "/the model"}))
    done = subprocess.run([BUILD / "inject", EXTENSION, MEANS.replace("?", f"'{site.model}'"), "memory"],
                          capture_output=True, text=True)
    assert done.returncode == 0 and int(done.stdout) > 100, done


def judge(*arguments):
    return subprocess.check_output([BUILD / "addresses", *arguments], text=True).splitlines()


@pytest.mark.parametrize("zone, hosts", {
    "forbidden": "169.254.169.254 169.254.0.1 2852039166 0xa9.0xfe.1.1 [::ffff:169.254.169.254]"
                 " [fe80::1%25eth0] [fd00:ec2::254] [fd20:ce::254] [64:ff9b::a9fe:a9fe] 100.100.100.200"
                 " Metadata.Google.Internal.",
    "private": "127.0.0.1 127.1 0.0.0.0 10.2.3.4 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 [::1] [::]"
               " [fd12::1] [::ffff:10.0.0.1] localhost a.LOCALHOST",
    "public": "203.0.113.7 172.32.0.1 172.15.255.255 169.253.255.255 [2001:db8::1] [::ffff:203.0.113.7]",
    "unknown": "example.org 169.254.example.org",
}.items())
def test_the_zones_of_addresses(zone, hosts):
    assert judge(*hosts.split()) == [zone] * len(hosts.split())


def test_a_public_server_leads_only_to_public_addresses():
    assert judge("--led", "203.0.113.7") == ["allowed"]
    assert "private address" in judge("--led", "10.0.0.1")[0]
    assert "metadata" in judge("--led", "169.254.169.254")[0]


@pytest.mark.parametrize("to, words, origin", [
    ("HTTPS://A.example:443/x", "allowed", "same"), ("https://a.example:444/", "allowed", "other"),
    ("https://a.example@b.example/", "allowed", "other"), ("https://a.example.b.example", "allowed", "other"),
    ("https://b.example?@a.example", "allowed", "other"),
    ("https://b.example#@a.example", "allowed", "other"),
    ("http://a.example:443/", "plain HTTP", "other"), ("ftp://a.example/", "other than", "other")])
def test_where_a_redirect_and_a_secret_may_go(to, words, origin):
    objection, verdict = judge("--redirect", "https://a.example/m", to)
    assert words in objection and verdict == f"{origin} origin"
