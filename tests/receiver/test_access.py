import os
import ssl
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPSConnection

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from prometheus_client import REGISTRY

from sealspan.config import ConfigError, load_config
from sealspan.receiver.access import check_exposure
from sealspan.receiver.tls import server_context
from tests.support.otlp import action, request
from tests.support.receiver import EXPORT, Receiver, cli, eventually
from tests.support.tools import require

SDK_SENDER = """
import sys, importlib
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
exporter = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{sys.argv[1]}.trace_exporter")
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter.OTLPSpanExporter()))
declared = {"edge_type": "external_action", "action.action_id": sys.argv[2]}
provider.get_tracer("sender").start_span("POST", attributes=declared).end()
provider.shutdown()
"""
TLS = '[tls]\ncert_file = "server.pem"\nkey_file = "server.key"\n'


@pytest.fixture
def authority(tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    save(ca.issue_cert("127.0.0.1"), tmp_path / "server")
    save(ca.issue_cert("billing.example", "2001:db8::1"), tmp_path / "client")
    return ca


def save(issued, stem):
    issued.cert_chain_pems[0].write_to_path(stem.with_suffix(".pem"))
    issued.private_key_pem.write_to_path(stem.with_suffix(".key"))


def load_tls(folder, more=""):
    (folder / "tls.toml").write_text(TLS + more)
    return server_context(load_config(folder / "tls.toml").tls)


def make_token(receiver, name, *rights):
    result = cli("token", name, "--config", receiver.config_file, *(f"--right={right}" for right in rights))
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def send_with_sdk(receiver, transport, action_id, **settings):
    variables = {f"OTEL_EXPORTER_OTLP_{name}": str(value) for name, value in settings.items()}
    variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"https://{getattr(receiver, transport)}"
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_CA_BUNDLE")}
    subprocess.run([sys.executable, "-c", SDK_SENDER, transport, action_id], env=inherited | variables, check=True)


def reporters(receiver):
    return {r["action_id"]: r["reporter"] for r in receiver.sql("from records where kind = 'action'")}


def test_tls_and_a_token_through_the_standard_variables(tmp_path, authority):
    receiver = Receiver(tmp_path, TLS)
    token = make_token(receiver, "checkout")
    with receiver:
        for transport in ("grpc", "http"):
            header = f"authorization=Bearer%20{token}"
            send_with_sdk(receiver, transport, transport, CERTIFICATE=tmp_path / "ca.pem", HEADERS=header)
    assert reporters(receiver) == {"grpc": "checkout", "http": "checkout"}
    assert token not in receiver.config_file.read_text() + receiver.log.read_text()


def test_pem_files_as_windows_saves_them(tmp_path, authority):
    for name in ("server.pem", "server.key"):
        (tmp_path / name).write_text((tmp_path / name).read_text(), encoding="utf-8-sig", newline="\r\n")
    with Receiver(tmp_path, TLS) as receiver:
        for transport in ("grpc", "http"):
            send_with_sdk(receiver, transport, transport, CERTIFICATE=tmp_path / "ca.pem")
    assert reporters(receiver) == {"grpc": "local", "http": "local"}


def test_an_expired_certificate_stops_the_start_and_a_good_one_shows_its_expiry(
    tmp_path, authority, caplog, monkeypatch
):
    now, day = datetime.now(UTC).replace(microsecond=0), timedelta(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(trustme, "DEFAULT_EXPIRY", now - day)
        trustme.CA().cert_pem.write_to_path(tmp_path / "old.pem")
    with pytest.raises(ConfigError, match=r"old\.pem expired at"):
        load_tls(tmp_path, 'client_ca_file = "old.pem"')
    (tmp_path / "both.pem").write_bytes((tmp_path / "old.pem").read_bytes() + authority.cert_pem.bytes())
    load_tls(tmp_path, 'client_ca_file = "both.pem"')
    assert not caplog.text

    save(authority.issue_cert("127.0.0.1", not_after=now - day), tmp_path / "server")
    with pytest.raises(ConfigError, match=r"server\.pem expired at"):
        load_tls(tmp_path)
    save(authority.issue_cert("127.0.0.1", not_before=now + day, not_after=now + 9 * day), tmp_path / "server")
    load_tls(tmp_path)
    assert "is not valid before" in caplog.text
    expiry = REGISTRY.get_sample_value("sealspan_tls_expiry_timestamp_seconds", {"setting": "cert_file"})
    assert expiry == (now + 9 * day).timestamp()


def test_a_key_with_a_passphrase_is_named_as_such(tmp_path, authority):
    key = serialization.load_pem_private_key((tmp_path / "server.key").read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    (tmp_path / "server.key").write_bytes(key.private_bytes(*form))
    with pytest.raises(ConfigError, match=r"server\.key is encrypted"):
        load_tls(tmp_path)


@pytest.mark.parametrize(("key_type", "is_warned_of"), [("ed25519", True), ("rsa:2048", False)])
def test_a_key_that_grpc_cannot_use_is_pointed_out(tmp_path, caplog, key_type, is_warned_of):
    options = f"req -x509 -newkey {key_type} -nodes -subj /CN=audit -keyout server.key -out server.pem"
    subprocess.run([require("openssl"), *options.split()], cwd=tmp_path, check=True)
    load_tls(tmp_path)
    assert ("gRPC senders may fail" in caplog.text) == is_warned_of


@pytest.mark.parametrize("name", ["billing.example", "2001:db8::1"])
def test_mutual_tls_names_the_reporter_and_keeps_others_out(tmp_path, authority, name):
    config = TLS + f'client_ca_file = "ca.pem"\n[[access.callers]]\nname = "billing"\ncertificate = "{name}"\n'
    identity = {"CLIENT_CERTIFICATE": tmp_path / "client.pem", "CLIENT_KEY": tmp_path / "client.key"}
    with Receiver(tmp_path, config) as receiver:
        for transport in ("grpc", "http"):
            send_with_sdk(receiver, transport, transport, CERTIFICATE=tmp_path / "ca.pem", **identity)
        unlisted, forged = authority.issue_cert("other.example"), trustme.CA().issue_cert("billing.example")
        for issued in (unlisted, forged, None):
            key, chain = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()) if issued else (None, None)
            credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), key, chain)
            with grpc.secure_channel(receiver.grpc, credentials) as channel, pytest.raises(grpc.RpcError):
                channel.unary_unary(EXPORT)(request(action("intruder")), timeout=20)
            context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
            if issued:
                issued.configure_cert(context)
            opener = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
            )
            headers = {"Content-Type": "application/x-protobuf"}
            with pytest.raises(OSError):
                opener.open(
                    urllib.request.Request(f"https://{receiver.http}/v1/traces", request(action("intruder")), headers)
                )
    assert reporters(receiver) == {"grpc": "billing", "http": "billing"}


