"""The `webhooks` table."""

from datetime import datetime

from ..values.rows import Row
from .tx import Tx


def add(tx: Tx, event: str, url: str, now: datetime) -> int:
    return tx.insert("webhooks", {"event": event, "url": url, "created_at": now})


def remove(tx: Tx, webhook_id: int) -> bool:
    return tx.execute("DELETE FROM {webhooks} WHERE id = ?", webhook_id) > 0


def url_of(tx: Tx, webhook_id: int) -> str | None:
    url: str | None = tx.value("SELECT url FROM {webhooks} WHERE id = ?", webhook_id)
    return url


def every(tx: Tx) -> list[Row]:
    return tx.rows("SELECT * FROM {webhooks} ORDER BY id")
