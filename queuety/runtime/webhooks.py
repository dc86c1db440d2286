"""The task that sends one webhook."""

import logging

from .. import store
from ..engine.retry import RetryPolicy
from ..values.rows import Task
from .core import Runtime
from .tasks import Later

log = logging.getLogger("queuety")

RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 3 * 3600)
_LONGEST_RETRY_AFTER = 24 * 3600


def deliver(runtime: Runtime, task: Task) -> Later | None:
    from .posting import post  # The HTTP client is slow to import, and few processes need it.

    url = runtime.db.read(lambda tx: store.webhooks.url_of(tx, task.subject or 0))
    failure = None if url is None else post(url, task.payload.encode(), task.id, runtime.settings)
    if failure is None:
        return None
    delay = RetryPolicy(len(RETRY_SECONDS) + 1, RETRY_SECONDS).delay(task.attempts + 1, final=failure.is_final)
    if delay is None:
        log.error("Webhook #%s is given up: %s", task.subject, failure.cause)
        return None
    seconds = max(delay, min(failure.retry_after, _LONGEST_RETRY_AFTER))
    log.warning("Webhook #%s will be sent again in %d s: %s", task.subject, seconds, failure.cause)
    return Later(task._replace(attempts=task.attempts + 1), seconds)
