import os
import subprocess
import sys

import pytest

from tests.boundary.support import Audit, policy
from tests.support.receiver import cli, eventually

AGENT = """
import sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from sealspan.boundary import Credential
from sealspan.boundary.requests import recorded_session

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
target = sys.argv[1]
tool = {"edge_type": "local_call", "gen_ai.tool.name": "release", "root_run_id": "run-1"}
with provider.get_tracer("agent").start_as_current_span("execute_tool release", attributes=tool):
    recorded_session(credential=Credential("guarded", env="TARGET_TOKEN", hosts=[target])).get(f"{target}/readyz")
"""


@pytest.mark.fleet
def test_an_approved_action_on_its_home_shard_joins_its_spans_on_another(fleet):
    def shard(name):
        config = f'[journal]\norigin = "{name}"\n[fleet]\nlocation = "{fleet.location}"\n{policy()}'
        return Audit(fleet.folder / name, config, env=os.environ | fleet.s3.settings("writer"))

    with shard("home") as home, shard("other") as other:
        variables = other.variables() | {"SEALSPAN_ENDPOINT": home.grpc, "TARGET_TOKEN": "not a real token"}
        with subprocess.Popen(
            [sys.executable, "-c", AGENT, f"http://{other.http}"], env=os.environ | variables
        ) as agent:
            try:
                with home.approvals() as approvals, other.approvals() as elsewhere:
                    (request,) = eventually(approvals.requests)
                    assert elsewhere.requests() == []
                home.decide("approve", request.shown.action_id)
                assert agent.wait(60) == 0
            finally:
                agent.kill()
    (fleet.folder / "keys.txt").write_text("".join(one.run("keys", "public").stdout for one in (home, other)))

    assert fleet.sql("select state, attempts, approver, tool_chain from actions") == [
        {"state": "completed", "attempts": 1, "approver": "release-approver", "tool_chain": ["release"]}
    ]
    assert fleet.column("select distinct shard from spans") == ["other"]
    bundle = fleet.folder / "run.zip"
    assert fleet.run("export", "--run", "run-1", "-o", bundle).exit_code == 0
    verified = cli("verify", bundle, "--key", fleet.folder / "keys.txt")
    assert (verified.exit_code, "1 sends matched" in verified.stdout) == (0, True), verified.output
