"""URLs, whole or in part: userinfo, query values, and path segments that are ids."""

import re
from functools import lru_cache
from string import ascii_letters, digits

from sealspan_processors.redact.extents import quoted, without_closers
from sealspan_processors.redact.names import Sensitivity
from sealspan_processors.redact.scan import BLANK, Detector, Scan, following
from sealspan_processors.redact.shapes import is_generated, is_id, is_opaque, is_secret
from sealspan_processors.span import marker

# A quote, a comma or a bracket belongs to a URL only if more of the URL plainly follows.
_URL_TEXT = re.compile(
    r"""(?:[^\s"'`<>\\,)]++|'(?=\w)|(?<==\{)\\{0,7}"\S{0,512}\}"""
    r"""|,(?!\w{1,16}://)(?=[\w@])|\)(?=[\w/&@?'])|\\(?=[^"'\\/\s])(?!u00[0-7]))*+"""
)
_AUTHORITY = re.compile(r"[^/?#;]*+")
_HOST_AND_PORT = re.compile(r"(?:\[[^\]]*+\]|[^:@]*+)(?::(?:\d{1,5}|\$?\{\w++\}))?(?:,[^@]*+)?")
_AT_HOST = re.compile(
    r"@(?=(?:[\w-]++(?:\.[\w-]++)++(?::\d++)?|[\w-]++:\d++|localhost|\[[\da-f:]++\](?::\d++)?)(?:[/?,;]|$))"
)
_SPACED_PASSWORD = re.compile(r"""[\w.-]{1,64}+:(?!\d{1,5}\b|[{$])[^\s@/]{1,64}+(?: [^\s@/"']{1,32}+){1,4}@""")
_QUERY_START = re.compile(r"\?[\w.-]{1,64}=")
_PATH = re.compile(r"[^?#]*+")
_PARAMETER = re.compile(r"(?:amp;)?([^&#=]*+)(?:=((?:[^&#]++|#(?![\w/-]{1,64}=))*+))?")
_SOURCE_FILE = re.compile(r"\.(?:py|[cm]?js|tsx?|go|rb|rs|java|cs|php|so|jar)(?::\d+){0,2}$")
_PATH_CHARACTERS = ascii_letters + digits + "/._~%:@+*{}-"
_WEB_SCHEMES = ("http", "https", "ws", "wss")
_LOGIN_SCHEMES = ("ssh", "sftp", "scp", "rsync")
_CACHED_SEGMENT_LENGTH = 64
_MASKED = BLANK * len(marker("sql"))

_is_id = lru_cache(maxsize=4096)(is_id)


def _url_end(text: str, start: int) -> int:
    return start + len(without_closers(_matched(_URL_TEXT, text, start, len(text))))


def _matched(pattern: re.Pattern[str], text: str, start: int, end: int) -> str:
    found = pattern.match(text, start, end)
    return found[0] if found else ""


def _url(scan: Scan, start: int, after_scheme: int) -> int:
    text = scan.text
    end = _url_end(text, after_scheme)
    scheme = scan.before(start, 5).lower()
    position = after_scheme
    if text.startswith(" ", end) and (spaced := _SPACED_PASSWORD.match(text, position)):
        end = max(end, _url_end(text, spaced.end()))
    while True:  # A redirect or a proxy may carry further URLs inside this one.
        nested = text.find("://", position, end)
        host = position + _userinfo_length(text[position : end if nested < 0 else nested])
        if host > position and not (scheme.endswith(_LOGIN_SCHEMES) and ":" not in text[position:host]):
            scan.cut(position, host - 1, "userinfo")
        path = host + len(_matched(_AUTHORITY, text, host, end if nested < 0 else nested))
        scan.authorities += position, path
        if position == after_scheme:
            target(scan, path, end, is_web=scheme.endswith(_WEB_SCHEMES))
        if nested < 0:
            return end
        position = nested + 3


def _userinfo_length(rest: str) -> int:
    """How much of what follows `://` is userinfo and its `@`. People leave `@`, `/` and `#` in passwords unescaped."""
    if (first := rest.find("@")) < 0:
        return 0
    authority = _matched(_AUTHORITY, rest, 0, len(rest))
    if _HOST_AND_PORT.fullmatch(authority):
        return 0
    if query := _QUERY_START.search(rest, first):
        rest = rest[: query.start()]
    host = _AT_HOST.search(rest)
    return host.end() if host else rest.rfind("@") + 1


