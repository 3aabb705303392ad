"""Email addresses and card numbers, and the `user:password@host` that looks like the former."""

import re

from sealspan_processors.redact.scan import Detector, Scan

_DOMAIN = re.compile(r"(?:[^\W_][\w-]{0,62}+\.){1,8}[^\W\d_]{2,24}+(?![\w-])")
_LOCAL_PART_REVERSED = re.compile(r"(?:[\w.+%-]|(?<=\w)'(?=\w\W|\w$)){1,64}")
_FILE_TYPE = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|js|css|json|service|socket|timer|tgz|jar|go)$")
_REMOTE_PATH = re.compile(r":[/~]|:[\w.-]{1,64}/|:\d{1,5}\b|: Permission denied \(|'s password")
_LOGIN = re.compile(
    r"""(?:^|[\s"'=(,])(?:jdbc:oracle:\w++:\w++/|(?P<user>[\w.-]{1,64}+):)(?P<password>[^\s"']{1,128})\Z"""
)
_SERVER = re.compile(r"(?:tcp|unix)\(|//|\(|[\w.-]{1,255}:\d|localhost\b|\d{1,3}(?:\.\d{1,3}){3}|[a-z][\w-]{0,62}/\w")
_LABELS = re.compile(
    r"(?i)mailto|sips?|xmpp|acct|to|from|b?cc|user|group|serviceaccount|owner|author|contact|id|.*mail"
)


def _at_sign(scan: Scan, _start: int, end: int) -> int:
    at, text = end - 1, scan.text
    if scan.in_authority(at):
        return end
    domain, server = _DOMAIN.match(text, end), _SERVER.match(text, end)
    before = scan.before(at, 200)
    login = _LOGIN.search(before) if ":" in before and (domain or server) else None
    is_image = text.startswith(("sha256:", "sha512:"), end)
    if (
        login
        and not is_image
        and "//" not in login["password"]
        and (server or not _LABELS.fullmatch(login["user"] or ""))
    ):
        scan.cut(at - len(login["password"]), at, "userinfo" if server else "login")
    elif domain and not _FILE_TYPE.search(domain[0]) and (local := _LOCAL_PART_REVERSED.match(before[::-1])):
        start = at - len(local[0].rstrip(".+%-"))
        is_login = text[start:at] == "git" or _REMOTE_PATH.match(text, domain.end())
        if start < at and not is_login and not _is_ssh_destination(scan.before(start, 200)):
            scan.cut(start, domain.end(), "email")
    return end


_REMOTE_PROGRAM = re.compile(r"(?:.*/)?(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id|autossh)")
_WORD = re.compile(r"""[^\s"',\\\[\]]+""")


def _is_ssh_destination(before: str) -> bool:
    """Whether only options and files stand between a remote-login program and this point."""
    words = _WORD.findall(before.rpartition("\n")[2])
    while words:
        word = words.pop()
        if _REMOTE_PROGRAM.fullmatch(word):
            return True
        is_option = word.startswith("-") or (words and words[-1].startswith("-"))
        if not is_option and ("@" in word or not ("/" in word or "." in word)):
            return False
    return False


_CARD = re.compile(r"\d{14,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})")
_ISSUED = re.compile(
    r"(?:4\d{3}|5[1-5]\d\d|2(?:2[2-9]|[3-6]\d|7[0-2])\d|6011|64[4-9]\d|6[25]\d\d|35[2-8]\d)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}"
)
_JOINED_BEFORE = re.compile(r"(?:[0-9a-fA-F]{4}-|\d\.)\Z")
_JOINED_AFTER = re.compile(r"\w|-[0-9a-fA-F]{2}|\.\d*[1-9]")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def is_card(digits: str) -> bool:
    """An issuer's prefix and length, and a Luhn check digit: timestamps and order numbers lack one or the other."""
    if not _ISSUED.fullmatch(digits):
        return False
    return (sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])) % 10 == 0


def _card(scan: Scan, start: int, end: int) -> int:
    found = _CARD.match(scan.text, start)
    if not found or not is_card(found[0].replace(" ", "").replace("-", "")):
        return start + 4
    if _JOINED_BEFORE.search(scan.before(start, 5)) or _JOINED_AFTER.match(scan.text, found.end(), found.end() + 20):
        return end
    return scan.cut(start, found.end(), "card")


DETECTORS = (
    Detector(r"""[^\s"'@/]@""", _at_sign),
    Detector(r"\b[2-6]\d{3}(?:\d{10}|[ -]\d{4}[ -]\d{4}[ -]\d|[ -]\d{6}[ -]\d)", _card),
)
