"""A receiver of notices on loopback, which can fail or hang."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret"


class Webhook(ThreadingHTTPServer):
    def __init__(self, status=200):
        self.status, self.taken, self.tries, self.awake = status, [], 0, threading.Event()
        self.awake.set()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def titles(self):
        return [notice["title"] for notice in self.taken]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        self.server.tries += 1
        self.server.awake.wait()
        self.server.taken += [notice] * (status == 200)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()
