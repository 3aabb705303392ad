"""The processes under measurement, and sending to them."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench.traffic import spans_in
from bench.workload import PEER_RULES
from sealspan.lake import connect
from tests.support.receiver import EXPORT, SEALSPAN
from tests.support.tools import go_build

_CONTENT_TYPES = {"http": "application/x-protobuf", "json": "application/json"}


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Server:
    """CPU time counts from when the server is ready until it has exited."""

    env: dict[str, str] | None = None

    def __init__(self, folder: Path) -> None:
        self.folder, self.grpc, self.http = folder, _free_address(), _free_address()

    def command(self) -> list[str | Path]:
        raise NotImplementedError

    def stored_spans(self) -> int:
        raise NotImplementedError

    def __enter__(self) -> Server:
        command, began = self.command(), time.perf_counter()
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        while not self._is_listening():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.005)
        self.start_seconds = time.perf_counter() - began
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        self._start_cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return self

    def __exit__(self, *_: object) -> None:
        self.peak_megabytes = self.megabytes("VmHWM")
        self.process.terminate()
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.cpu_seconds = usage.ru_utime + usage.ru_stime - self._start_cpu

    def megabytes(self, field: str = "VmRSS") -> float:
        return (
            int(Path(f"/proc/{self.process.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6
        )

    def sender(self, transport: str) -> Callable[[bytes], object]:
        """Sends one request on a connection of its own, and returns once it is acknowledged."""
        if transport == "grpc":
            return grpc.insecure_channel(self.grpc, [("grpc.use_local_subchannel_pool", 1)]).unary_unary(EXPORT)
        connection = http.client.HTTPConnection(self.http)

        def post(body: bytes) -> None:
            connection.request("POST", "/v1/traces", body, {"Content-Type": _CONTENT_TYPES[transport]})
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                response.read()

        return post

    def send_all(self, transport: str, bodies: Iterable[bytes], senders: int = 4) -> list[float]:
        """Return how long each acknowledgement took."""
        unsent = iter(bodies)

        def work(send: Callable[[bytes], object]) -> list[float]:
            waits = []
            for body in unsent:
                began = time.perf_counter()
                send(body)
                waits.append(time.perf_counter() - began)
            return waits

        with ThreadPoolExecutor(senders) as pool:
            return [
                wait for waits in pool.map(work, [self.sender(transport) for _ in range(senders)]) for wait in waits
            ]

    def _is_listening(self) -> bool:
        try:
            for address in (self.http, self.grpc):
                socket.create_connection(("127.0.0.1", int(address.partition(":")[2]))).close()
        except OSError:
            return False
        return True


class Sealspan(Server):
    """On its defaults."""

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def command(self) -> list[str | Path]:
        return [*SEALSPAN, "serve", "--data", self.data, "--grpc", self.grpc, "--http", self.http]

    def stored_spans(self) -> int:
        return connect(self.data).execute("SELECT count(*) FROM spans").fetchall()[0][0]


class Collector(Server):
    """Set up to be quick: protobuf output, no compression, no summaries, no metrics, a lazy garbage collector."""

    processors = ("filter", "redaction")
    env = os.environ | {"GOGC": "400"}

    def command(self) -> list[str | Path]:
        protocols = {"grpc": {"endpoint": self.grpc, "max_recv_msg_size_mib": 64}, "http": {"endpoint": self.http}}
        pipeline = {"receivers": ["otlp"], "processors": self.processors, "exporters": ["file"]}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "processors": {
                "filter": {"traces": {"span": ['name == "GET /healthz"']}},
                "redaction": {"allow_all_keys": True, "blocked_values": PEER_RULES, "summary": "silent"},
            },
            "exporters": {"file": {"path": str(self.folder / "spans.pb"), "format": "proto"}},
            "service": {"pipelines": {"traces": pipeline}, "telemetry": {"metrics": {"level": "none"}}},
        }
        (self.folder / "collector.yaml").write_text(json.dumps(config))
        return [go_build("collector"), "--config", self.folder / "collector.yaml"]

    def stored_spans(self) -> int:
        count = 0
        with (self.folder / "spans.pb").open("rb") as file:
            while length := file.read(4):
                count += sum(
                    1 for _ in spans_in(ExportTraceServiceRequest.FromString(file.read(int.from_bytes(length))))
                )
        return count


class CollectorWithoutRedaction(Collector):
    processors = ("filter",)


class Bare(Server):
    """A gRPC server that only syncs: the floor under an acknowledgement."""

    def command(self) -> list[str | Path]:
        self.http = self.grpc
        return [sys.executable, Path(__file__).with_name("bare_server.py"), self.grpc, self.folder]
