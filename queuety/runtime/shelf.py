"""Decoded rows that a later transaction is likely to read again."""

from typing import Any

_ROOM = 2**20
"""How much text is put before the older half is dropped."""
_LONGEST = 4 * 2**20
_ENTRY_BYTES = 1000


class Shelf:
    """A value counts only for the very text that it was made from, so it is never out of date.

    Taking it removes it. So a transaction may change what it took, and if it fails, the value is simply gone.
    """

    def __init__(self) -> None:
        self._newer: dict[int, tuple[str, Any]] = {}
        self._older: dict[int, tuple[str, Any]] = {}
        self._used = 0

    def take(self, key: int, text: str) -> Any:
        known, value = self._newer.pop(key, self._older.pop(key, (None, None)))
        return value if known == text else None

    def put(self, key: int, text: str, value: Any) -> None:
        if len(text) > _LONGEST:
            return
        self._used += len(text) + _ENTRY_BYTES
        if self._used > _ROOM:
            self._older, self._newer, self._used = self._newer, {}, len(text)
        self._newer[key] = text, value
