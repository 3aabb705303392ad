"""How the text under each kind of key is read."""

import re

from sealspan_processors.redact.detectors import messages, statements, urls
from sealspan_processors.redact.extents import quoted
from sealspan_processors.redact.keys import Kind, header_kind
from sealspan_processors.redact.scan import Scan
from sealspan_processors.redact.scrubber import FREE_TEXT, Mode

_START_OF_PATH = re.compile(r"[^/?\s]*+(?=[/?])")
_LIST_MEMBER = re.compile(r"=([^,]*+)")
_SAMPLING = re.compile(r"(?:(?:th|rv|p|r|s):[0-9a-f]{1,14};?)+|[A-Za-z]{1,5}|\d{1,3}")
_HEADER_NAME = re.compile(r"""(?:^|[\n{,])\s{0,64}+["']?([\w-]++)["']?(?::|=>?)[ \t]*+\[?""")
_REST_OF_LINE = re.compile(r"[^\r\n]*+")


def _url(scan: Scan) -> None:
    """Known to be one URL, it runs to the end even past a space or a quote."""
    if scan.authorities and scan.authorities[0] < 32:
        urls.target(scan, scan.authorities[1], len(scan.text), is_web=scan.text.startswith(("http", "ws")))
    elif before_path := _START_OF_PATH.match(scan.text):
        urls.target(scan, before_path.end(), len(scan.text))


def _query(scan: Scan) -> None:
    urls.parameters(scan, int(scan.text.startswith("?")), len(scan.text))


def _baggage(scan: Scan) -> None:
    for member in _LIST_MEMBER.finditer(scan.text):
        if not _SAMPLING.fullmatch(member[1]):
            scan.cut(*member.span(1), "baggage")


def _headers(scan: Scan) -> None:
    """All the headers in one text: JSON, a repr, or one a line."""
    position = 0
    while name := _HEADER_NAME.search(scan.text, position):
        start, position = quoted(scan.text, name.end()) or (name.end(), scan.end_of(_REST_OF_LINE, name.end()))
        if header_kind(name[1]) is Kind.HEADER and name[1] not in scan.names.allowed:
            scan.cut(start, position, "header")


def _reference(scan: Scan) -> None:
    """In `secret:prod-db` the part after the colon is a name, though it reads like an assignment."""
    scan.cuts[:] = [cut for cut in scan.cuts if cut[2] != "secret" or scan.before(cut[0], 1) != ":"]


_ADDRESSES = frozenset({"email", "login"})

MODES = {
    Kind.TEXT: FREE_TEXT,
    Kind.NAMES: FREE_TEXT,
    Kind.IDENTITY: Mode(strict=False, spared=_ADDRESSES),
    Kind.HOST: Mode(strict=False, spared=frozenset({"email"})),
    Kind.REFERENCE: Mode(strict=False, spared=_ADDRESSES, shape=_reference),
    Kind.TRACE_ID: Mode(spared=frozenset({"card"})),
    Kind.ALLOWED: Mode(strict=False, spared=frozenset({"email", "card"})),
    Kind.URL: Mode(shape=_url),
    Kind.QUERY: Mode(shape=_query),
    Kind.STATEMENT: Mode(shape=statements.statement),
    Kind.BAGGAGE: Mode(shape=_baggage),
    Kind.HEADERS: Mode(shape=_headers),
    Kind.MODEL_SETTINGS: Mode(shape=messages.model_settings),
}

MASKED_WHOLE = {Kind.SECRET: "secret", Kind.HEADER: "header", Kind.PARAMETER: "sql", Kind.QUERY_VALUE: "query"}
"""The kinds whose values are not read at all, and the rule that each marker names."""
