import asyncio
import json

import pytest
from opentelemetry import trace
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from sealspan.boundary import (
    ActionRefusedError,
    ApprovalPendingError,
    BoundaryError,
    action,
    action_id_of,
    delegate,
    local_call,
    run,
    run_meta,
    work,
)
from sealspan.boundary.handoffs import protocol_call
from sealspan.boundary.requests import recorded_session
from sealspan.boundary.tracing import MAX_CHAIN_LENGTH, current_lineage


def test_with_no_sdk_the_record_still_has_the_run_and_the_chain(audit, executor, site):
    @local_call
    def deploy():
        return recorded_session(executor).post(site.url())

    @local_call(name="release")
    async def outer():
        return await asyncio.to_thread(deploy)

    with run("release", "run_7"):
        record = audit.bodies(action_id_of(asyncio.run(outer())))[-1]
    assert (record["root_run_id"], record["tool_chain"]) == ("run_7", ["release", "deploy"])
    assert record["span_id"] != record["parent_span_id"]
    assert current_lineage().tool_chain == ()


def test_an_explicit_unsampled_context_hides_nothing(audit, executor, site, traced):
    parent = NonRecordingSpan(SpanContext(0xABC123, 0xDEF, is_remote=True, trace_flags=TraceFlags(0)))
    with action(context=trace.set_span_in_context(parent)) as plan:
        recorded_session(executor).post(site.url())
    record = audit.bodies(plan.action_id)[-1]
    assert (int(record["trace_id"], 16), int(record["parent_span_id"], 16)) == (0xABC123, 0xDEF)
    assert audit.spans(f"span_id = '{record['span_id']}'")[0]["attributes"]["outcome.state"] == "completed"


def test_a_local_call_shows_arguments_only_if_asked_and_never_an_errors_text(audit, traced):
    def fail(service, client=None):
        raise ValueError("private words")

    with run("release") as run_id:
        for options in {"name": "quiet"}, {"name": "open", "arguments": True}:
            with pytest.raises(ValueError, match="private"):
                local_call(**options)(fail)("web", client=object())
    spans = {
        s["attributes"]["gen_ai.tool.name"]: s
        for s in audit.spans(f"root_run_id = '{run_id}' and name like 'execute%'", 2)
    }
    assert json.loads(spans["open"]["attributes"]["gen_ai.tool.call.arguments"]) == {
        "service": "web",
        "client": "<object>",
    }
    assert "gen_ai.tool.call.arguments" not in spans["quiet"]["attributes"]
    assert spans["quiet"]["attributes"].items() >= {"edge_type": "local_call", "error.type": "ValueError"}.items()
    assert "private" not in str(spans)


def test_an_authenticated_hop_does_not_launder_an_unverified_one():
    with protocol_call("outer", {}, None, None):
        meta = json.loads(json.dumps(run_meta()))
    with protocol_call("inner", meta, "outer-server", None), work(delegate("job")):
        assert current_lineage().trust == "unverified_input"
        assert current_lineage().tool_chain == ("outer", "inner", "job")


def test_a_very_deep_chain_keeps_both_ends():
    def descend(depth):
        return local_call(name=str(depth))(descend)(depth + 1) if depth < 100 else current_lineage().tool_chain

    chain = descend(0)
    assert (len(chain), chain[0], chain[-1]) == (MAX_CHAIN_LENGTH, "0", "99")


def test_an_approval_crosses_into_another_trace_only_with_a_ticket(audit, executor, site):
    session = recorded_session(executor, credential=site.credential("guarded"))
    with run("release"), action("Deploys", wait=0) as plan:
        with pytest.raises(ApprovalPendingError):
            session.post(site.url())
        ticket = delegate("deploy", plan)
    audit.decide("approve", plan.action_id)

    with run("another"), plan.resume(), pytest.raises(ActionRefusedError, match="job ticket"):
        session.post(site.url())
    with work(ticket) as job, job.action():
        assert action_id_of(session.post(site.url())) == plan.action_id
    assert audit.states(plan.action_id) == ["planned", "refused", "sent", "completed"]
    audit.verify()


def test_an_action_outside_any_trace_keeps_its_approval_when_each_call_starts_one(audit, executor, site):
    post = local_call(recorded_session(executor, credential=site.credential("guarded")).post)
    with action(wait=0) as plan:
        with pytest.raises(ApprovalPendingError):
            post(site.url())
        audit.decide("approve", plan.action_id)
        assert post(site.url()).ok


def test_a_jobs_steps_have_their_own_ids_in_every_worker():
    def ids(ticket):
        with work(ticket) as job, job.action() as main, job.action(step="notify") as step:
            return main.action_id, step.action_id

    ticket = delegate("deploy")
    assert ids(ticket) == ids(ticket.encode())
    assert len({*ids(ticket), *ids(delegate("deploy"))}) == 4


@pytest.mark.parametrize("ticket", ["", "{}", b"\xff", '{"version":2}'])
def test_something_else_is_not_a_ticket(ticket):
    with pytest.raises(BoundaryError, match="not a ticket"), work(ticket):
        pass


def test_a_tool_may_be_annotated_with_a_name_that_is_not_defined_yet():
    @local_call(arguments=True)
    def deploy(release: Later) -> Later:
        return release

    class Later:
        pass

    assert isinstance(deploy(Later()), Later)
