"""Time to an acknowledgement, and time that the executor adds, against bare calls and syncs."""

import http.server
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import requests

from bench import traffic, workload
from bench.report import heading, ratios, row, spread
from bench.servers import Bare, Sealspan, Server
from sealspan.boundary import Executor
from sealspan.boundary.requests import recorded_session

_WARM_UP = 50


@contextmanager
def _running(kind: type[Server]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as server:
        yield server


def acknowledgements(scale: float, runs: int) -> None:
    heading("One span a request", "Senders", "Median, ms", "p99, ms", "Bare call and syncs, ms", "Ratio of medians")
    count = int(3000 * scale) + _WARM_UP
    kinds = [("A tool call (1 sync)", workload._tool_call, 1), ("An action (3 syncs)", workload._action, 3)]
    for name, make, syncs in kinds:
        bodies = list(traffic.generated(count, 1, make, kind=1))
        for senders in (1, 64):
            medians, tails, floors = [], [], []
            for _ in range(runs):
                with _running(Sealspan) as server:
                    waits = [wait * 1e3 for wait in server.send_all("grpc", bodies, senders)[_WARM_UP:]]
                with _running(Bare) as server:
                    bare = server.send_all("grpc", [bytes([syncs]) + body for body in bodies], senders)[_WARM_UP:]
                medians.append(statistics.median(waits))
                tails.append(statistics.quantiles(waits, n=100)[98])
                floors.append(statistics.median(bare) * 1e3)
            row(name, str(senders), spread(medians), spread(tails), spread(floors), ratios(medians, floors))


class _Target(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def _median_ms(call: Callable[[], object], count: int) -> float:
    waits = []
    for _ in range(count + _WARM_UP):
        began = time.perf_counter()
        call()
        waits.append(time.perf_counter() - began)
    return statistics.median(waits[_WARM_UP:]) * 1e3


def _one_executor_run(url: str, count: int) -> tuple[float, float]:
    plain = _median_ms(lambda session=requests.Session(): session.get(url), count)  # noqa: B008
    with _running(Sealspan) as server:
        session = recorded_session(Executor(server.grpc, spool=server.folder / "spool"))
        recorded = _median_ms(lambda: session.get(url), count)
    with _running(Bare) as server:
        send, body = server.sender("grpc"), b"\x02" + bytes(1000)
        floor = _median_ms(lambda: (send(body), send(body)), count)
    return recorded - plain, floor


def executor(scale: float, runs: int) -> None:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Target) as target:
        threading.Thread(target=target.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{target.server_port}/v1/items"
        added, floors = zip(*(_one_executor_run(url, int(1000 * scale)) for _ in range(runs)), strict=True)
        target.shutdown()
    heading("Executor", "Time added, ms", "Two bare calls with two syncs each, ms", "Ratio")
    row("A GET through requests", spread(added), spread(floors), ratios(added, floors))
