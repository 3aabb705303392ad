"""The stock Node, Go and Java SDKs, running the functions that docs/other-languages.md shows."""

import os
import re
import subprocess
import textwrap

import pytest

from tests.support.builds import java_classpath, node_program
from tests.support.collector import TLS, add_token, issue_certificates
from tests.support.receiver import Receiver, eventually
from tests.support.tools import PEERS, ROOT, go_build, require

PROGRAMS = {
    "node": lambda: node_program("sdk-node"),
    "go": lambda: [go_build("sdk-go")],
    "java": lambda: [require("java"), "-cp", java_classpath("sdk-java"), PEERS / "sdk-java" / "Main.java"],
}
TRANSPORTS = [(sdk, protocol) for sdk in PROGRAMS for protocol in ("grpc", "http/protobuf", "http/json")]
TRANSPORTS.remove(("java", "http/json"))  # The Java SDK does not have it.


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    issue_certificates(folder := tmp_path_factory.mktemp("sdks"))
    receiver = Receiver(folder, TLS)
    token = add_token(receiver, "release-tools")
    with receiver:
        yield receiver, token, folder / "ca.pem"


@pytest.mark.peers
@pytest.mark.timeout(900)
@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize(("sdk", "protocol"), TRANSPORTS)
def test_an_sdk_declares_actions_over_tls_with_a_token(secured, sdk, protocol, compression):
    receiver, token, authority = secured
    service = f"{sdk} {protocol} {compression}"
    port = (receiver.grpc if protocol == "grpc" else receiver.http).rpartition(":")[2]
    variables = {
        "OTEL_SERVICE_NAME": service,
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"https://localhost:{port}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
        "OTEL_EXPORTER_OTLP_CERTIFICATE": str(authority),
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{token}",
        "OTEL_TRACES_SAMPLER": "always_on",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
    }
    subprocess.run(PROGRAMS[sdk](), env=os.environ | variables, check=True)

    spans = eventually(lambda: receiver.sql(f"from spans where service = '{service}' order by name"))
    tool = spans[-1]
    assert [one["name"] for one in spans] == ["POST", "POST", "execute_tool release"]
    assert tool["attributes"]["db.password"].startswith("[REDACTED:")
    records = receiver.sql(f"select body from records where trace_id = '{tool['trace_id']}' order by action_id")
    answered, unanswered = (record["body"] for record in records)
    assert answered["action"] == {
        "action_id": "answered",
        "channel": "http",
        "method": "POST",
        "host": "deploy.example",
        "port": 443,
        "credential_ref": "ops-deploy",
    }
    assert answered["outcome"] == {"state": "completed", "http_status": 201}
    assert unanswered["outcome"] == {"state": "interrupted"}
    for body in (answered, unanswered):
        assert (body["evidence"], body["reporter"]) == ("declared", "release-tools")
        assert body["parent_span_id"] == tool["span_id"]


@pytest.mark.parametrize(
    ("language", "source"), [("js", "sdk-node/main.mjs"), ("go", "sdk-go/main.go"), ("java", "sdk-java/Main.java")]
)
def test_the_docs_show_the_code_that_is_run(language, source):
    page = (ROOT / "docs" / "other-languages.md").read_text()
    (snippet,) = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert "external_action" in snippet
    assert textwrap.indent(snippet, "    " if language == "java" else "") in (PEERS / source).read_text()
