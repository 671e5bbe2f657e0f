"""A mock of the Hugging Face Hub and its CDN on loopback, which also serves one folder's files."""

import hashlib
import json
import re
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote

import pytest

TOKEN = "hf_granted"
API = re.compile(r"/api/(?:models/)?(.+?)/(revision|tree)/([^/]+)/?(.*)")
RESOLVE = re.compile(r"/(.+?)/(resolve)/([^/]+)/(.+)")
Request = namedtuple("Request", "path query headers")


def digest(data):
    return hashlib.sha1(data).hexdigest()


class Commit:
    """A folder as it is when it is first listed."""

    def __init__(self, folder):
        self.folder, self.sha, self.entries = Path(folder).resolve(), digest(bytes(Path(folder))), None

    def listing(self, folder, is_deep):
        self.entries = self.entries or [self.describe(path) for path in sorted(self.folder.rglob("*"))]
        start = folder + "/" if folder else ""
        return [entry for entry in self.entries if entry["path"].startswith(start)
                and (is_deep or "/" not in entry["path"].removeprefix(start))]

    def describe(self, path):
        data = path.read_bytes() if path.is_file() else b""
        return {"type": "file" if path.is_file() else "directory", "size": len(data), "oid": digest(data),
                "path": str(path.relative_to(self.folder))}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        path, _, self.query = self.path.partition("?")
        server.requests.append(Request(path, self.query, self.headers))
        if path.endswith(".safetensors"):
            server.wait_for_others()
        canned = [answer for part, answer in server.answers.items() if part in path]
        if canned:
            self.reply(*canned[0])
        elif server.only not in (None, path):
            self.reply(403, {}, b"The signature is for another file")
        elif match := API.fullmatch(path) or RESOLVE.fullmatch(path):
            self.reply(*self.ask_hub(path, *map(unquote, match.groups())))
        else:
            self.reply(*self.read(server.aliases.get(self.path) or server.folder / unquote(path)[1:]))

    do_HEAD = do_GET

    def ask_hub(self, url, name, call, revision, path):
        hub, token = self.server, self.headers["Authorization"]
        is_stranger = token != f"Bearer {TOKEN}"
        if name not in hub.repositories or is_stranger and name in hub.private:
            return 404 if token else 401, {"X-Error-Code": "RepoNotFound"} if token else {}, b""
        if call == "resolve" and is_stranger and name in hub.gated:
            return 403 if token else 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": f"Not {token}"}, b""
        commit = hub.repositories[name].get(revision)
        if not commit:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if call == "revision":
            return 200, {}, {"sha": commit.sha}
        if call == "resolve":
            signed = f"/{commit.sha}/{quote(path)}?Signature=x"
            hub.cdn.aliases[signed] = commit.folder / path
            return 302, {"Location": hub.cdn.url + signed}, b""
        options = parse_qs(self.query)
        entries = commit.listing(path, "recursive" in options)
        start = int(options.get("cursor", ["0"])[-1])
        link = f'<{hub.url}{url}?{self.query}&cursor={start + hub.page}>; rel="next"'
        return 200, {"Link": link} if entries[start + hub.page:] else {}, entries[start:start + hub.page]

    def read(self, path):
        if not path.is_file():
            return 404, {}, b"Not found"
        data = path.read_bytes()
        headers = {"ETag": f'"{digest(data)}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked or not data:
            return 200, headers, data
        start, end = int(asked[1]), min(int(asked[2]) + 1, len(data))
        return 206, headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}, data[start:end]

    def reply(self, status, headers, body):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.folder, self.requests = f"http://127.0.0.1:{self.server_port}", folder, []
        self.repositories, self.gated, self.private, self.page = {}, set(), set(), 1000
        self.answers = {}  # for the paths that hold a key: a status, headers and a body
        self.aliases = {}  # from a path with its query to a file
        self.only = None  # the one path that is not forbidden
        self.crowd, self.gathered, self.has_gathered = 0, threading.Event(), False
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def handle_error(self, *_):
        """The client may hang up whenever it likes."""

    def add(self, name, folder, revision="main"):
        commit = Commit(folder)
        self.repositories.setdefault(name, {}).update({revision: commit, commit.sha: commit})

    def gather(self, count):
        """Holds back safetensors files until so many requests have come, or it is plain that they won't."""
        self.crowd = count

    def wait_for_others(self):
        if not self.gathered.is_set() and len(self.requests) >= self.crowd:
            self.has_gathered = True
            self.gathered.set()
        self.gathered.wait(20)
        self.gathered.set()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Server(tmp_path / "nothing")
    server.cdn = Server(tmp_path / "nothing")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    yield server
    for each in server, server.cdn:
        each.shutdown()
        each.server_close()
