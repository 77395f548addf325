"""Formats times for people, in the time zone of this process (`TZ`)."""

from datetime import UTC, datetime

Time = float | datetime  # a float is Unix time


def format_time(time: Time, *, with_zone: bool = False) -> str:
    """Return `time` to the minute, for example "2027-01-07 14:05 CET" if `with_zone`."""
    return _convert_to_local(time).strftime("%Y-%m-%d %H:%M" + " %Z" * with_zone)


def format_iso_time(time: Time) -> str:
    """Return `time` in ISO 8601, to the second and with its UTC offset."""
    return _convert_to_local(time).isoformat(timespec="seconds")


def describe_time_zone() -> str:
    """Return the zone's current name and offset, for example "CET (UTC+01:00)"."""
    now = datetime.now().astimezone()
    return "UTC" if now.tzname() == "UTC" else f"{now:%Z} (UTC{now:%:z})"


def _convert_to_local(time: Time) -> datetime:
    return (time if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)).astimezone()
