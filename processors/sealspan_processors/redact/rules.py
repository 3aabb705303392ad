"""Users' own redaction rules: the `[redaction]` section of the config file."""

import msgspec


class RedactionRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
