"""What the mode of a `for_each` step asks of its items, and the result that they add up to."""

from typing import Any, NamedTuple

from ...values import stored_options
from .item_book import Entry, ItemBook

MODES = ("all", "first_success", "quorum", "settled")


class Goal(NamedTuple):
    mode: str
    quorum: Any
    """As it is stored, since the result repeats it."""

    def is_met(self, book: ItemBook, *, with_success_of: int | None = None) -> bool:
        counted = book.succeeded + (with_success_of is not None)
        if self.mode == "settled":
            counted += len(book.failures) - (with_success_of in book.failures)
        return counted >= self._needed(book)

    def is_impossible(self, book: ItemBook) -> bool:
        return self.mode != "settled" and len(book.items) - len(book.failures) < self._needed(book)

    def aggregate(self, book: ItemBook, results: dict[int, Entry]) -> dict[str, Any]:
        failures = [book.failures[index] for index in sorted(book.failures) if index not in results]
        return {
            "mode": self.mode,
            "quorum": self.quorum,
            "total": len(book.items),
            "succeeded": len(results),
            "failed": len(failures),
            "settled": True,
            "winner": book.winner(results),
            "results": [results[index] for index in sorted(results)],
            "failures": failures,
        }

    def _needed(self, book: ItemBook) -> int:
        if self.mode == "quorum":
            return stored_options.whole(self.quorum, 1) or 1
        return 1 if self.mode == "first_success" else len(book.items)
