"""The deployment API that the demo's tools call. It misbehaves on cue."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RELEASE_PATH, PURGE_PATH = "/v1/releases/web", "/v1/cache/purge"


class Target(ThreadingHTTPServer):
    """Accepts everything, but never answers the first request to release or to purge."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[tuple[str, str]] = []  # Each request's path and idempotency key.
        self.holding = {RELEASE_PATH: threading.Event(), PURGE_PATH: threading.Event()}

    def keys_sent_to(self, path: str) -> list[str]:
        return [key for received, key in self.received if received.startswith(path)]


class _Handler(BaseHTTPRequestHandler):
    server: Target

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append((self.path, self.headers.get("Idempotency-Key", "")))
        held = self.server.holding.get(self.path)
        if held and not held.is_set():
            held.set()
            with suppress(OSError):
                self.rfile.read(1)  # Returns when the client gives up or dies.
            return
        self.send_response(HTTPStatus.ACCEPTED)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The journal is the log here."""


@contextmanager
def serving_target() -> Iterator[Target]:
    with Target() as target:
        threading.Thread(target=target.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield target
        finally:
            target.shutdown()
