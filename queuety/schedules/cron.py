"""Cron expressions as users write them: Debian's dialect, in UTC or in a time zone."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from ..values import limits
from ..values.errors import InvalidArgument

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ANY_MOMENT = datetime(2000, 1, 1)


def text_of(expression: object) -> str:
    """An expression as it is stored: five fields with single spaces."""
    text = limits.text(expression, "cron expression", limits.NAME)
    text = " ".join(_NICKNAMES.get(text.lower(), text).split())
    next_run(text, _ANY_MOMENT)
    return text


def zone_name(timezone: object) -> str | None:
    """A time zone as it is stored. UTC is None."""
    if timezone is None or timezone is UTC:
        return None
    name = limits.text(timezone.key if isinstance(timezone, ZoneInfo) else timezone, "time zone", 64)
    if name.upper() in ("UTC", "ETC/UTC"):
        return None
    _zone(name)
    return name


def next_run(text: str, after: datetime, timezone: str | None = None) -> datetime:
    """The first matching minute after a moment. Both are in UTC."""
    if len(text.split()) != 5:
        raise InvalidArgument(
            f"{text!r:.80} is not a cron expression, which has five fields: minute, hour, day, month and weekday."
        )
    start = after.replace(tzinfo=UTC).astimezone(_zone(timezone))
    try:
        for local in CronSim(text, start):
            # In an hour that the clocks repeat, the next match on the wall clock may already be past.
            if (moment := local.astimezone(UTC).replace(tzinfo=None)) > after:
                return moment
    except CronSimError as error:
        raise InvalidArgument(f"The cron expression {text!r:.80} cannot be used: {str(error).lower()}.") from None
    except (AssertionError, TypeError, ValueError):  # How cronsim meets some mixtures of `L`, `#` and `/`.
        raise InvalidArgument(f"The cron expression {text!r:.80} cannot be read. Check its day and weekday.") from None
    raise InvalidArgument(f"The cron expression {text!r:.80} matches no date. Check its day, month and weekday.")


def _zone(name: str | None) -> tzinfo:
    try:
        return UTC if name is None else ZoneInfo(name)
    except (LookupError, OSError, ValueError):
        raise InvalidArgument(f"There is no time zone {name!r}. Use a name such as 'Europe/Berlin'.") from None
