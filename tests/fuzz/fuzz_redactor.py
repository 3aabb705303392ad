"""Coverage-guided fuzzing of redaction: python -m tests.fuzz.fuzz_redactor -max_total_time=60

For any text: no detector fails, bulk screening changes no result, and a token on a line of its own goes.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sealspan_processors"]):
    from tests.processors.redact.test_texts import HARMLESS_ROWS, SECRET_ROWS, unmarked
    from tests.support.redaction import redactor

KEYS = ("note", "url.full", "url.query", "db.statement", "http.request.headers", "baggage", "action.credential_ref")
TOKEN = "gh" + "p_16C7e42F292c6912E7710c838347Ae178B4a"
REDACTOR = redactor()


def check(data):
    text = data.decode(errors="replace")
    if "unreadable" in text:
        return
    pairs = [*((key, text) for key in KEYS), ("argv", text.split(" ")), (text, text)]
    assert "[REDACTED:unreadable]" not in str([REDACTOR.attributes(pairs), REDACTOR.for_approver(text)])

    lines = text.split("|")
    assert REDACTOR.attributes([("note", line) for line in lines]) == [("note", REDACTOR.text(line)) for line in lines]

    for key, value in REDACTOR.attributes([(key, f"{text}\n{TOKEN}\n{text}") for key in KEYS]):
        assert TOKEN[4:] not in value, key


def main():
    with tempfile.TemporaryDirectory() as corpus:
        for number, row in enumerate([*map(unmarked, SECRET_ROWS), *HARMLESS_ROWS]):
            Path(corpus, str(number)).write_text(row, encoding="utf-8")
        atheris.Setup([*sys.argv, "-max_len=512", corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
