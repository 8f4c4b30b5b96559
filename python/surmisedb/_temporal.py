"""Converts between Python's dates and times and the components that the native module passes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

SECOND = 10**9
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Duration:
    """A duration that a `timedelta` cannot represent, because months vary in length."""

    months: int = 0
    days: int = 0
    nanoseconds: int = 0


def build_duration(months: int, days: int, nanoseconds: int) -> timedelta | Duration:
    if months or abs(days + nanoseconds // DAY) >= timedelta.max.days:
        return Duration(months, days, nanoseconds)
    return timedelta(days=days, microseconds=nanoseconds // 1000)


def build_instant(kind: str, nanoseconds: int, offset_seconds: int | None, zone_name: str | None) -> date | time:
    """Builds a value of `kind` from its `nanoseconds` since the epoch. Raises OverflowError before the year 1."""
    local = EPOCH + timedelta(seconds=offset_seconds or 0, microseconds=nanoseconds // 1000)
    if offset_seconds is not None:
        local = local.replace(tzinfo=timezone(timedelta(seconds=offset_seconds)))
    if zone_name is not None:
        # Otherwise the fixed offset gives the same instant.
        with suppress(ZoneInfoNotFoundError, OverflowError):
            local = local.astimezone(ZoneInfo(zone_name))
    if kind == "date":
        return local.date()
    return local if kind.endswith("datetime") else local.timetz()


def format_temporal(value: Any) -> tuple[str, str | None] | None:
    """Returns the kind of `value` and its ISO 8601 text, which is None for NaT. Returns None for other types."""
    numpy_kind = getattr(getattr(value, "dtype", None), "kind", None) if getattr(value, "ndim", None) == 0 else None
    if not isinstance(value, date | time | timedelta | Duration) and numpy_kind not in ("M", "m"):
        return None
    if value != value:
        return "datetime", None
    if numpy_kind == "M":
        return "localdatetime" if "T" in str(value) else "date", str(value)
    if numpy_kind == "m":
        is_in_months = value.dtype.name.endswith(("[Y]", "[M]"))
        count = int(value.astype("timedelta64[M]" if is_in_months else "timedelta64[ns]").astype("int64"))
        value = Duration(months=count) if is_in_months else split_days(count)
    if isinstance(value, timedelta):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        value = split_days(1000 * microseconds + getattr(value, "nanoseconds", 0))
    if isinstance(value, Duration):
        seconds, fraction = divmod(abs(value.nanoseconds), SECOND)
        sign = "-" if value.nanoseconds < 0 else ""
        return "duration", f"P{value.months}M{value.days}DT{sign}{seconds}.{fraction:09}S"
    if not isinstance(value, datetime | time):
        return "date", value.isoformat()
    kind = "datetime" if isinstance(value, datetime) else "time"
    if value.utcoffset() is None:
        return f"local{kind}", value.isoformat()
    zone_name = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
    return kind, value.isoformat() + (f"[{zone_name}]" if zone_name and kind == "datetime" else "")


def split_days(nanoseconds: int) -> Duration:
    """Splits `nanoseconds` into whole days and a remainder of the same sign."""
    days = abs(nanoseconds) // DAY * (-1 if nanoseconds < 0 else 1)
    return Duration(0, days, nanoseconds - days * DAY)
