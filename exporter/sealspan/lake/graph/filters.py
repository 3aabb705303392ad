"""What people filter actions by, as SQL conditions. Values only ever travel as parameters."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from string import punctuation
from typing import Any
from urllib.parse import quote

from sealspan.errors import SealspanError

_TEMPLATE_AS_PATTERN = r"regexp_replace(regexp_escape(path_template), '\\\{[^/]*?\\\}', '[^/]+', 'g')"


@dataclass(frozen=True, kw_only=True)
class Filters:
    """An action must meet all that are given. In host, path, credential and tool, `*` and `?` are wildcards."""

    host: str | None = None
    """With or without a port."""
    path: str | None = None
    """A template, a path that fits one, or the first segments of either."""
    credential: str | None = None
    tool: str | None = None
    """Any tool in the chain."""
    run: str | None = None
    states: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    """By the receiver's clock: one of the action's records arrived in this time."""
    model_calls: bool = True

    def __post_init__(self) -> None:
        # Either would match nothing, and so let `findings --fail` pass.
        if self.since and self.until and self.since >= self.until:
            raise SealspanError("the time range is empty: since must be earlier than until")
        if self.host and "/" in self.host:
            raise SealspanError("a host has no scheme or path: give its name alone, with a port if you like")

    def names_actions(self) -> bool:
        """Whether anything but time is asked for."""
        return replace(self, since=None, until=None, model_calls=True) != Filters()

    def arrival(self) -> str:
        bounds = [("received_at >= $since", self.since), ("received_at < $until", self.until)]
        return " AND ".join(condition for condition, moment in bounds if moment) or "true"

    def on_target(self) -> dict[str, str]:
        """Conditions on one record, each under the column that it needs."""
        conditions = {
            "host": (
                self.host,
                "regexp_full_match(host, $host, 'i') OR regexp_full_match(host || ':' || port, $host, 'i')",
            ),
            "path_template": (self.path, " OR ".join(map(_fits_path, self._path_spellings()))),
            "credential_ref": (self.credential, "regexp_full_match(credential_ref, $credential)"),
        }
        return {name: f"({condition})" for name, (given, condition) in conditions.items() if given is not None}

    def on_action(self) -> str:
        """A condition on a row of `actions`. It also reads `requests`, as a retry may have gone elsewhere."""
        conditions = [
            f"(action_id, owner) IN (SELECT (action_id, owner) FROM requests WHERE {condition})"
            for condition in self.on_target().values()
        ]
        if self.tool is not None:
            conditions.append("len(list_filter(tool_chain, lambda tool: regexp_full_match(tool, $tool))) > 0")
        if self.run is not None:
            conditions.append("$run IN (root_run_id, trace_id)")
        if self.states:
            conditions.append("state IN $states")
        if not self.model_calls:
            conditions.append("class = 'action'")
        return " AND ".join(conditions) or "true"

    def parameters(self, query: str) -> dict[str, Any]:
        """The values that this query uses: DuckDB refuses any others."""
        values = {
            "host": _pattern(re.sub(r"^\[(.*)\]", r"\1", self.host or "").rstrip(".")),
            **{name: _pattern(path.rstrip("/")) for name, path in self._path_spellings().items()},
            **{f"literal_{name}": path for name, path in self._path_spellings().items()},
            "credential": _pattern(self.credential or ""),
            "tool": _pattern(self.tool or ""),
            "run": self.run,
            "states": list(self.states),
            "since": self.since,
            "until": self.until,
        }
        return {name: values[name] for name in re.findall(r"\$(\w+)", query) if name in values}

    def _path_spellings(self) -> dict[str, str]:
        """By parameter. HTTP clients record a path as it was sent, with spaces and non-ASCII letters encoded."""
        path = self.path or ""
        encoded = quote(path, safe=punctuation, errors="surrogateescape")
        return {"path": path} if encoded == path else {"path": path, "encoded_path": encoded}


def _fits_path(parameter: str) -> str:
    return (
        f"regexp_full_match(path_template, ${parameter} || '(/.*)?') OR CASE WHEN contains(path_template, '{{') "
        f"AND starts_with($literal_{parameter}, split_part(path_template, '{{', 1)) "
        f"THEN regexp_full_match($literal_{parameter}, {_TEMPLATE_AS_PATTERN}) END"
    )


def _pattern(wildcards: str) -> str:
    escaped = re.sub(r"[\\.+()|\[\]{}^$]", r"\\\g<0>", wildcards)
    return "(?s)" + escaped.replace("?", ".").replace("*", ".*")
