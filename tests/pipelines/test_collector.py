"""The files in collector-config/, run by a real Collector."""

import os
from contextlib import ExitStack

import grpc
import pytest

from tests.support.collector import CONFIGS, TLS, Collector, FileBackend, Load, add_token, issue_certificates
from tests.support.otlp import CAPTURES, action, build_store, request, span_hex
from tests.support.receiver import Receiver, cli, eventually, query

pytestmark = [pytest.mark.collector, pytest.mark.timeout(900)]  # The first test builds the Collector.


def collector_before(receiver, folder, config_name, token, **variables):
    variables |= {"SEALSPAN_ENDPOINT": receiver.grpc, "SEALSPAN_TOKEN": token}
    return Collector(folder / "collector", CONFIGS / config_name, **variables)


def backend_with_tls(folder):
    tls = {"cert_file": str(folder / "server.pem"), "key_file": str(folder / "server.key")}
    return FileBackend(folder / "backend", {"tls": tls})


def stored_span_ids(receiver):
    return [row["span_id"] for row in receiver.sql("select span_id from spans")]


def wait_to_grow(read):
    before = len(read())
    eventually(lambda: len(read()) > before, 60)


@pytest.fixture
def tee(tmp_path):
    issue_certificates(tmp_path)
    receiver = Receiver(tmp_path, TLS)
    token = add_token(receiver, "collector")
    backend = backend_with_tls(tmp_path)
    variables = {"BACKEND_ENDPOINT": backend.grpc, "SSL_CERT_FILE": tmp_path / "ca.pem"}  # As a system authority.
    with receiver, backend, collector_before(receiver, tmp_path, "tee.yaml", token, **variables) as collector:
        yield collector, receiver, backend


def assert_stored_once(receiver, load):
    eventually(lambda: load.span_ids <= set(stored_span_ids(receiver)), 90)
    assert receiver.stop() == 0
    span_ids = stored_span_ids(receiver)
    actions = receiver.sql("select action_id, reporter from records where kind = 'action'")
    assert len(span_ids) == len(set(span_ids))
    assert len(actions) == len({row["action_id"] for row in actions})
    assert load.action_ids <= {row["action_id"] for row in actions}
    assert {row["reporter"] for row in actions} == {"collector"}
    assert receiver.run("verify").exit_code == 0


def test_tee_loses_and_doubles_nothing_when_sealspan_is_stopped_and_killed_under_load(tee):
    collector, receiver, backend = tee
    with Load(collector) as load:
        for interrupt in (receiver.stop, receiver.kill):
            wait_to_grow(lambda: stored_span_ids(receiver))
            interrupt()
            load.wait_for_more()
            wait_to_grow(backend.span_ids)
            receiver.start()
        load.wait_for_more()
    assert_stored_once(receiver, load)
    assert set(stored_span_ids(receiver)) == load.span_ids
    assert 0.05 < len(backend.span_ids()) / len(load.span_ids) < 0.15


@pytest.mark.parametrize("interruption", ["stop", "kill"])
def test_tee_keeps_its_queue_when_the_collector_goes_down_too(tee, interruption):
    collector, receiver, _ = tee
    receiver.stop()
    with Load(collector) as load:
        load.wait_for_more()
        getattr(collector, interruption)()
    assert stored_span_ids(receiver) == []
    receiver.start()
    collector.start()
    assert_stored_once(receiver, load)


def test_tee_tells_senders_to_retry_when_its_queue_is_full(tee, tmp_path):
    collector, receiver, _ = tee
    receiver.stop()
    collector.stop()
    (small := tmp_path / "small.yaml").write_text(
        "exporters: {otlp_grpc/sealspan: {sending_queue: {queue_size: 2000}}}"
    )
    collector.command += ["--config", small]
    collector.start()
    with pytest.raises(grpc.RpcError) as refusal:
        for number in range(50):
            collector.export(request(action(f"act-{number}")))
    assert (refusal.value.code(), number > 0) == (grpc.StatusCode.UNAVAILABLE, True)


def test_tee_drops_what_it_acknowledged_if_its_token_is_refused(tee):
    """The Collector's doing, and the reason that the docs give an order for changing tokens."""
    collector, receiver, _ = tee
    collector.stop()
    collector.env["SEALSPAN_TOKEN"] = "withdrawn"
    collector.start().export(request(action("deploy")))
    eventually(lambda: "Dropping data" in collector.log.read_text())
    assert "Unauthenticated" in collector.log.read_text()
    assert stored_span_ids(receiver) == []


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_in_line_the_backend_gets_every_span_and_no_secret(tmp_path, protocol):
    issue_certificates(tmp_path)
    backend = backend_with_tls(tmp_path)
    address = backend.grpc if protocol == "grpc" else backend.http
    config = (CONFIGS / "in-line.toml").read_text().replace("traces.example:4317", address)
    receiver = Receiver(tmp_path, f'{config}protocol = "{protocol}"\n', env=os.environ | {"BACKEND_TOKEN": "t0ken"})
    token = add_token(receiver, "collector")
    with receiver, ExitStack() as running:
        collector = collector_before(receiver, tmp_path, "in-line.yaml", token, SEALSPAN_CA_FILE=tmp_path / "ca.pem")
        running.enter_context(collector)
        with Load(collector) as load:
            load.wait_for_more()  # The backend is still down.
            running.enter_context(backend)
            load.wait_for_more()
        eventually(lambda: len(backend.span_ids()) >= len(load.span_ids), 90)
        assert_stored_once(receiver, load)

        with pytest.raises(grpc.RpcError) as refusal:
            collector.export(request(action("while-sealspan-is-down")))
        assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE
    assert sorted(backend.span_ids()) == sorted(load.span_ids)
    assert "planted-secret" not in backend.output.read_text()
    assert "db.password" in backend.output.read_text()


@pytest.mark.parametrize("file_format", ["json", "proto"])
@pytest.mark.parametrize("compressed", ["nothing", "each request", "the file"])
def test_import_of_the_file_exporters_output_equals_receiving_it(tmp_path, file_format, compressed):
    bodies = [body for path in CAPTURES if not (body := path.read_bytes()).startswith((b"{", b"\x1f\x8b"))]
    bodies.append(request(action("typed", {"bytes": b"\x00\xff", "big": 2**63 - 1, "map": {"list": [1.0]}}, id=7)))
    backend = FileBackend(
        tmp_path / "backend", format=file_format, compression="" if compressed == "nothing" else "zstd"
    )
    backend.command.append(f"--feature-gates={'+' if compressed == 'the file' else '-'}exporter.file.nativeCompression")
    with backend:
        for body in bodies:
            backend.export(body)
        backend.stop()

    direct = build_store(tmp_path / "direct", *bodies)
    (tmp_path / "imported" / "keys").mkdir(parents=True)
    for key in (direct / "keys").iterdir():  # The same key gives the same digests of prompts.
        (tmp_path / "imported" / "keys" / key.name).hardlink_to(key)
    result = cli("import", backend.output, "--data", tmp_path / "imported")
    assert result.exit_code == 0, result.stderr

    everything = "select * exclude (received_at, reporter) from spans order by all"
    imported = query(tmp_path / "imported", everything)
    assert imported == query(direct, everything)
    assert len(imported) > 50
    assert span_hex(7) in {row["span_id"] for row in imported}
