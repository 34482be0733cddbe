"""Lengths of time: seconds where times are dates or timestamps, else the time column's own units."""

import re

from sqlfeat.errors import InputError

MINUTE, HOUR, DAY = 60, 3600, 86400
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_ACCEPTED = _UNITS | {"week": 7 * DAY}


def parse_span(span: str | float, temporal: bool, option: str) -> float:
    """`"30 days"` as seconds, or a plain number as itself."""
    if not temporal:
        if isinstance(span, str) or not 0 <= span < float("inf"):
            raise InputError(f"{option}: found {span!r}, but this task's times are numbers. Give a number.")
        return span
    match = re.fullmatch(r"\s*(\d{1,9})\s*([a-z]+?)s?\s*", str(span).lower())
    units = [size for name, size in _ACCEPTED.items() if match and match[2] in (name, name[0])]
    if re.fullmatch(r"\s*\d+\s*(M|[Mm][Ss])\s*", str(span)):  # months or milliseconds, to many readers
        units = []
    if not match or not units:
        raise InputError(
            f'{option}: found {span!r}. Give a whole number and a unit, such as "30 days"; '
            f"the units are {', '.join(f'{unit}s' for unit in _ACCEPTED)}."
        )
    return int(match[1]) * units[0]


def in_largest_unit(seconds: float) -> tuple[int, str]:
    """`172800` as `(2, "day")`."""
    return next((int(seconds // size), name) for name, size in _UNITS.items() if int(seconds) % size == 0)


def span_words(span: float, temporal: bool) -> str:
    if not temporal:
        return f"{span:g}"
    count, unit = in_largest_unit(span)
    return f"{count} {unit}{'' if count == 1 else 's'}"


def span_suffix(span: float, temporal: bool) -> str:
    """The end of a feature's name: `28d`, `15min`, `within_3`."""
    if not temporal:
        return f"within_{span:g}"
    count, unit = in_largest_unit(span)
    return f"{count}{'min' if unit == 'minute' else unit[0]}"
