"""Every listed secret in the recorded traffic goes, and every listed harmless text stays."""

import json
from pathlib import Path

import pytest

from sealspan_processors.decode import decode_request
from sealspan_processors.infer import InferenceRules
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import memo
from tests.support.redaction import redactor, stored_spans, stored_text

DATA = Path(__file__).parents[2] / "data"
CASES = json.loads((DATA / "cases/cases.json").read_text())
CAPTURES = sorted(path.parent for path in DATA.glob("captures/*/expected.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case):
    text = stored_text(stored_spans(DATA / "cases" / case["file"]))
    assert [secret for secret in case["must_vanish"] if secret in text] == []
    assert [kept for kept in case["must_survive"] + case["should_survive"] if kept not in text] == []


@pytest.mark.parametrize("folder", CAPTURES, ids=lambda folder: folder.name)
def test_capture(folder):
    expected = json.loads((folder / "expected.json").read_text())
    spans = [span for body in expected["bodies"] for span in stored_spans(folder / body["file"])]
    text = stored_text(spans)
    assert len(spans) == expected["span_count"]
    assert [form for secret in expected["planted_secrets"] for form in secret["forms"] if form in text] == []
    tools = {tool for action in expected["external_actions"] for tool in action["tool_chain"] or []}
    sent = b"".join((folder / body["file"]).read_bytes() for body in expected["bodies"])
    assert [tool for tool in tools if tool.encode() in sent and tool not in text] == []


@pytest.mark.parametrize("memo_bytes", [memo.MEMO_BYTES, 0])
def test_a_resend_is_redacted_alike_whatever_came_before(monkeypatch, memo_bytes):
    monkeypatch.setattr(memo, "MEMO_BYTES", memo_bytes)
    seasoned = Pipeline(redactor(), InferenceRules())
    for path in sorted(DATA.glob("captures/*/*.pb")) * 2:
        assert seasoned.process(decode_request(path.read_bytes()), "local").spans == stored_spans(path)


def test_a_fault_in_one_request_leaves_nothing_half_remembered(monkeypatch):
    path, pipeline = min(DATA.glob("captures/*/*.pb")), Pipeline(redactor(), InferenceRules())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(memo, "decode_attributes", lambda _: 1 / 0)
        pipeline.process(decode_request(path.read_bytes()), "local")
    assert pipeline.process(decode_request(path.read_bytes()), "local").spans == stored_spans(path)
