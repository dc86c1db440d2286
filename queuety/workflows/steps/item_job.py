"""The job of one `for_each` item: its payload, and what its handler and its events get of the state."""

from typing import Any

from ...values import phpjson, stored_options
from ..attempt import StepAttempt
from ..run import Run, public
from .item_book import ItemBook
from .shared_state import SharedState
from .single import require_handler

ITEM_KEY = "__for_each"
LARGE_ITEMS = 100
LARGE_BYTES = 2**21
"""A step is large past that many items, or when a copy of the state for each item would pass this size."""


def is_large(run: Run, book: ItemBook) -> bool:
    count = len(book.items)
    return count > LARGE_ITEMS or (count > 1 and count * len(run.public_text) > LARGE_BYTES)


def payload(index: int, item: Any) -> dict[str, Any]:
    return {ITEM_KEY: {"item_index": index, "item": item}}


def read(payload: Any) -> tuple[int | None, Any]:
    """The index and the item. The index is None for a job that is not an item's."""
    fields = phpjson.as_map(phpjson.as_map(payload).get(ITEM_KEY))
    return stored_options.whole(fields.get("item_index")), fields.get("item")


def prepare(run: Run, book: ItemBook | None, attempt: StepAttempt) -> None:
    require_handler(attempt)
    index, item = read(attempt.payload)
    if index is None:
        attempt.problem = attempt.problem or "The job's payload does not say which item it is for."
    position = f'"item_index":{"null" if index is None else index}'
    fields = f'"item":{phpjson.encode(item)},{position}'
    if book and is_large(run, book):
        attempt.is_lean, attempt.shared, attempt.weight = True, public(run.state), 0
        attempt.input, attempt.start_context = f"{{{fields}}}", f"{{{position}}}"
    else:
        attempt.input, attempt.start_context = f'{{"state":{attempt.state_text},{fields}}}', f"{{{fields}}}"


def call(attempt: StepAttempt) -> dict[str, Any]:
    assert attempt.handler is not None
    index, item = read(attempt.payload)
    state = SharedState(attempt.shared) if attempt.is_lean else attempt.state()
    item = phpjson.normalize(item) if isinstance(item, (dict, list)) else item
    return attempt.output_of(attempt.handler.call(state, item, index))
