"""Tells which language has a handler or a queue, and what an operator can safely do about work that waits for PHP."""

import json
import re
import shlex
from functools import cached_property

from .. import store
from ..compat.bridge import RELAY, UNROUTED
from ..engine.registry import RESERVED_PREFIX
from ..jobs.dispatch import declared_options, options_of
from ..store import server
from ..values.rows import Row
from .core import Unit

WRITE_BRIDGE = "Run `queuety wordpress bridge` with your --app, and restart `wp queuety work`."

_MOST_GROUPS = 1000


class Languages:
    def __init__(self, unit: Unit, *, is_wordpress: bool = False) -> None:
        self._unit = unit
        self._is_wordpress = is_wordpress
        self.bridge = unit.ctx.bridge()

    @cached_property
    def is_wordpress(self) -> bool:
        options = f"{_prefix(self._unit)}options"
        return self._is_wordpress or bool(self.bridge.digest) or server.has_table(self._unit.tx, options)

    @cached_property
    def workers(self) -> list[tuple[set[str], set[str]]]:
        """The queues and the handlers of each live Python worker."""
        rows = store.workers.alive(self._unit.tx)
        return [(set(json.loads(row["queues"].lower())), set(json.loads(row["handlers"]))) for row in rows]

    @cached_property
    def served(self) -> set[str]:
        return {name for _, handlers in self.workers for name in handlers}

    @cached_property
    def pending(self) -> list[Row]:
        return server.pending_groups(self._unit.tx, _MOST_GROUPS)

    def is_python(self, name: str) -> bool:
        """A name like module.function is Python's even if nobody here has it."""
        if name in self._unit.registry or name in self.served:
            return True
        language = self.bridge.get(name).language
        return language == "python" if language else "." in name and "\\" not in name

    def is_python_only(self, name: str) -> bool:
        """A handler named like a PHP class is taken to exist in both languages."""
        return self.is_python(name) and "\\" not in name

    def is_php(self, name: str) -> bool:
        return not self.is_python(name) and ("\\" in name or self.is_wordpress)

    def is_for_php(self, queue: str, handler: str) -> bool:
        """Either language can run a control step, so its queue decides."""
        is_control = handler.startswith(RESERVED_PREFIX)
        return queue == UNROUTED or (self.is_php(handler) and not (is_control and self.is_pythons_queue(queue)))

    def is_pythons_job(self, queue: str, handler: str) -> bool:
        """By its name, or because no PHP worker serves its queue."""
        return self.is_python(handler) or not ("\\" in handler or self._unit.ctx.php_serves(queue) or queue == UNROUTED)

    def is_pythons_queue(self, queue: str) -> bool:
        unit = self._unit
        own = (declared_options(handler, unit.settings).queue or "default" for handler in unit.registry)
        known = {"python", unit.settings.default_queue, *own}.union(*(queues for queues, _ in self.workers))
        is_used = queue.lower() in map(str.lower, known) or bool(self._python_handlers_on(queue))
        return is_used and queue.lower() not in map(str.lower, unit.settings.php_queues)

    def advice_for_php_job(self, queue: str, handler: str) -> str:
        php_queue = next(iter(self._unit.settings.php_queues), "default")
        if queue == UNROUTED:
            both = f"`queuety work` and `wp queuety work --queue={shlex.quote(php_queue)}`"
            return f"PHP has yet to tell the options of that class. Keep {both} running."
        if self.is_pythons_queue(queue):
            own = options_of(self._unit.ctx, handler).queue
            command = move_command(handler, queue, own if own and not self.is_pythons_queue(own) else php_queue)
            return f"That queue is Python's, and no PHP worker belongs on it. Run {command}."
        at_risk = [] if self.bridge.digest else self._python_handlers_on(queue)
        first = "".join(f"Run {self.move_to_python(queue, name)}, or PHP will fail those jobs. " for name in at_risk)
        what = "It calls a PHP hook for Python. " * (handler == RELAY)
        return f"{what}{first}Start `wp queuety work --queue={shlex.quote(queue)}`: WP-Cron runs one job a tick."

    def move_to_python(self, queue: str, handler: str) -> str:
        own = options_of(self._unit.ctx, handler).queue
        return move_command(handler, queue, own if own and not self._unit.ctx.php_serves(own) else "python")

    def advice_for_hook(self, name: str) -> str:
        """For a compensation or callback that is owed."""
        if self.is_python(name) or not self.is_php(name):
            return f"Start a worker whose app registers {name} with @app.hook."
        if not self.bridge.digest:
            return f"Python can have {name} called in PHP only through the bridge. {WRITE_BRIDGE}"
        if self.bridge.may_call(name):
            return f"Keep `queuety work` and `wp queuety work` running: Python has PHP call {name}."
        if self.bridge.get(name).language is None:
            return f"Neither the site nor a running Python worker has {name}. Restore it in one of them."
        return (
            f"The bridge calls only classes that were written for the plugin. Have {name} implement "
            "Queuety\\Contracts\\Compensation, or give a callback's handle() the parameter type Queuety\\Batch or "
            "Queuety\\Job. Then restart `wp queuety work`."
        )

    def _python_handlers_on(self, queue: str) -> list[str]:
        names = (group["handler"] for group in self.pending if group["queue"].lower() == queue.lower())
        return list(filter(self.is_python_only, names))


def for_this_site(unit: Unit, advice: str) -> str:
    """On a network, the commands in a piece of advice must name any site but the first."""
    parts = re.fullmatch(r"(.*?)(\d+)_", _prefix(unit))
    if parts is None or "`" not in advice or not server.has_table(unit.tx, f"{parts[1]}blogs"):
        return advice
    for number, domain, path in store.bridge.sites(unit.tx, f"{parts[1]}blogs"):
        if number == int(parts[2]):
            advice = advice.replace("`queuety ", f"`queuety --site={number} ")
            return advice.replace("`wp ", f"`wp --url={shlex.quote(domain + path)} ")
    return advice


def _prefix(unit: Unit) -> str:
    return unit.tx.names["py_schema"].removesuffix(f"{unit.settings.table_prefix}py_schema")


def move_command(handler: str, source: str, target: str) -> str:
    return f"`{shlex.join(['queuety', 'wordpress', 'move', handler, f'--from={source}', f'--to={target}'])}`"
