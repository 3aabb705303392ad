"""Decides from a name, in any spelling, whether its value is a secret."""

import re
from collections.abc import Iterable
from enum import IntEnum
from fnmatch import translate
from functools import lru_cache

MAX_NAME_LENGTH = 256


class Sensitivity(IntEnum):
    NONE = 0
    IF_OPAQUE = 1
    """As often harmless as not, like `key`: the value's look decides."""
    TOKEN = 2
    """Made by a machine, so a plain word in a sentence is not one."""
    PASSWORD = 3
    """Anything at all may be one."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These count at the end of a segment too, as in PGPASSWORD and accesstoken.
_PASSWORD_ENDINGS = ("password", "passwords", "passwd", "passphrase", "passcode", "pwd")
_TOKEN_ENDINGS = ("secret", "secrets", "token", "credential", "credentials", "cookie", "cookies", "sessid", "jwt")
_PASSWORDS = words("pass pw pswd psk pin otp totp cvv cvc ssn mnemonic requirepass masterauth sshpass")
_TOKENS = words("auth authorization authorisation creds bearer jsessionid dockerconfigjson")
_AMBIGUOUS = words("key keys tokens signature sig hmac session sessionid sid csrf xsrf authentication")

# Words that are sensitive only after certain others, joined or apart.
_KEY_KINDS = words("""
    api access secret private priv signing encryption encrypt decryption crypto aes master license licence account
    subscription shared auth session client app application admin consumer function functions ssh deploy hmac
    service storage write stream webhook jwt tls ssl gpg pgp root unseal recovery sas security integration
""")
_COMPOUNDS = {
    "key": _KEY_KINDS,
    "keys": _KEY_KINDS,
    "tokens": words("access refresh api auth bearer session oauth"),
    "pass": words("db user admin root smtp mail ftp proxy store key redis mysql pg"),
    "code": words("auth authorization verification recovery backup security mfa access pin"),
    "codes": words("recovery backup"),
    "number": words("card cc security"),
    "card": words("credit debit"),
    "phrase": words("pass seed recovery"),
    "word": words("pass"),
    "wd": words("pass"),
    "answer": words("security secret"),
    "seed": words("wallet totp otp"),
    "verifier": words("code"),
    "assertion": words("client saml"),
    "response": words("saml"),
    "team": words("honeycomb"),
}

_JOINED_COMPOUNDS = tuple(head + word for word, heads in _COMPOUNDS.items() for head in heads)

# What may follow a sensitive word and still name the secret itself.
_SAME_THING = words("value values val data string str text raw plain plaintext b base hex pem json header bytes")
# What names a fact about a secret instead.
_ABOUT = words("""
    ref refs reference name names id ids arn uri url urls endpoint host hostname port path paths file files filename
    dir directory location source provider issuer audience scope scopes type types kind method methods mode scheme
    format algorithm alg version count counts usage used total limit limits budget length len size min max rate cost
    ttl timeout age lifetime expiry expires expiration expired at time ms seconds days date duration latency interval
    policy required enabled disabled present exists valid status state result error errors reason failed changed
    digest fingerprint sha prefix label description hint field var stdin strength index username page flow attempts
    created updated rotated retries strategy level details exception py js ts go rb rs java cs php kt txt yaml yml
    toml md html
""")
# These may do either: PASSWORD_USER can be a user's name, or that user's password.
_ABOUT_OR_WHOSE = words("""
    user owner role region namespace domain manager store server service env internal local com org net io example
    set prompt reset rotation
""")
# What, in front, says that the secret itself is not there.
_ABSENT = words("has have is no use uses using ask need needs require requires allow skip show num")
# What, in front, gives a word another meaning.
_NOT_A_KEY = words("""
    idempotency cache partition routing public pub primary foreign sort hash range row object s bucket host component
    issue project dedup message group lookup map tag label flag metric config attribute
