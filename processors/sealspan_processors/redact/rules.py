"""Users' own redaction rules: the `[redaction]` section of the config file."""

import re
from typing import Any

import msgspec
import re2

_RULE_NAME = re.compile(r"[a-z][a-z_-]{0,31}")


class RedactionRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Keys are matched whole, without regard to case, and `*` stands for anything. Patterns are RE2."""

    mask_keys: tuple[str, ...] = ()
    allow_keys: tuple[str, ...] = ()
    drop_keys: tuple[str, ...] = ()
    mask_patterns: dict[str, str] = msgspec.field(default_factory=dict)
    allow_patterns: tuple[str, ...] = ()
    drop_patterns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, pattern in self.mask_patterns.items():
            if not _RULE_NAME.fullmatch(name):
                raise ValueError(f"mask_patterns: the name {name!r} must be 1 to 32 lowercase letters, '-' or '_'")
            _check(f"mask_patterns.{name}", pattern)
        for setting in ("allow_patterns", "drop_patterns"):
            for index, pattern in enumerate(getattr(self, setting)):
                _check(f"{setting}[{index}]", pattern)
        for setting in ("mask_keys", "allow_keys", "drop_keys"):
            if "" in getattr(self, setting):
                raise ValueError(f"{setting} holds an empty key")


def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _check(setting: str, pattern: str) -> None:
    try:
        compiled = compile_pattern(pattern)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"{setting} is not an RE2 pattern (no look-around or back-references): {cause}") from None
    if compiled.search(""):
        raise ValueError(f"{setting} matches empty text, and so would match every value")
