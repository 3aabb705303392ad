"""A short cut for the commonest work: URLs that differ only in an id or a query value."""

import re
from collections.abc import Callable
from functools import lru_cache

from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.redact.shapes import HEX_ID
from sealspan_processors.span import marker

_MAX_LENGTH = 512
_PLAIN_URL = re.compile(
    r"(https?://[\w.-]++(?::\d{1,5})?|(?=/\w))([\w/.~-]*+)(?:\?((?:[a-zA-Z_]++=[\w.~-]*+&?)++))?", re.ASCII
)
_ID = re.compile(rf"(?<=/)(\d\d++|{HEX_ID}|[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{4}}[0-9a-f]{{8}})(?![^/])")
_QUERY_VALUE = re.compile(r"(?<==)((?!REDACTED|__|\.)[^&]++)")
_PATH_MARKER, _QUERY_MARKER = marker("path"), marker("query")


class UrlTemplates:
    """Masks what plainly must go, then gives the rest, which recurs, to the full rules once."""

    def __init__(self, scrub: Callable[[str, Removed], str]) -> None:
        self._scrub = scrub
        self._scrub_template = lru_cache(maxsize=4096)(self._scrubbed)

    def redact(self, url: str, removed: Removed) -> str:
        if len(url) > _MAX_LENGTH or not (plain := _PLAIN_URL.fullmatch(url)):
            return self._scrub(url, removed)
        template, path, query = plain.groups()
        parts = _ID.split(path)
        template += _PATH_MARKER.join(parts[::2])
        for part in parts[1::2]:
            removed.append((part, "path"))
        if query:
            parts = _QUERY_VALUE.split(query)
            template += "?" + _QUERY_MARKER.join(parts[::2])
            # Whether a value is a secret by its name matters only for how boldly its echoes are removed.
            removed += [(part, "query") for part in parts[1::2]]
        scrubbed, rest = self._scrub_template(template)
        removed += rest
        return scrubbed

    def _scrubbed(self, template: str) -> tuple[str, Removed]:
        removed: Removed = []
        return self._scrub(template, removed), removed
