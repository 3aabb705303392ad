"""What must hold for any input."""

import json
import random
from string import ascii_letters, digits

from hypothesis import example, given, settings
from hypothesis import strategies as st

from sealspan_processors.redact.keys import Kind
from sealspan_processors.redact.modes import MODES
from sealspan_processors.redact.rules import RedactionRules
from sealspan_processors.redact.scrubber import Scrubber
from tests.processors.redact.test_texts import HARMLESS_ROWS, SECRET_ROWS, unmarked
from tests.support.redaction import DIGEST_KEY, key_values, redactor, request_of, stored_spans, stored_text

REDACTOR = redactor()
SCRUBBER = Scrubber(RedactionRules(), DIGEST_KEY)

CARRIERS = (
    *("password={}", "api_key: {}", '{{"accessToken": "{}"}}', "Authorization: Bearer {}", "tool --secret {}"),
    *("https://bot:{}@a.example/", "https://a.example/?q={}", "https://a.example/hooks/{}", "<token>{}</token>"),
    *("SELECT a FROM t WHERE b = '{}'", "the password is {}", "{}@corp.example", "curl -u bot:{}"),
)
secrets = st.integers(0, 2**32).map(lambda seed: "".join(random.Random(seed).choices(ascii_letters + digits, k=26)))
prose = st.lists(st.sampled_from(["retry", "the", "café", "東京", "(twice)", "42", "failed:", "\n"]), max_size=6).map(
    " ".join
)
rows = st.sampled_from([*map(unmarked, SECRET_ROWS), *HARMLESS_ROWS])
fragments = st.builds(lambda row, start, length: row[start:][:length], rows, st.integers(0, 30), st.integers(0, 80))
texts = rows | st.lists(fragments | st.text(max_size=3), max_size=4).map("".join)
nestings = st.lists(
    st.sampled_from(
        [
            lambda value: [value],
            lambda value: ["first", value, 7],
            lambda value: {"inner": value},
            lambda value: json.dumps({"inner": value}) if isinstance(value, str) else value,
            lambda value: value.encode() if isinstance(value, str) else value,
            lambda value: {value: "as a key"} if isinstance(value, str) else value,
        ]
    ),
    max_size=4,
)


@settings(max_examples=600)
@given(secrets, st.sampled_from(CARRIERS), prose, prose, nestings, st.integers(0, 7))
def test_a_planted_secret_goes_from_any_place(secret, carrier, before, after, nesting, place):
    value = text = f"{before} {carrier.format(secret)} {after}"
    for nest in nesting:
        value = nest(value)
    request = request_of(events=[("retry", {})], links=[{"trace_id": b"l" * 16, "span_id": b"l" * 8}])
    group = request.resource_spans[0]
    span = group.scope_spans[0].spans[0]
    owners = [span, span.events[0], span.links[0], group.resource, group.scope_spans[0].scope]
    if place < len(owners):
        owners[place].attributes.extend(key_values({"detail": value}))
    else:
        owner, field = [(span, "name"), (span.status, "message"), (span.events[0], "name")][place - len(owners)]
        setattr(owner, field, text)

    (stored,) = stored_spans(request)
    assert secret[:8] not in stored_text([stored])
    assert secret[-8:] not in stored_text([stored])
    assert stored.redaction == "redacted"


@settings(max_examples=300)
@given(st.lists(texts, min_size=3, max_size=8))
def test_screening_in_bulk_changes_no_result(values):
    pairs = [("note", value) for value in values]
    REDACTOR.attributes(pairs[:1])  # A key is screened once it is known.
    assert REDACTOR.attributes(pairs) == [("note", REDACTOR.text(value)) for value in values]


url_parts = st.sampled_from(
    ["/", "/", "v1", "api", "2", "48213", "8f3a9b2c7d", ".", "?", "&", "=", "token=", "a=", "REDACTED"]
)


@settings(max_examples=500)
@given(st.sampled_from(["https://a.example", "http://auth:80", ""]), st.lists(url_parts, max_size=10).map("".join))
def test_the_short_cut_for_urls_changes_no_result(origin, rest):
    url = origin + rest
    assert REDACTOR.attributes([("url.full", url)]) == [("url.full", SCRUBBER.scrub(url, MODES[Kind.URL]))]


@settings(max_examples=600)
@given(
    st.sampled_from(["note", "url.full", "url.query", "db.statement", "password", "gen_ai.prompt", "baggage"]), texts
)
@example("url.query", "rn:aws:secretsmanager:eu-west-1:123456789012:secret:PGPASSWORD=t")
@example("url.query", "PGPASSWORD=the password for admin is Tr0ub4dor&3, ")
@example("url.query", 'APIKEY=9"&,&;')
@example("note", 'Cookie:d="q')
@example("baggage", "?a=',x")
@example("db.statement", "accesskey ybCdEf/12")
def test_redacting_again_changes_nothing(key, text):
    once = REDACTOR.attributes([(key, text)])
    assert REDACTOR.attributes(once) == once


def test_random_path_segments_are_masked_whatever_their_alphabet():
    rng = random.Random(1)
    for alphabet in (ascii_letters + digits, ascii_letters + digits + "-_", "0123456789abcdef"):
        tokens = ["".join(rng.choices(alphabet, k=24)) for _ in range(1500)]
        assert [token for token in tokens if token in REDACTOR.text(f"https://a.example/{token}")] == []
