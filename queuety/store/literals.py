"""Writes values as MySQL literals.

The driver can do this too, but it would then take more time than everything else in a batch together.
Doubling quotes and backslashes is complete only in utf8mb4 and without NO_BACKSLASH_ESCAPES. We set both on
our own connections. On a caller's, text is left to the driver.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

_Writers = dict[type, Callable[[Any], str]]


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


@lru_cache(maxsize=64)
def _time(value: datetime) -> str:
    return f"'{value}'"


_ANYWHERE: _Writers = {int: str, type(None): lambda _: "NULL", datetime: _time}
_ON_OUR_OWN: _Writers = _ANYWHERE | {str: _text}


class Literals:
    def __init__(self, cursor: Any, *, borrowed: bool) -> None:
        self._cursor = cursor
        self._writers = _ANYWHERE if borrowed else _ON_OUR_OWN

    def each(self, values: Sequence[Any]) -> list[str]:
        writer, by_driver = self._writers.get, self._by_driver
        return [writer(type(value), by_driver)(value) for value in values]

    def rows(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        """Each row in brackets. A column that is the same in all of them is written once."""
        if len(rows) < 4:
            return [f"({','.join(self.each(row))})" for row in rows]
        pattern, varying = [], []
        for column in zip(*rows, strict=True):
            if column.count(column[0]) == len(column):
                pattern.append(self.each(column[:1])[0].replace("%", "%%"))
            else:
                pattern.append("%s")
                varying.append(self.each(column))
        template = f"({','.join(pattern)})"
        return [template % values for values in zip(*varying, strict=True)] if varying else [template % ()] * len(rows)

    def _by_driver(self, value: Any) -> str:
        return str(self._cursor.mogrify("%s", [value]))