def target(scan: Scan, start: int, end: int, *, is_web: bool = True) -> None:
    """Mask a path and whatever follows it."""
    path = _matched(_PATH, scan.text, start, end)
    if scan.strict:
        _segments(scan, start, path, is_web)
    if (query := start + len(path) + 1) < end:
        parameters(scan, query, end)


def _segments(scan: Scan, position: int, path: str, is_web: bool) -> None:
    if not is_web and _SOURCE_FILE.search(path):
        return
    previous = ""
    for segment in path.split("/"):
        name = segment.partition(";")[0]
        if _is_path_id(name, previous) if is_web else is_generated(name):
            scan.cut(position, position + len(name), "path")
        position += len(segment) + 1
        previous = segment


def _is_path_id(segment: str, previous: str) -> bool:
    if previous == "api" and len(segment) == 1:  # A version, as in /rest/api/2.
        return False
    return _is_id(segment) if len(segment) <= _CACHED_SEGMENT_LENGTH else is_id(segment)


def parameters(scan: Scan, start: int, end: int) -> None:
    """Mask the values of a query or a fragment; the keys stay."""
    while start < end and (found := _PARAMETER.match(scan.text, start, end)):
        name, value = found.groups()
        if scan.strict and is_id(name) and (not value or is_generated(name)) and _MASKED not in name:
            scan.cut(*found.span(), "query")
        elif value and _is_masked(scan, name, value):
            scan.cut(*found.span(2), "query")
        start = found.end() + 1


def _is_masked(scan: Scan, name: str, value: str) -> bool:
    if scan.strict:
        return name not in scan.names.allowed
    sensitivity = scan.names.sensitivity(name)
    if name in ("code", "grant", "ticket") or sensitivity is Sensitivity.IF_OPAQUE:
        return is_opaque(value.replace("%", ""))
    return is_secret(value, sensitivity)


def _query(scan: Scan, start: int, _end: int) -> int:
    """A query shows that what stands before it is a URL's path, even with no scheme or host."""
    if scan.text[start] != "?":
        return start + 1
    end = _url_end(scan.text, start)
    path = scan.run_start(start, _PATH_CHARACTERS, limit=2048)
    if scan.strict and "://" not in scan.text[path:start] and (slash := scan.text.find("/", path, start)) >= 0:
        _segments(scan, slash, scan.text[slash:start], is_web=True)
    parameters(scan, start + 1, end)
    return end


def _request_path(scan: Scan, _start: int, after_slash: int) -> int:
    if scan.text.startswith("/", after_slash):
        return after_slash
    end = _url_end(scan.text, after_slash - 1)
    target(scan, after_slash - 1, end)
    return end


def _any_path(scan: Scan, start: int, _end: int) -> int:
    """This may as well be a file's path, so only what is plainly generated goes."""
    slash = scan.text.index("/", start)
    end = _url_end(scan.text, slash)
    _segments(scan, slash, _matched(_PATH, scan.text, slash, end), is_web=False)
    return end


def _refused_target(scan: Scan, _start: int, end: int) -> int:
    """It was refused for a space, at which a URL in any other text ends."""
    start, end = quoted(scan.text, end) or (end, end)
    target(scan, start, end)
    return end


_METHOD = r"\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)"
_URL_WORD = r"(?i:url|uri|endpoint|route|location|webhook)"
_HOST = r"[\w-]+(?:\.[\w-]+)+(?::\d+)?"

DETECTORS = (
    Detector("://", _url),
    Detector(r"contain control characters\. ", _refused_target),
    # A slash in a password ends the authority early, and what stands before it is then quoted as a bad port.
    following(
        "userinfo", r"""(?:cast to integer value as|[Ii]nvalid port:?) \\*["']:?""", r"""(?!\d++\b)[^"'\\\s]*+"""
    ),
    Detector(r"\?[\w.%$\[\]-]+=", _query),
    Detector(rf"""(?:{_METHOD}|{_URL_WORD}\\*["']?[:=]?) ?\\*["']?(?:{_HOST})?/""", _request_path, strict_only=True),
    Detector(rf"""(?:(?m:^)|[ \f"'(=])(?:{_HOST})?(?:/[\w.:-]+)*/[\w:-]{{20}}""", _any_path, strict_only=True),
)
