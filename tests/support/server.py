"""A web server on loopback that can be told to misbehave."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if urlsplit(self.path).path.endswith("/flavorman-mirror.json"):
            return self.send_index()
        self.server.requests.append(self)
        path = self.server.folder / unquote(urlsplit(self.path).path).rpartition("/")[2]
        nested = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        path = nested if nested.is_file() else path
        self.data = path.read_bytes() if path.is_file() else None
        script = self.server.script
        try:
            (script.pop(0) if script else self.server.always)(self)
        except OSError:
            pass  # the client hung up, as it should on a bad reply

    def send_index(self):
        """A mirror's list of files is no download, so it is neither counted as one nor made to misbehave."""
        index = self.server.folder / "flavorman-mirror.json"
        self.reply(body=index.read_bytes()) if index.exists() else self.reply(404)

    def reply(self, status=200, body=b"", length=True, **headers):
        self.send_response(status)
        if length is not None:
            self.send_header("Content-Length", len(body) if length is True else length)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self, most=None):
        """An honest reply, cut off after `most` bytes."""
        if self.data is None:
            return self.reply(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        body, total = self.data[start:], len(self.data)
        partial = {"Content_Range": f"bytes {start}-{total - 1}/{total}"} if start else {}
        self.reply(206 if start else 200, body[:most], len(body), Accept_Ranges="bytes", **partial)

    def stall(self):
        self.server.closing.wait(60)

    def log_message(self, *details):
        pass


class Server(ThreadingHTTPServer):
    """`script` holds what to do for the next requests; after that, `always` applies."""

    request_queue_size = 128

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.requests, self.script, self.always = Path(folder), [], [], Handler.serve
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


def refusing():
    """A socket of our own that does not listen, so that connections to it are refused."""
    (taken := socket.socket()).bind(("127.0.0.1", 0))
    return taken
