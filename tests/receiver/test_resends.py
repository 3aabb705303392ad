import random
from hashlib import sha256

import pytest

from sealspan.receiver import resends
from sealspan.receiver.resends import ResendWindow


def admit(window, numbers):
    digests = [sha256(number.to_bytes(8)).digest() for number in numbers]
    return [numbers[place] for place in window.admit([f"{number:016x}" for number in numbers], digests)]


@pytest.mark.parametrize("spans_a_word", [resends._SPANS_A_WORD, 500], ids=["as it is", "a filter that passes all"])
def test_exactly_the_spans_not_in_the_window_are_new(monkeypatch, spans_a_word):
    monkeypatch.setattr(resends, "_SPANS_A_WORD", spans_a_word)
    rng, window, stored = random.Random(1), ResendWindow(2000), []
    for _ in range(300):
        fresh = [rng.getrandbits(64) for _ in range(rng.choice([0, 1, 7, 600]))]
        repeats = rng.choices(fresh + stored[-2000:], k=rng.choice([0, 1, 50])) if stored else []
        batch = rng.sample(fresh + repeats, len(fresh + repeats))
        assert sorted(admit(window, batch)) == sorted(fresh)
        stored += sorted(fresh, key=batch.index)
    assert admit(window, stored[:100]) == stored[:100]


def test_a_span_that_shares_only_the_front_of_its_digest_is_new():
    window = ResendWindow(1000)
    assert list(window.admit(["00" * 7 + "01"], [bytes(8) + b"a" * 24])) == [0]
    assert list(window.admit(["00" * 7 + "02"], [bytes(8) + b"b" * 24])) == [0]
