"""The hospital's clock. Every stored time is on it, and carries no zone.

When the clocks go back an hour comes twice. Its second pass is packed, in order, into the hour's last second, so that
no event comes before one that it followed.
"""

import zoneinfo
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta

import tzlocal

MICROSECONDS_A_SECOND = 100
"""How much of the hour's last second each second of its second pass takes."""
_WELL_KNOWN = (
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
)

Offset = tuple[datetime, timedelta]
"""A time in UTC, and the offset that it was written with."""


def named_zone(name: str) -> str:
    """The IANA name of a zone that is given in any letter case. Raises ValueError for any other name."""
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if (zone := zones.get(name.strip().lower().replace(" ", "_"))) is None:
        raise ValueError("should be the IANA name of a time zone, such as America/New_York or Europe/Berlin")
    return zone


def computer_zone() -> str:
    """This computer's zone or, if that has no IANA name, one with the same offsets over the past year."""
    try:
        tzlocal.reload_localzone()
        return tzlocal.get_localzone_name() or "UTC"
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        days = (datetime.now(UTC) - timedelta(days=ago) for ago in range(0, 365, 7))
        return zone_with(
            [(day.replace(tzinfo=None), day.astimezone().utcoffset() or timedelta()) for day in days], "UTC"
        )


def now(zone: str | None) -> datetime:
    """The present time on the clock of a zone, or of this computer."""
    return on_clock(datetime.now(UTC).replace(microsecond=0), zone)


def zone_with(offsets: Collection[Offset], usual: str) -> str:
    """A zone that has all these offsets, or else the `usual` one. An offset of zero may only mean that a time is in
    UTC."""
    local = [(time, offset) for time, offset in offsets if offset]

    def candidates() -> Iterator[str]:
        yield usual
        yield from (f"Etc/GMT{hours:+}" for hours in range(-14, 13))
        yield from _WELL_KNOWN
        yield from sorted(zoneinfo.available_timezones())

    def fitting(wanted: Collection[Offset]) -> Iterator[str]:
        for name in candidates():
            zone = zoneinfo.ZoneInfo(name)
            if all(time.replace(tzinfo=UTC).astimezone(zone).utcoffset() == offset for time, offset in wanted):
                yield name

    return (next(fitting(offsets), None) or next(fitting(local), usual)) if local else usual


def on_clock(time: datetime, zone: str | None) -> datetime:
    """A time on the clock of a zone, or of this computer. One without a zone is taken to be on it already."""
    if time.tzinfo is None:
        return time
    local = time.astimezone(UTC).astimezone(zoneinfo.ZoneInfo(zone or computer_zone()))
    if local.fold:
        packed = (60 * local.minute + local.second + 1) * MICROSECONDS_A_SECOND
        local = local.replace(minute=59, second=59, microsecond=packed)
    return local.replace(tzinfo=None, fold=0)


def with_zone(time: datetime, zone: str | None) -> datetime:
    """The inverse of `on_clock`."""
    local = time.replace(tzinfo=zoneinfo.ZoneInfo(zone or computer_zone()))
    seconds = time.microsecond // MICROSECONDS_A_SECOND - 1
    if (
        (time.minute, time.second) == (59, 59)
        and 0 <= seconds < 3600
        and local.utcoffset() != local.replace(fold=1).utcoffset()
    ):
        return local.replace(minute=seconds // 60, second=seconds % 60, microsecond=0, fold=1)
    return local
