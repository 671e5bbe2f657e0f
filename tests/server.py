"""A small web server on loopback, which can be made to misbehave.

A service is a subclass of Handler with its own `route`:

    with Server(folder, Handler, latency=0.03) as server:
        ... server.url ... server.log ...
"""
import contextlib
import os
import re
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote

STEP = 256 << 10
PATIENCE = 0.5  # seconds


@dataclass
class Entry:
    method: str
    target: str
    headers: object
    port: int  # the client's, which tells connections apart
    sent: int = 0  # bytes of the body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_GET(self):
        server = self.server
        self.entry = Entry(self.command, self.path, self.headers, self.client_address[1])
        path, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        with server.lock:
            server.log.append(self.entry)
            self.number = len(server.log)
            server.waiting += 1
            server.peak = max(server.peak, server.waiting)
            if server.quorum and server.peak >= server.quorum:
                server.has_quorum.set()
        if server.quorum:
            server.has_quorum.wait(PATIENCE)
        time.sleep(server.latency)
        with server.lock:
            server.waiting -= 1
        meddle = server.meddle  # a test may take it away meanwhile
        if not (meddle and meddle(self)):
            self.route(path)

    do_HEAD = do_GET

    def route(self, path):
        """`path` is still escaped."""
        self.send_file(self.server.folder / unquote(path).lstrip("/"))

    def begin(self, status, headers):
        """Returns whether a body is to follow. A header that is None is left out."""
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        return self.command != "HEAD"

    def reply(self, status, body=b"", headers=None):
        body = body.encode() if isinstance(body, str) else body
        if self.begin(status, {"Content-Length": len(body), **(headers or {})}):
            self.entry.sent += len(body)
            self.wfile.write(body)
        return True

    def send_file(self, path, headers=None, share=1, status=206):
        """Honours Range and If-Match. It hangs up after `share` of the body."""
        if not os.path.isfile(path):
            return self.reply(404, "no such file")
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            own = {"ETag": etag(path)}
            if self.headers["If-Match"] not in (None, (own | (headers or {}))["ETag"]):
                return self.reply(412)
            start, end = 0, size
            if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                start, end = int(asked[1]), min(int(asked[2] or size) + 1, size)
                if start >= end:
                    return self.reply(416, headers={"Content-Range": f"bytes */{size}"})
                own["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
            headers = own | {"Content-Length": end - start} | (headers or {})
            self.close_connection = share < 1 or headers["Content-Length"] is None
            if self.begin(status if asked else 200, headers):
                self.send_paced(file, start, start + int((end - start) * share))
        return True

    def send_paced(self, file, start, end):
        began = time.monotonic()
        for at in range(start, end, STEP):
            size = min(STEP, end - at)
            if self.server.rate:
                time.sleep(max(began + (at + size - start) / self.server.rate - time.monotonic(), 0))
            self.entry.sent += size
            self.connection.sendfile(file, at, size)


def etag(path):
    info = os.stat(path)
    return f'"{info.st_ino:x}-{info.st_size:x}-{info.st_mtime_ns:x}"'


class Server(ThreadingHTTPServer):
    """`latency` is in seconds a request, and `rate` in bytes a second on each connection.

    `meddle(handler)` sees each request first, and returns true if it has answered it.
    `tls` is an ssl.SSLContext.
    """
    request_queue_size = 256

    def __init__(self, folder, handler=Handler, latency=0, rate=None, meddle=None, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.folder, self.latency, self.rate, self.meddle = Path(folder).resolve(), latency, rate, meddle
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock, self.log = threading.Lock(), []
        self.waiting = self.peak = 0  # requests that are within their latency at once
        # Requests wait a while for so many to be there at once, which a busy machine may delay.
        self.quorum, self.has_quorum = 0, threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def bytes_sent(self):
        return sum(entry.sent for entry in self.log)
