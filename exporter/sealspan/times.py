"""The clock, and times as people type them."""

import re
import time
from datetime import UTC, datetime, timedelta

from sealspan.errors import SealspanError
from sealspan_processors.timestamps import format_time

__all__ = ["format_time", "now", "parse_duration", "parse_moment"]

_UNITS = {
    "seconds": ("s", "sec", "secs", "second", "seconds"),
    "minutes": ("m", "min", "mins", "minute", "minutes"),
    "hours": ("h", "hr", "hrs", "hour", "hours"),
    "days": ("d", "day", "days"),
    "weeks": ("w", "week", "weeks"),
}
_UNIT_OF = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")


def now() -> int:
    """Unix nanoseconds, cut to the microseconds that the lake keeps."""
    return time.time_ns() // 1000 * 1000


def parse_duration(text: str) -> timedelta:
    """Read `90s`, `2h`, `1h30m` or `30 days`."""
    words = text.strip().lower()
    amounts = _AMOUNT.findall(words)
    if not amounts or _AMOUNT.sub("", words) or any(unit not in _UNIT_OF for _, unit in amounts):
        raise SealspanError(f"{text!r} is not a length of time: write it like 90s, 15m, 2h, 30d or 1h30m")
    try:
        return sum((timedelta(**{_UNIT_OF[unit]: float(count)}) for count, unit in amounts), timedelta())
    except OverflowError:
        raise SealspanError(f"{text!r} is too long a time") from None


def parse_moment(text: str) -> datetime:
    """Read `2h` (ago), `now`, `today`, `yesterday`, a date or ISO 8601. A time without a zone is UTC."""
    words, current = text.strip().lower(), datetime.now(UTC)
    midnight = current.replace(hour=0, minute=0, second=0, microsecond=0)
    if named := {"now": current, "today": midnight, "yesterday": midnight - timedelta(days=1)}.get(words):
        return named
    try:
        moment = datetime.fromisoformat(words.upper().removesuffix(" UTC"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        pass
    try:
        return current - parse_duration(words.removeprefix("-").removesuffix("ago"))
    except SealspanError, OverflowError:
        raise SealspanError(
            f"{text!r} is not a time: write it like 2h, 2026-03-14, '2026-03-14 09:30' or 2026-03-14T09:30:00+01:00"
        ) from None
