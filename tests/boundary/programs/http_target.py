"""An HTTP server that logs each request to a file, then behaves as its path says. Prints its port."""

import contextlib
import json
import ssl
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

LOG = Path(sys.argv[1]).open("a", buffering=1)  # noqa: SIM115
LOCK, SEEN, TOGETHER = threading.Lock(), Counter(), threading.Barrier(2, timeout=20)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle_any(self):
        body, url = self.read_body(), urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        with LOCK:
            SEEN[self.path] += 1
            first = SEEN[self.path] == 1
            entry = {
                "method": self.command,
                "client_port": self.client_address[1],
                "path": self.path,
                "headers": headers,
                "body": body[:4096].decode("latin-1"),
            }
            print(json.dumps(entry), file=LOG)
        behaviour, query = url.path.rpartition("/")[2], dict(parse_qsl(url.query))
        if behaviour == "hang" or (behaviour == "hang-once" and first):
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.rfile.read(1)
        elif behaviour == "drop":
            self.close_connection = True
        elif behaviour == "garble":
            self.wfile.write(f"{self.headers['Authorization']}\r\n\r\n".encode())
        elif behaviour == "busy-once" and first:
            self.answer(503, {"Retry-After": query.get("after", "0")})
        elif behaviour == "redirect":
            self.answer(int(query.get("status", 307)), {"Location": query["to"]})
        else:
            if behaviour == "together":
                TOGETHER.wait()
            self.answer(int(query.get("status", 200)), {}, self.path.encode())

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                return body

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(sys.argv[2])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
