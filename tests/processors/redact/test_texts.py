"""Tables of texts that hold a secret, and of texts that only seem to."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.redaction import redactor

REDACTOR = redactor()
SECRET = re.compile("«(.*?)»", re.DOTALL)


def table(name):
    lines = (Path(__file__).parent / "tables" / name).read_text(encoding="utf-8").split("\n")
    return [line.replace("¶", "\n").replace("¦", "") for line in lines if line and not line.startswith("#")]


def words(text):
    return re.findall(r"[^\W_]+", text)


def unmarked(row):
    return SECRET.sub(r"\1", row)


SECRET_ROWS, HARMLESS_ROWS = table("secret_texts.txt"), table("harmless_texts.txt")


@pytest.mark.parametrize("row", SECRET_ROWS)
def test_only_the_secret_goes(row):
    redacted = REDACTOR.text(unmarked(row))
    assert words(re.sub(r"\[REDACTED:[\w:-]+\]", " ", redacted)) == words(SECRET.sub(" ", row)), redacted
    assert REDACTOR.text(redacted) == redacted
    assert set(re.findall(r"\[REDACTED:([\w-]+)", redacted)) <= REDACTOR.rule_names - {"unreadable"}


@pytest.mark.parametrize("text", HARMLESS_ROWS)
def test_harmless_text_stays(text):
    assert REDACTOR.text(text) == text


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda text: json.dumps({"output": text}, ensure_ascii=False), id="json"),
        pytest.param(
            lambda text: json.dumps([json.dumps({"output": text}, ensure_ascii=False)], ensure_ascii=False),
            id="json twice",
        ),
        pytest.param(lambda text: repr(RuntimeError(text)), id="repr"),
        pytest.param(lambda text: f"step 3 said:\n{text}\nstep 4 began", id="among lines"),
        pytest.param(lambda text: quote(text, safe="".join(filter(str.isalpha, text))), id="percent-encoded"),
    ],
)
def test_a_secret_goes_however_its_text_is_wrapped(wrap):
    leaks = []
    for row in SECRET_ROWS:
        outside = wrap(SECRET.sub(" ", row)) + " REDACTED secret token query private-key"
        telling = [word for secret in SECRET.findall(row) for word in words(secret) if len(word) > 2 and word.isascii()]
        redacted = REDACTOR.text(wrap(unmarked(row)))
        visible = re.sub(r"\[REDACTED:[\w:-]+\]", " ", redacted)
        leaks += [redacted for word in telling if word in visible and word not in outside][:1]
    assert leaks == []


@pytest.mark.parametrize(
    "row", [row for row in SECRET_ROWS if row.startswith('{"') and row.endswith("}") and "=>" not in row]
)
def test_json_can_still_be_parsed(row):
    assert json.loads(REDACTOR.text(unmarked(row))).keys() == json.loads(unmarked(row)).keys()
