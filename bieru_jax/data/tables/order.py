"""Turn order from a column of numbers or times."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from bieru_jax.data.tables.cells import as_name, as_number
from bieru_jax.data.tables.fields import Fields
from bieru_jax.errors import BieruError

_CLOCK = re.compile(r"(?:(\d{1,6}) days?,? )?(\d{1,6}):(\d\d)(?::(\d\d))?(?:[.,](\d{1,9}))?")
_LOCAL_DATE = re.compile(r"(\d\d?)[-./](\d\d?)[-./](\d{4}|\d\d)\b")


def order_rows(fields: Fields, name: str, dialogues: np.ndarray) -> np.ndarray:
    """The rows by dialogue and then by the named column; ties keep their order in the file."""
    cells = fields.column(name, as_name)
    dates = [(int(m[1]), int(m[2])) for m in map(_LOCAL_DATE.match, cells) if m]
    possible = [first for first in (False, True) if all(date[first] <= 12 for date in dates)]
    if not possible:
        raise BieruError(
            f"{fields.source.name}: the dates in {name!r} mix day/month and month/day. "
            "Write them as 2024-12-31 18:30."
        )
    orders = []
    for day_first in possible if dates else [False]:
        keys = fields.column(name, partial(_key, day_first=day_first))
        for row, key in enumerate(keys):
            if type(key) is not type(keys[0]):
                raise fields.error(
                    row, f"{name!r} mixes numbers, times and dates. Use one kind throughout."
                )
        by_key = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        orders.append(by_key[np.argsort(dialogues[by_key], kind="stable")])
    for row in orders[0][orders[0] != orders[-1]][:1].tolist():
        raise fields.error(
            row,
            f"{cells[row]!r} could be day/month or month/day, and the order of turns depends on "
            "it. Write dates as 2024-12-31 18:30.",
        )
    return orders[0]


def _key(value: Any, day_first: bool) -> Any:
    text = as_name(value)
    if (number := as_number(text)) is not None:
        # Exact, because nanosecond times and message ids have more digits than a float.
        return Decimal(text if text.isdigit() else number)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds, fraction = clock.groups("0")
        return 24 * int(days) + int(hours), int(minutes), float(f"{seconds}.{fraction}")
    try:
        moment = _moment(text, day_first)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, ArithmeticError):
        raise BieruError(
            f"{text[:40]!r} is not a number or a time. Give one such as 3 or 2024-12-31 18:30."
        ) from None


def _moment(text: str, day_first: bool) -> datetime:
    try:
        return datetime.fromisoformat(text)  # a hundred times faster than dateutil
    except ValueError:
        from dateutil.parser import parse

        if len(text) > 100:
            raise
        year_first = text[:4].isdigit()
        return parse(text, default=datetime(2000, 1, 1), dayfirst=day_first and not year_first)
