"""Secrets that can be known by their own form: vendors' tokens, JWTs, private keys, HTTP credentials."""

import binascii
import re
from base64 import b64decode
from string import ascii_letters, digits

from sealspan_processors.redact.extents import quoted
from sealspan_processors.redact.scan import Detector, Scan, following, whole
from sealspan_processors.redact.shapes import is_id, is_unlike_a_word

# No word begins like these, so they count wherever they stand.
_DISTINCT = (
    r"gh[pousr]_[A-Za-z0-9]{20,}",  # GitHub
    r"github_pat_\w{20,}",
    r"gl(?:pat|dt|rt|ptt|cbt|soat|oas|agent)-[\w-]{16,}(?:\.[\w-]+)*",  # GitLab
    r"xox[abeprscd](?:\.xox[bp])?-[\w%-]{10,}|xapp-\d-[\w-]{10,}",  # Slack
    r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{16,}",  # Stripe
    r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w-]{20,}(?:\.[\w-]+)*",  # Google
    r"pypi-Ag[\w-]{20,}|dckr_(?:pat|oat)_[\w-]{16,}|rubygems_[0-9a-f]{32,}",
    r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{24,}|sq0(?:atp|csp)-[\w-]{20,}",  # Shopify, Square
    r"do[opr]_v1_[0-9a-f]{32,}|AGE-SECRET-KEY-1[A-Z0-9]{20,}",  # DigitalOcean, age
    r"lsv2_(?:pt|sk)_\w{20,}|pylf_v\d_\w{20,}|sntry[su]_[\w+/=]{20,}",  # LangSmith, Logfire, Sentry
    r"AT[AC]TT3[\w=-]{20,}|PMAK-[0-9a-f-]{24,}|NR(?:AK|II|AA)-[\w-]{20,}",  # Atlassian, Postman, New Relic
    r"tskey-[a-z]+-[\w-]{16,}|xkeysib-[\w-]{20,}|sb_secret_[\w-]{16,}",  # Tailscale, Brevo, Supabase
    r"pscale_(?:pw|tkn|oauth)_[\w-]{16,}|lin_(?:api|oauth)_\w{20,}",  # PlanetScale, Linear
    r"\$(?:2[abxy]|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]*|apr1|[56y])\$[\w./+=,$]{20,}",  # Password hashes
    r"\b(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|\bIQoJb3JpZ2lu[\w+/=]{20,}",  # AWS
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}|\b1//0[\w-]{30,}",  # SendGrid, Google refresh tokens
    r"\d{8,10}:AA[\w-]{33}",  # Telegram
    r"\b[\w.~-]{3}\dQ~[\w.~-]{31,}",  # Microsoft Entra
    r"\b\w+\.atlasv1\.[\w=-]{20,}",  # Terraform Cloud
    r"LS0tLS1CRUdJTi[\w+/]{0,16}(?:QUklWQVRF|UFJJVkFUR|BSSVZBVE)[\w+/=]*",  # A private key in base64, even mid-word
)
# These prefixes also begin ordinary names, so what follows has to look generated.
_PREFIXES = (
    r"sk-|sk_|hf_|npm_|gsk_|xai-|pplx-|r8_|nvapi-|tvly-|pcsk_|fw_|re_|ntn_|secret_|sbp_|dapi|glsa_|glc_|figd_|nfp_"
    r"|hv[sbr]\.|dp\.(?:pt|st|sa|ct)\.|pul-|ops_|sl\.|pat-(?:na|eu)\d-|rnd_|squ_|sqp_|cio|bkua_|EAA"
)
_BODY = re.compile(r"[A-Za-z0-9]{20}")
_PREFIXED_KEY = re.compile(r"sk-(?:proj|ant|svcacct|admin|or|lf|live|test)-|pat-")


def _prefixed(scan: Scan, start: int, end: int) -> int:
    token = scan.text[start:end]
    has_body = _BODY.search(token) or token.startswith(("sk-", "pat-", "hv"))
    if _PREFIXED_KEY.match(token) or (has_body and is_id(token[3:]) and not token.isalpha()):
        scan.cut(start, end, "token")
    return end


