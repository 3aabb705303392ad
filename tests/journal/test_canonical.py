import csv
import json
import struct
import unicodedata

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from sealspan.journal.record import NO_PREVIOUS, BadRecordError, format_line, parse_line, without_body
from sealspan_processors.canonical import canonical, canonical_from_fields
from tests.support.tools import vectors

SAFE = 2**53 - 1
AWKWARD = st.sampled_from('"\\/\x00\x08\x0c\x1f\x7f\x80\u2028\u2029\ufeff\uffff\U0001f600e\u0301\u212b')
TEXT = st.text(st.characters(codec="utf-8") | AWKWARD)
KEYS = st.text(st.characters(codec="ascii")) | st.sampled_from(["envelope", "body", "salt", "hash", "prev"])
VALUES = st.recursive(
    TEXT | st.booleans() | st.integers(-SAFE, SAFE),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
BODIES = st.dictionaries(KEYS, VALUES, max_size=4)


def composed(value):
    if isinstance(value, dict):
        return {key: composed(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(composed, value))
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def line_of(body):
    return format_line(7, NO_PREVIOUS.encode(), b"action", b"2027-01-02T03:04:05.000000000Z", body, b"5a" * 16)[0]


def vector(name):
    return json.loads((vectors("jcs") / "input" / name).read_bytes()), (vectors("jcs") / "output" / name).read_bytes()


@given(BODIES)
def test_canonical_is_rfc_8785_on_the_subset(body):
    assert canonical(body) == canonical_from_fields(body) == rfc8785.dumps(composed(body))


@given(BODIES)
def test_a_whole_line_is_canonical_and_reads_back_with_or_without_its_body(body):
    line = line_of(canonical(body))
    for stored, expected in ((line, composed(body)), (without_body(line), None)):
        assert rfc8785.dumps(json.loads(stored)) + b"\n" == stored
        assert (parse_line(stored).body, parse_line(stored).hash) == (expected, json.loads(line)["hash"])


def test_every_changed_bit_of_a_line_is_noticed():
    line = line_of(canonical({"envelope": {"note": "é"}}))
    for position in range(len(line)):
        for bit in range(8):
            with pytest.raises(BadRecordError):
                parse_line(line[:position] + bytes([line[position] ^ 1 << bit]) + line[position + 1 :])


def test_the_vectors_inside_the_subset():
    _, structures = vector("structures.json")  # Its input spells 56 as 56.0.
    assert canonical(json.loads(structures, object_pairs_hook=lambda pairs: dict(reversed(pairs)))) == structures
    values, expected = vector("values.json")
    assert expected.endswith(b'"string":' + canonical(values["string"]) + b"}")
    arrays, expected = vector("arrays.json")
    assert canonical(arrays) == expected.replace(b'"10":null,', b"")  # Absent fields are left out.
    unicode, expected = vector("unicode.json")
    assert canonical(unicode).decode() == unicodedata.normalize("NFC", expected.decode()) != expected.decode()


@pytest.mark.parametrize("name", ["french.json", "weird.json", "values.json", "structures.json"])
def test_the_vectors_outside_the_subset_are_refused(name):
    with pytest.raises(TypeError):
        canonical(vector(name)[0])


def test_the_number_vectors_are_matched_where_they_are_safe_integers():
    rows = list(csv.DictReader((vectors("jcs") / "numbers.csv").read_text().splitlines()))
    for row in rows:
        [number] = struct.unpack(">d", bytes.fromhex(row["ieee754_hex"]))
        with pytest.raises(TypeError):
            canonical(number)
        if number.is_integer() and abs(number) <= SAFE:
            assert canonical(int(number)).decode() == row["expected"]
    assert rows


@pytest.mark.parametrize("value", [SAFE + 1, -SAFE - 1, 1.0, b"bytes", "\ud800", [None], {1: 2}], ids=ascii)
def test_what_other_implementations_would_write_differently_is_refused(value):
    with pytest.raises(TypeError):
        canonical({"value": value})
