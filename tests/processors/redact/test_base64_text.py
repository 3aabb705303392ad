import json
import random
from base64 import b64encode, encodebytes, urlsafe_b64encode
from textwrap import fill

import pytest

from tests.processors.redact.test_texts import HARMLESS_ROWS, SECRET_ROWS, unmarked
from tests.support.redaction import redactor

REDACTOR = redactor()
MARKER = "[REDACTED:encoded]"
ENCODINGS = {
    "plain": lambda text: b64encode(text.encode()).decode(),
    "for URLs, unpadded": lambda text: urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "in lines of 76": lambda text: encodebytes(text.encode()).decode().strip(),
    "indented, with CRLF": lambda text: fill(b64encode(text.encode()).decode(), 64).replace("\n", "\r\n    "),
    "twice": lambda text: b64encode(b64encode(text.encode())).decode(),
    "UTF-16": lambda text: b64encode(text.encode("utf-16-le")).decode(),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_file_that_holds_a_recognised_secret_goes_whole(encode):
    texts = [text for text in map(unmarked, SECRET_ROWS) if text.isascii() and REDACTOR.recognised(text) != text]
    results = {text: REDACTOR.text(f"wrote {encode(f'# the settings{chr(10)}{text}')}, then left") for text in texts}
    assert len(texts) > 100
    assert [text for text, result in results.items() if result != f"wrote {MARKER}, then left"] == []


def test_a_file_from_a_code_hosts_api_goes_and_the_json_round_it_stays():
    content = fill(b64encode(b"DEBUG=1\n" * 20 + b"DB_PASSWORD=tangerine\n").decode(), 60)
    answer = json.dumps({"path": ".env", "content": content + "\n", "encoding": "base64"})
    assert json.loads(REDACTOR.text(answer)) == {"path": ".env", "content": MARKER + "\n", "encoding": "base64"}


def test_harmless_text_and_binary_data_stay():
    rng = random.Random(1)
    sources = [row.encode() for row in HARMLESS_ROWS] + [rng.randbytes(rng.randrange(12, 99)) for _ in range(5000)]
    assert [source for source in sources if MARKER in REDACTOR.text(b64encode(source).decode())] == []


def test_a_users_pattern_reaches_inside():
    text = b64encode(b"badge of the visitor: E123456").decode()
    assert (REDACTOR.text(text), redactor(mask_patterns={"staff": r"E\d{6}"}).text(text)) == (text, MARKER)
