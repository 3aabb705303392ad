"""Users' own rules."""

import msgspec
import pytest

from sealspan_processors.redact import RedactionRules
from tests.support.redaction import redactor, request_of, stored_attributes, stored_spans

SECRET = "[REDACTED:secret]"


def test_a_masked_key_counts_in_attributes_maps_and_text():
    sent = {
        "hr.Salary": 90,
        "row": {"hr.salary": 91},
        "json": '{"badge_no": "a7", "floor": 2}',
        "cli": "x --badge_no a7",
    }
    assert stored_attributes(sent, mask_keys=("hr.*", "*_no")) == {
        "hr.Salary": SECRET,
        "row": {"hr.salary": SECRET},
        "json": f'{{"badge_no": "{SECRET}", "floor": 2}}',
        "cli": f"x --badge_no {SECRET}",
    }


def test_an_allowed_key_is_still_searched_for_secrets():
    sent = {
        "http.request.header.x-tenant": "acme",
        "gen_ai.prompt": "mail a@b.example, password=abc",
        "next_token": "c",
    }
    assert stored_attributes(sent, allow_keys=tuple(sent)) == sent | {
        "gen_ai.prompt": f"mail a@b.example, password={SECRET}"
    }


def test_an_allowed_key_keeps_a_query_value():
    kept = stored_attributes({"url.full": "https://a.example/?page=2&q=3"}, allow_keys=("page",))
    assert kept["url.full"] == "https://a.example/?page=2&q=[REDACTED:query]"


def test_masking_wins_over_allowing_and_over_a_tool_span():
    sent = {"input.value": "web", "openinference.span.kind": "TOOL"}
    assert stored_attributes(sent, mask_keys=("input.*",), allow_keys=("*",))["input.value"] == SECRET


@pytest.mark.parametrize("rules", [{"drop_keys": ("debug.*",)}, {"drop_patterns": ("^CONFIDENTIAL",)}])
def test_a_dropped_attribute_leaves_a_trace(rules):
    (span,) = stored_spans(request_of({"debug.dump": "CONFIDENTIAL plan", "kept": "yes"}), **rules)
    assert span.attributes == '{"sealspan.dropped":"[REDACTED:dropped]","kept":"yes"}'
    assert span.redaction == "redacted"


def test_a_pattern_masks_its_match_or_its_group():
    patterns = {"staff": r"^E\d{6}$", "locker": r"casier n°(\d+)"}
    sent = {"a": "E123456", "b": ["x", "E123456"], "c": "é casier n°12.", "d": "xE654321", "e": "E%3123456"}
    assert stored_attributes(sent, mask_patterns=patterns) == {
        "a": "[REDACTED:staff]",
        "b": ["x", "[REDACTED:staff]"],
        "c": "é casier n°[REDACTED:locker].",
        "d": "xE654321",
        "e": "[REDACTED:staff]",
    }


def test_a_pattern_covers_numbers_and_leaves_markers_alone():
    own = redactor(mask_patterns={"staff": r"\d{6}|RED"})
    assert own.attributes([("n", 123456), ("m", "[REDACTED:staff]")]) == [
        ("n", "[REDACTED:staff]"),
        ("m", "[REDACTED:staff]"),
    ]


def test_past_the_limit_of_matches_the_rest_is_masked():
    redacted = redactor(mask_patterns={"letter": "a"}).text("a b " * 100_000)
    assert redacted.endswith(" b [REDACTED:letter]")
    assert redacted.count("[") < 1000


def test_an_allowed_pattern_keeps_only_what_lies_inside_it():
    own = redactor(allow_patterns=(r"\w+@corp\.example",))
    assert own.text("ops@corp.example ana@else.example") == "ops@corp.example [REDACTED:email]"
    assert own.text("password=ops@corp.example/x") == f"password={SECRET}"


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"mask_patterns": {"staff": "(a"}}, r"mask_patterns\.staff .*missing \)"),
        ({"allow_patterns": ["a", "(?=b)"]}, r"allow_patterns\[1\] .*look-around"),
        ({"drop_patterns": ["a*"]}, "matches empty text"),
        ({"mask_patterns": {"Bad Name": "a"}}, "lowercase letters"),
        ({"mask_keys": [""]}, "empty key"),
        ({"mask_key": ["a"]}, "unknown field"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(section, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(section, RedactionRules)


def test_a_pattern_matches_the_text_as_it_was_sent_and_not_what_is_left():
    own = redactor(mask_patterns={"pin": r"(\d{4})\D*$"})
    assert own.text("room 1204, code 7391") == "room 1204, code [REDACTED:pin]"
