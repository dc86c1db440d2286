"""Pages by id, newest first. A search that no index serves looks for a while, and says how far it got."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ...values import clock, limits
from ...values.rows import Row

T = TypeVar("T")
U = TypeVar("U")

PAGE_SIZE = 50
SEARCH_SECONDS = 0.1
_IDS_PER_TRY = 1000


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: int | None = None
    """The `before` of the following page."""
    is_partial: bool = False
    """The search ran out of time before the page was full."""

    def with_items(self, items: list[U]) -> "Page[U]":
        return Page(items, self.next, self.is_partial)


def search(
    candidates: Callable[[int, int], list[int]],
    matching: Callable[[Sequence[int], int], list[Row]],
    before: int | None,
    size: int = PAGE_SIZE,
) -> Page[Row]:
    """`candidates(before, limit)` gives ids, and `matching(ids, limit)` the rows among them. Both go downwards."""
    began, cursor, step = clock.monotonic(), limits.ID if before is None else before, size + 1
    found: list[Row] = []
    while True:
        ids = candidates(cursor, step)
        found += matching(ids, size + 1 - len(found))
        if len(found) > size:
            return Page(found[:size], found[size - 1]["id"])
        if len(ids) < step:
            return Page(found)
        cursor, step = ids[-1], min(step * 4, _IDS_PER_TRY)
        if clock.monotonic() - began > SEARCH_SECONDS:
            return Page(found, cursor, is_partial=True)
