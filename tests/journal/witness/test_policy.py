from datetime import UTC, datetime

import pytest

from sealspan.journal.note import COSIGNATURE, Signer, Verifier
from sealspan.journal.witness.policy import PolicyError, Quorum, Reach, parse_policy

A, B, C, D = KEYS = [Verifier(f"{name}.example", name.encode() * 32, COSIGNATURE) for name in "abcd"]
LOG = Signer.generate("log.example").verifier
WITNESSES = "".join(f"witness {key.name[0]} {key} https://{key.name}\n" for key in KEYS)


def reach(size, day):
    return Reach(size, datetime(2027, 1, day, tzinfo=UTC))


@pytest.mark.parametrize(("needed", "expected"), [(1, reach(30, 2)), (2, reach(20, 2)), (3, reach(10, 1)), (4, None)])
def test_a_quorum_reaches_as_far_as_its_slowest_needed_member(needed, expected):
    assert Quorum(needed, KEYS).reach({A: reach(10, 1), B: reach(30, 2), C: reach(20, 3)}) == expected


def test_groups_nest():
    policy = parse_policy(
        f"# Two operators\nlog {LOG}\n\n{WITNESSES}group x any a b\n\tgroup y 2 c d \ngroup both all x y\nquorum both"
    )
    assert policy.logs == [LOG]
    assert policy.quorum.reach({A: reach(9, 1), B: reach(9, 1), C: reach(9, 1)}) is None
    assert policy.quorum.reach({B: reach(9, 3), C: reach(8, 2), D: reach(7, 4)}) == reach(7, 2)


def test_a_quorum_can_be_one_witness_or_none():
    assert list(parse_policy(WITNESSES + "quorum c").quorum.witnesses()) == [C]
    assert parse_policy("quorum none").quorum is None


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("", "exactly one quorum"),
        ("quorum a\nquorum b", "exactly one quorum"),
        ("quorum g\ngroup g any a", "line 5: 'g' is not defined"),
        ("group g 3 a b", "quorum of 3"),
        ("group g 0 a b", "quorum of 0"),
        ("group g all", "quorum of 0"),
        ("group g most a b", "threshold"),
        ("group g 2 a a", "given twice"),
        ("group g any a\ngroup h 2 g a", "given twice"),
        (f"witness e {Verifier('alias', A.public_key, COSIGNATURE)}\ngroup g 2 a e", "given twice"),
        ("group a any b", "'a' is taken"),
        (f"witness e {LOG}", "is a log's key"),
        ("witness e key", "not a key"),
        ("threshold 2", "line 5: write"),
        ("group g any a\n" * 200, "at most 200 lines"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_policy_is_refused_with_its_cause(rest, complaint):
    with pytest.raises(PolicyError, match=complaint):
        parse_policy(WITNESSES + rest)
