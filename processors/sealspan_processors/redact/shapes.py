"""Tells words, versions and dates from ids and random strings, by their look alone."""

import re

from sealspan_processors.redact.names import Sensitivity, words

_MAX_JUDGED = 512

_CHUNK = re.compile(r"[A-Za-z0-9]{6,}")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{2,}+(?:[A-Z][a-z]{2,}+)*+")
_BASE64_URL = re.compile(r"[A-Za-z0-9_-]{20,}")
# Roughly ten times the log of how much commoner a letter is in English than by chance.
_LETTER_WEIGHTS = {
    letter: weight
    for letters, weight in {"e": 11, "taoinsr": 7, "lcd": 0, "uhmpg": -3, "fybwvk": -9, "x": -18, "jqz": -28}.items()
    for letter in letters
}
_CONSONANTS = re.compile(r"[b-df-hj-np-tv-xz]{4}")
# Pairs of letters that English and its abbreviations hardly use.
_UNUSUAL_PAIR = re.compile(
    r"q[a-km-tv-z]|[jvz][b-df-hj-np-rt-y]|[b-dfghj-mp-tvwxz][jqxz]|[bcfghjkmpqwxz][vw]|[fhkwx][bgk]"
)
HEX_ID = r"(?=[a-f]*\d)[0-9a-f]{7,}|[a-f]{10,}"
_HEX_ID = re.compile(rf"{HEX_ID}|(?=[A-Z]*\d+[A-Z]+\d)[0-9A-Z]{{8,}}|(?=[A-F]*\d)[0-9A-F]{{8,}}")
_VERSION_OR_DATE = re.compile(r"(?<!\d)(?:\d{1,4}(?:\.\d{1,4})+|(?:19|20)\d\d(?:-?[01]\d-?[0-3]\d)?)(?!\d)")
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d{4}|\d{5}")
_TOKEN_CHARACTERS = re.compile(r"[\w+/=.~%:|!@#$^&*-]{12,}")
_FILE_OR_ADDRESS = re.compile(r"[./~]|\w+://|arn:|.*\.[a-z]{2,7}$")
_FILE = re.compile(r"(?:/(?:etc|run|var|home|srv|opt|tmp|usr)|~|\.)/[\w./-]+|/[\w./-]+\.(?:json|pem|ya?ml|txt)")
_NOT_A_LETTER = re.compile(r"\d|[!@#$%^&*+=~]\w|\w[!@#$%^&+~]")

# What is said about a secret, where one might have stood.
REMARKS = words("""
    true false null none nil undefined yes no on off nan n/a str string int bool bytes optional secretstr
    basic bearer digest oauth oauth2 oidc jwt mtls ntlm token password secret include omit same-origin
    ok set unset empty blank missing absent present required invalid valid expired revoked incorrect correct wrong bad
    unknown failed failure error denied refused rejected accepted enabled disabled hidden changed updated reset
    a an the this that it its is was has not too very now still also only in at to for from and or if must should
    cannot can could please unable permission access authentication user same different weak strong short long
    read write inherit case-sensitive be being never always sent kept about what
""")


def is_random(text: str) -> bool:
    """Whether some stretch of letters and digits could not be read aloud."""
    text = text[:_MAX_JUDGED]
    chunks = _CHUNK.findall(text)
    if not text.islower() and not text.isupper():
        chunks += [chunk.replace("-", "").replace("_", "") for chunk in _BASE64_URL.findall(text)]
    return any(map(_is_unreadable, chunks))


def _is_unreadable(chunk: str) -> bool:
    """Weighs the evidence: rare letters and pairs, and how often case and digits break the words up."""
    if chunk.isdigit() or (len(chunk) < 14 and _PLAIN_WORDS.fullmatch(chunk)):
        return False
    lowered = chunk.lower()
    score = sum(_LETTER_WEIGHTS.get(letter, 0) for letter in lowered)
    score -= 15 * len(_UNUSUAL_PAIR.findall(lowered)) + 10 * len(_CONSONANTS.findall(lowered))
    runs = _RUN.findall(chunk)
    score -= 16 * sum(len(run) < 3 or run.isdigit() for run in runs) + 5 * len(runs)
    return score < min(-25, 4 * len(chunk) - 90)


def is_id(segment: str) -> bool:
    """Whether a path segment names one thing among many, rather than a part of an API."""
    if segment.isdigit() or _HEX_ID.fullmatch(segment) or len(segment) > _MAX_JUDGED:
        return True
    rest = _VERSION_OR_DATE.sub("-", segment)
    return bool(_NUMBER.search(rest)) or any(map(_HEX_ID.fullmatch, _CHUNK.findall(rest))) or is_random(rest)


def is_generated(text: str) -> bool:
    """Random beyond doubt, and not a digest or a UUID, which are written in one case."""
    return len(text) >= 20 and not text.islower() and not text.isupper() and is_random(text)


def is_opaque(value: str) -> bool:
    """Whether a value looks like a credential, given a name that suggests one."""
    value = value[:_MAX_JUDGED]
    if not _TOKEN_CHARACTERS.fullmatch(value) or value.isdigit():
        return False
    if "/" in value or ":" in value or _FILE_OR_ADDRESS.match(value):
        return is_generated(value) and "://" not in value
    return is_id(value)


def is_unlike_a_word(value: str) -> bool:
    return len(value) >= 6 and bool(_NOT_A_LETTER.search(value) or is_random(value))


def is_secret(value: str, sensitivity: Sensitivity) -> bool:
    """Whether this value, under a name of this sensitivity, has to go."""
    if sensitivity is Sensitivity.IF_OPAQUE:
        return is_opaque(value)
    if sensitivity is Sensitivity.TOKEN:
        return not (value.lower() in REMARKS or (len(value) < 4 and value.isdigit()) or _FILE.fullmatch(value))
    return sensitivity is Sensitivity.PASSWORD and not (len(value) < 3 and value.isdigit())