""")
_OF_A_MODEL = words("max min total per first last input output prompt completion eos bos pad unk stop sep unexpected")
_OTHER_MEANING = {
    "key": _NOT_A_KEY,
    "keys": _NOT_A_KEY,
    "tokens": _OF_A_MODEL,
    "signature": words("function method type"),
    "pass": words("first second last single multi tests render forward backward"),
}

_SEGMENT = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LAST_WORDS = sorted({*_PASSWORD_ENDINGS, *_TOKEN_ENDINGS, *_PASSWORDS, *_TOKENS, *_AMBIGUOUS})
_PAIRS = [
    f"(?:{'|'.join(sorted(heads))})[_. -]?{word}" for word, heads in _COMPOUNDS.items() if word not in _LAST_WORDS
]
_JOINED_ENDINGS = ("value", "string", "hash", "data")

NAME_TRIGGER = rf"(?i:(?:{'|'.join(_LAST_WORDS + _PAIRS)})(?:{'|'.join(_JOINED_ENDINGS)})?)(?:[A-Z0-9_.-][\w.-]*)?"
"""An RE2 pattern for the end of every name that may be sensitive."""


class KeyPatterns:
    """Users' key patterns: `*` stands for anything, and case does not matter."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._match = re.compile("|".join(map(translate, globs)) or "(?!)", re.IGNORECASE).match

    def __contains__(self, key: str) -> bool:
        return self._match(key) is not None


class Names:
    """The built-in judgement of names, with a user's additions and exceptions."""

    def __init__(self, masked: Iterable[str] = (), allowed: Iterable[str] = ()) -> None:
        self.masked, self.allowed = KeyPatterns(masked), KeyPatterns(allowed)
        self.sensitivity = lru_cache(maxsize=8192)(self._sensitivity)

    def _sensitivity(self, name: str) -> Sensitivity:
        if name in self.masked:
            return Sensitivity.PASSWORD
        if name in self.allowed:
            return Sensitivity.NONE
        segments = [segment.lower() for segment in _SEGMENT.findall(name[-MAX_NAME_LENGTH:])]
        return max((_judge(segments, index) for index in range(len(segments))), default=Sensitivity.NONE)


def _judge(segments: list[str], index: int) -> Sensitivity:
    word, previous, rest = segments[index], segments[index - 1] if index else "", segments[index + 1 :]
    word = next((word.removesuffix(ending) for ending in _JOINED_ENDINGS if word.endswith(ending)), word)
    is_compound = _is_compound(previous, word)
    if (
        word.endswith(_PASSWORD_ENDINGS)
        or word in _PASSWORDS
        or (is_compound and word.endswith(("pass", "phrase", "word", "wd")))
    ):
        level = Sensitivity.PASSWORD
    elif is_compound or word.endswith(_TOKEN_ENDINGS) or word in _TOKENS:
        level = Sensitivity.TOKEN
    elif word in _AMBIGUOUS:
        level = Sensitivity.IF_OPAQUE
    else:
        return Sensitivity.NONE

    if (rest and rest[-1] in _ABOUT and (word, rest) != ("secret", ["id"])) or previous in _OTHER_MEANING.get(word, ()):
        return Sensitivity.NONE
    if level is Sensitivity.IF_OPAQUE:
        return level if _SAME_THING.issuperset(rest) else Sensitivity.NONE
    is_unmistakable = is_compound or word.endswith((*_PASSWORD_ENDINGS, "secret", "secrets", "credentials", "cookies"))
    is_doubtful = (
        previous in _ABSENT
        or (word == "token" and previous in _OF_A_MODEL)
        or (bool(rest) and rest[-1] in ("id", *_ABOUT_OR_WHOSE))  # A secret's id is a credential to Vault.
        or not (is_unmistakable or _SAME_THING.issuperset(rest))
    )
    return Sensitivity.IF_OPAQUE if is_doubtful else level


def _is_compound(previous: str, word: str) -> bool:
    return previous in _COMPOUNDS.get(word, ()) or word.endswith(_JOINED_COMPOUNDS)
