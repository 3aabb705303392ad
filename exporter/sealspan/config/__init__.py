"""The optional config file: TOML, checked whole before anything starts."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from sealspan.config.access import AccessConfig, TlsConfig
from sealspan.config.approvals import ApprovalsConfig
from sealspan.config.fleet import FleetConfig
from sealspan.config.forward import ForwardConfig
from sealspan.config.publish import PublishConfig
from sealspan.config.store import JournalConfig, ReceiverConfig, RetentionConfig
from sealspan.config.values import Section
from sealspan.errors import SealspanError
from sealspan.layout import Layout
from sealspan_processors.infer import InferenceRules
from sealspan_processors.redact import RedactionRules


class ConfigError(SealspanError):
    pass


class Config(Section, frozen=True):
    receiver: ReceiverConfig = ReceiverConfig()
    tls: TlsConfig | None = None
    access: AccessConfig = AccessConfig()
    journal: JournalConfig = JournalConfig()
    retention: RetentionConfig = RetentionConfig()
    redaction: RedactionRules = msgspec.field(default_factory=RedactionRules)
    inference: InferenceRules = InferenceRules()
    approvals: ApprovalsConfig = msgspec.field(default_factory=ApprovalsConfig)
    publish: PublishConfig = msgspec.field(default_factory=PublishConfig)
    forward: ForwardConfig | None = None
    fleet: FleetConfig | None = None

    def signing_key_path(self, layout: Layout) -> Path:
        return self.journal.key_file or layout.signing_key


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()

    def from_text(kind: type, value: Any) -> Any:
        if not isinstance(value, str):
            raise TypeError("Expected text in quotes")
        if kind is Path:
            return path.absolute().parent / Path(value).expanduser()
        try:
            return kind.parse(value)  # type: ignore[attr-defined]
        except SealspanError as error:
            raise ValueError(str(error)) from None

    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Config, dec_hook=from_text)
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_in_plain_words(str(error))}") from None


def _in_plain_words(message: str) -> str:
    problem, _, where = message.partition(" - at `")
    place = where.rpartition("$")[2].strip(".`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = [field.encode_name for field in _type_at(place).fields]
        close = difflib.get_close_matches(unknown[1], known, n=1)
        advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        return f"unknown key {f'{place}.' if place else ''}{unknown[1]}; {advice}"
    if problem.startswith("Invalid enum value"):
        problem += f"; the choices are {', '.join(_type_at(place).values)}"
    elif problem.startswith("Expected `str` matching regex"):
        problem = f"Expected {_type_at(place, is_key=where.startswith('key')).extra_json_schema['description']}"
    return f"{place}: {problem}" if place else problem


def _type_at(place: str, *, is_key: bool = False) -> Any:
    """What a place holds, past any list, map or `None` round it."""

    def innermost(kind: Any) -> Any:
        if isinstance(kind, msgspec.inspect.UnionType):
            return innermost(kind.types[0])
        if isinstance(kind, msgspec.inspect.DictType):
            return innermost(kind.key_type if is_key else kind.value_type)
        return innermost(kind.item_type) if isinstance(kind, msgspec.inspect.CollectionType) else kind

    kind = innermost(msgspec.inspect.type_info(Config))
    for name in re.findall(r"[a-z_]\w*", place):
        kind = innermost(next(field.type for field in kind.fields if field.encode_name == name))
    return kind