_END_OF_KEY = re.compile(r"-{4,5} ?END [A-Z0-9 ]{0,40}-{4,5}")


def _private_key(scan: Scan, start: int, end: int) -> int:
    closing = _END_OF_KEY.search(scan.text, end)
    return scan.cut(start, closing.end() if closing else len(scan.text), "private-key")


def _end_of_private_key(scan: Scan, start: int, end: int) -> int:
    """Output that was cut to its last lines has lost the BEGIN line."""
    return scan.cut(scan.run_start(start, ascii_letters + digits + "+/=\r\n", limit=8192), end, "private-key")


def _web_key_member(scan: Scan, start: int, end: int) -> int:
    if "kty" in scan.text[max(0, start - 4096) : end + 4096]:
        scan.cut(scan.text.rindex('"', start, end) + 1, end, "private-key")
    return end


_CREDENTIAL = re.compile(r"[\w~+/|:%-]++(?:\.[\w~+/|:%-]++)*+=*+")
_PHRASE = re.compile(r"[A-Za-z][a-z]*(?:[-/][A-Za-z][a-z]*){0,2}:?|(?i:oauth) ?2(?:\.0)?")


def _bearer(scan: Scan, _start: int, end: int) -> int:
    if not (found := _CREDENTIAL.match(scan.text, end)):
        return end
    credential = found[0]
    is_prose = len(credential) < 6 or (len(credential) < 20 and _PHRASE.fullmatch(credential))
    return end if is_prose or credential.endswith(("realm=", "error=")) else scan.cut(end, found.end(), "bearer")


def _basic(scan: Scan, _start: int, end: int) -> int:
    if not (found := _CREDENTIAL.match(scan.text, end)):
        return end
    credential = found[0].rstrip("=")
    try:
        pair = b64decode(credential[: len(credential) // 4 * 4], validate=True)
    except binascii.Error, ValueError:
        pair = b""
    if (b":" in pair and pair.isascii() and pair.decode().isprintable()) or (
        len(credential) >= 16 and is_unlike_a_word(credential)
    ):
        scan.cut(end, found.end(), "basic")
    return found.end()


# HTTP clients quote a header that they refuse, which is most often a key with a stray line break.
_REFUSED_HEADER = (
    r"(?:(?i:illegal|invalid)|character\(s\) in) header (?:field )?value:? |header \S+ has field value "
    r"|Headers\.(?:append|set): |Unexpected char 0x\w+ at \d+ in \S+ value: "
)
_REST_OF_LINE = re.compile(r"""[^\r\n"]*+""")


def _refused_header(scan: Scan, start: int, end: int) -> int:
    if content := quoted(scan.text, end):
        return scan.cut(*content, "header")
    is_unquoted = scan.text.startswith("Unexpected", start)
    return scan.cut(end, scan.end_of(_REST_OF_LINE, end), "header") if is_unquoted else end


DETECTORS = (
    whole("token", "|".join(_DISTINCT)),
    Detector(rf"\b(?:{_PREFIXES})[\w-]{{16,}}", _prefixed),
    whole("jwt", r"eyJ[\w-]{8,}=*(?:\.\.?[\w-]+=*)+"),
    Detector(r"-{4,5} ?BEGIN [A-Z0-9 ]*(?:PRIVATE|SECRET|STATIC) KEY[A-Z ]*", _private_key),
    Detector(r"-----END [A-Z0-9 ]*PRIVATE KEY-----", _end_of_private_key),
    Detector(r""""(?:[dkpq]|dp|dq|qi)\\*": ?\\*"[\w-]{20,}""", _web_key_member),
    following("private-key", r"Private-Lines: \d+", r"[\sA-Za-z0-9+/=]*+"),
    Detector(_REFUSED_HEADER, _refused_header),
    Detector(r"\b(?i:bearer)[ +]+", _bearer),
    Detector(r"\b(?:Basic|basic|BASIC|NTLM|Negotiate) +", _basic),
)
