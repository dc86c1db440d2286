"""Pages by id, newest first. A search that no index serves stops at a time limit, with a cursor to go on from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
    """`candidates(before, limit)` gives ids, and `matching(ids, limit)` the rows among them. Both are newest first."""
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


def search_named(
    candidates: Callable[[int, int], list[int]],
    matching: Callable[..., list[Row]],
    typed: str | None,
    before: int | None,
    size: int = PAGE_SIZE,
) -> Page[Row]:
    """Rows with `typed` in their name. `#94` is the row with that id, and `94` is that row and then the others."""
    row_id = id_in(typed)
    first = matching([row_id], 1) if row_id and before is None else []
    if typed and row_id and typed.startswith("#"):
        return Page(first)
    page = search(candidates, partial(matching, name=typed), before, size)
    return page.with_items(first + [row for row in page.items if row["id"] != row_id])


def id_in(typed: str | None) -> int | None:
    found = re.fullmatch(r"#?\s*([0-9]{1,18})", typed or "")
    return int(found[1]) if found else None
