"""`app.webhooks`: URLs that are told when jobs end and workflows fail."""

import builtins
from dataclasses import dataclass
from datetime import datetime

from .. import store
from ..values import clock, limits, webhooks
from ..values.errors import InvalidArgument
from ..values.webhooks import EVENTS
from .checks import row_id
from .hub import Namespace


@dataclass(frozen=True)
class Webhook:
    """A row of `webhooks`."""

    id: int
    event: str
    url: str
    """With any password masked."""
    created_at: datetime


class Webhooks(Namespace):
    def add(self, event: str, url: str) -> int:
        """Have workers POST each such event to an http or https URL, and return the webhook's id."""
        if event not in EVENTS:
            raise InvalidArgument(f"There is no event {event!r:.80}. Use {', '.join(EVENTS)}.")
        url = limits.text(url, "URL", webhooks.LONGEST_URL)
        webhooks.http_url(url)
        webhook_id = self._runtime.transact(lambda unit: store.webhooks.add(unit.tx, event, url, unit.now))
        self._runtime.caches.webhooks.forget()
        return webhook_id

    def remove(self, webhook_id: int) -> bool:
        """Remove a webhook, with whatever is still to be sent to it, and tell whether there was one."""
        existed = self._runtime.db.write(lambda tx: store.webhooks.remove(tx, row_id(webhook_id)))
        self._runtime.caches.webhooks.forget()
        return existed

    def list(self) -> builtins.list[Webhook]:
        rows = self._runtime.db.read(store.webhooks.every)
        return [
            Webhook(row["id"], row["event"], webhooks.without_password(row["url"]), clock.all_aware(row)["created_at"])
            for row in rows
        ]
