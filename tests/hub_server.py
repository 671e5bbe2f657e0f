"""A mock of the Hugging Face Hub and its CDN on loopback, which also serves one folder's files."""

import hashlib
import json
import re
import threading
from collections import namedtuple
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from server import Handler, Server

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


class HubHandler(Handler):
    def route(self, path):
        server, query = self.server, self.path.partition("?")[2]
        server.requests.append(Request(path, query, self.headers))
        if len(server.requests) > server.let_through:
            server.wait_for_others()
        canned = [answer for part, answer in server.answers.items() if part in path]
        if canned:
            self.answer(*canned[0])
        elif server.only not in (None, path):
            self.reply(403, b"The signature is for another file")
        elif match := API.fullmatch(path) or RESOLVE.fullmatch(path):
            self.answer(*self.ask_hub(path, *map(unquote, match.groups())))
        else:
            self.send_file(server.aliases.get(self.path) or server.folder / unquote(path)[1:])

    def ask_hub(self, url, name, call, revision, path):
        hub, token = self.server, self.headers["Authorization"]
        is_stranger = token != f"Bearer {TOKEN}"
        if name not in hub.repositories or is_stranger and name in hub.private:
            return 404 if token else 401, {"X-Error-Code": "RepoNotFound"} if token else {}, b""
        if call == "resolve" and is_stranger and name in hub.gated:
            cause = {"X-Error-Code": "GatedRepo", "X-Error-Message": f"Not {token}"}
            return 403 if token else 401, cause, b""
        commit = hub.repositories[name].get(revision)
        if not commit:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if call == "revision":
            return 200, {}, {"sha": commit.sha}
        if call == "resolve":
            signed = f"/{commit.sha}/{quote(path)}?Signature=x"
            hub.cdn.aliases[signed] = commit.folder / path
            return 302, {"Location": hub.cdn.url + signed}, b""
        entries = commit.listing(path, "recursive" in self.query and hub.recurses)
        start = int(self.query.get("cursor", 0))
        link = f'<{hub.url}{url}?{urlencode(self.query | {"cursor": start + hub.page})}>; rel="next"'
        return 200, {"Link": link} if entries[start + hub.page:] else {}, entries[start:start + hub.page]

    def answer(self, status, headers, body):
        self.reply(status, body if isinstance(body, bytes) else json.dumps(body), headers)


class HubServer(Server):
    def __init__(self, folder):
        super().__init__(folder, HubHandler)
        self.requests, self.recurses = [], True
        self.repositories, self.gated, self.private, self.page = {}, set(), set(), 1000
        self.answers = {}  # for the paths that hold a key: a status, headers and a body
        self.aliases = {}  # from a path with its query to a file
        self.only = None  # the one path that is not forbidden
        self.crowd, self.let_through, self.gathered, self.has_gathered = 0, 0, threading.Event(), False

    def add(self, name, folder, revision="main"):
        commit = Commit(folder)
        self.repositories.setdefault(name, {}).update({revision: commit, commit.sha: commit})

    def gather(self, count, after):
        """Holds back all answers but the first few until `count` requests have come, or they won't."""
        self.crowd, self.let_through, self.has_gathered = count, after, False
        self.gathered.clear()

    def wait_for_others(self):
        if not self.gathered.is_set() and len(self.requests) >= self.crowd:
            self.has_gathered = True
            self.gathered.set()
        self.gathered.wait(20)
        self.gathered.set()
