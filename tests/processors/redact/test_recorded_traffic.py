"""Every listed secret in the recorded traffic goes, and every listed harmless text stays."""

import json
from pathlib import Path

import pytest

from tests.support.redaction import stored_spans, stored_text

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
    for action in expected["external_actions"]:
        assert [tool for tool in action["tool_chain"] or [] if tool not in text and "crash" not in folder.name] == []