def test_renewed_files_serve_both_transports_without_a_restart(tmp_path, authority):
    def accepted(ca):
        issued, trusted = ca.issue_cert("billing.example"), authority.cert_pem.bytes() + renewed.cert_pem.bytes()
        credentials = grpc.ssl_channel_credentials(
            trusted, issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()
        )
        issued.configure_cert(context := ssl.create_default_context(cadata=trusted.decode()))
        transports = []
        with grpc.secure_channel(receiver.grpc, credentials) as channel, suppress(grpc.RpcError):
            channel.unary_unary(EXPORT)(request(), timeout=20)
            transports.append("grpc")
        with closing(HTTPSConnection(receiver.http, context=context)) as connection, suppress(OSError):
            connection.request("GET", "/healthz")
            transports.append(connection.getresponse().status)
        return transports

    renewed = trustme.CA()
    with Receiver(tmp_path, TLS + 'client_ca_file = "ca.pem"') as receiver:
        issued = renewed.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        renewed.cert_pem.write_to_path(tmp_path / "ca.pem")
        issued.cert_chain_pems[0].write_to_path(tmp_path / "server.pem")
        eventually(lambda: "the earlier files stay in use" in receiver.log.read_text())
        assert (accepted(authority), accepted(renewed)) == (["grpc", 200], [])

        save(issued, tmp_path / "server")
        eventually(lambda: "renewed files" in receiver.log.read_text())
        assert (accepted(authority), accepted(renewed)) == ([], ["grpc", 200])
        save(renewed.issue_cert("billing.example"), tmp_path / "client")
        identity = {"CLIENT_CERTIFICATE": tmp_path / "client.pem", "CLIENT_KEY": tmp_path / "client.key"}
        for transport in ("grpc", "http"):
            send_with_sdk(receiver, transport, transport, CERTIFICATE=tmp_path / "ca.pem", **identity)
    assert reporters(receiver).keys() == {"grpc", "http"}


def test_rights_are_separate_and_a_span_cannot_promote_itself(tmp_path):
    receiver = Receiver(tmp_path)
    sender, gateway = make_token(receiver, "sender"), make_token(receiver, "gateway", "send", "vouch")
    reader = make_token(receiver, "prometheus", "read")
    claims = {"upstream_context_source": "authenticated_mcp_client", "evidence": "executor", "reporter": "gateway"}
    body = request(action("act_1", claims | {"vouched": True}, id=1))
    with receiver:
        for token, status, code in [
            (None, 401, "UNAUTHENTICATED"),
            ("wrong", 401, "UNAUTHENTICATED"),
            (reader, 403, "PERMISSION_DENIED"),
        ]:
            headers = {"authorization": f"Bearer {token}"} if token else {}
            assert receiver.post(body, **headers).status == status
            with pytest.raises(grpc.RpcError) as refusal:
                receiver.export(body, metadata=list(headers.items()))
            assert refusal.value.code().name == code
        for token in (sender, gateway):
            assert receiver.post(body, authorization=f"bearer {token}").status == 200
        statuses = [
            receiver.request("GET", "/metrics", headers={"Authorization": f"Bearer {t}"}).status
            for t in (sender, reader)
        ]
        assert statuses == [403, 200]
        assert receiver.request("GET", "/readyz").status == 200
    # The same ids from another reporter do not suppress the first copy.
    assert receiver.sql("select reporter, evidence, body.vouched from records where kind = 'action' order by seq") == [
        {"reporter": "sender", "evidence": "declared", "vouched": None},
        {"reporter": "gateway", "evidence": "declared", "vouched": True},
    ]


CALLER = f'[[access.callers]]\nname = "a"\ntoken_sha256 = "{"0" * 64}"\n'


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('[receiver]\ngrpc = "0.0.0.0:4317"', "not authenticated"),
        ('[receiver]\nhttp = "[::]:4318"', "not authenticated"),
        ('[receiver]\nhttp = "localhost.example:4318"', "not authenticated"),
        ('[receiver]\nhttp = "0.0.0.0:4318"\n' + CALLER, r"set \[tls\]"),
        ('[[access.callers]]\nname = "a"\ncertificate = "a.example"', "client_ca_file"),
    ],
)
def test_an_exposed_receiver_needs_authentication_and_tls(tmp_path, config, cause):
    (tmp_path / "sealspan.toml").write_text(config)
    with pytest.raises(ConfigError, match=cause):
        check_exposure(load_config(tmp_path / "sealspan.toml"))
