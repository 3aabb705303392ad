import secrets
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import msgspec
import pytest

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.action_key import ActionKey
from sealspan.boundary.approver import Approvals
from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.access import Access
from sealspan.receiver.executor import executor_handler
from sealspan.receiver.store import Store
from tests.boundary.support import APPROVER, policy
from tests.support.receiver import cli


class Service:
    """The real store and service in this process, where a test can move the clock. Its client is grpcio."""

    def __init__(self, folder):
        self.layout, self._running, self.settings = Layout(folder / "data"), ExitStack(), policy()

    def start(self, settings=None):
        self.stop()
        self.settings = self.settings if settings is None else settings
        config = msgspec.convert(tomllib.loads(self.settings), Config)
        self.store = self._running.enter_context(Store(self.layout, config))
        workers = self._running.enter_context(ThreadPoolExecutor(8))
        server = grpc.server(workers, [executor_handler(self.store, config, Access(config.access))])
        self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        self._running.callback(lambda: server.stop(0).wait())
        self._channel = self._running.enter_context(
            grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])
        )
        self.approvals = self._running.enter_context(Approvals(self.address))
        return self

    def stop(self):
        self._running.close()

    def call(self, method, request, token=None):
        reply = getattr(pb, f"{method}Reply").FromString
        send = self._channel.unary_unary(f"/sealspan.executor.v1.Executor/{method}", response_deserializer=reply)
        payload = request if isinstance(request, bytes) else request.SerializeToString()
        return send(payload, timeout=30, metadata=[("authorization", f"Bearer {token}")] if token else [])

    def stream(self, method):
        return self._channel.stream_unary(f"/sealspan.executor.v1.Executor/{method}")

    def plan(self, credential_ref="guarded", token=None):
        return Plan(self, credential_ref, token)

    def records(self, *kinds):
        return [record for record in self.store.reader().records() if not kinds or record.kind in kinds]


class Plan:
    """One action, as an executor would send it."""

    def __init__(self, service, credential_ref, token):
        self.service, self.token, self.key = service, token, ActionKey.generate()
        target = {"channel": "http", "protocol": "https", "host": "api.example.com", "port": 443, "method": "POST"}
        self.call = pb.BeginRequest(
            action_key=self.key.secret,
            origin=pb.Origin(trace_id="1" * 32, span_id="2" * 16),
            operation=pb.Operation(**target, path="/v1/releases", credential_ref=credential_ref, commitment="3" * 64),
            preview=pb.Preview(operation="POST https://api.example.com:443/v1/releases", attempts=1),
        )

    def attempt(self, **changes):
        call = pb.BeginRequest(attempt_id=secrets.token_hex(16))
        call.MergeFrom(self.call)
        call.MergeFrom(pb.BeginRequest(**changes))
        return call

    def begin(self, **changes):
        """The verdict in lower case, or the reason for a refusal."""
        self.last = self.attempt(**changes)
        self.reply = self.service.call("Begin", self.last, self.token)
        return self.reply.reason or pb.BeginReply.Verdict.Name(self.reply.verdict).lower()

    def outcome(self, **changes):
        ids = {"action_key": self.key.secret, "attempt_id": self.last.attempt_id, "sent_seq": self.reply.sent_seq}
        return pb.FinishRequest(**{**ids, "state": "completed", "http_status": 200, **changes})

    def request(self):
        return self.service.approvals.find(self.key.action_id)

    def decided(self, verb="approve", **options):
        self.begin()
        getattr(self.service.approvals, verb)(self.request(), APPROVER, **options)
        return self

    def bodies(self):
        bodies = (record.body for record in self.service.records("action"))
        return [body for body in bodies if body and body["action"]["action_id"] == self.key.action_id]


@pytest.fixture
def service(tmp_path):
    running = Service(tmp_path).start()
    yield running
    running.stop()
    verified = cli("verify", "--data", running.layout.root)
    assert verified.exit_code == 0, verified.output


@pytest.fixture
def advance(monkeypatch):
    """Moves the clock on by some minutes."""

    def move(minutes):
        earlier = times.now
        monkeypatch.setattr(times, "now", lambda: earlier() + minutes * 60 * 10**9)

    return move
