"""`app.wordpress`: the bridge to a site's PHP, and the sites of a network."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .. import store
from ..compat.wordpress import bridge_file
from ..jobs.dispatch import declared_options
from ..runtime.core import Unit
from ..store import server
from ..store.tx import Tx
from ..values import limits
from ..values.errors import ConfigurationError, InvalidArgument
from ..values.options import JobOptions
from ..worker.network import NetworkWorker
from ..worker.worker import Worker
from .hub import Namespace

_PER_COMMIT = 500


class NetworkSite(NamedTuple):
    id: int
    url: str
    """As WP-CLI's --url takes it."""


class WordPress(Namespace):
    @property
    def site(self) -> int | None:
        """The id of the site in its network. In a handler, that of the site which it is running for."""
        site = self._hub.configuration.site
        return site.number if site else None

    @property
    def bridge_path(self) -> Path | None:
        """Where the bridge belongs, if wp-config.php tells."""
        site = self._hub.configuration.site
        return site.mu_plugins / bridge_file.FILE_NAME if site and site.mu_plugins else None

    def bridge(self) -> str:
        """The source of the must-use plugin that gives each of the app's handlers a class in PHP."""
        chosen = self._hub.configuration
        php_queues, handlers = {"default", *map(str.lower, chosen.settings.php_queues)}, []
        for handler in self._hub.registry:
            options = declared_options(handler, chosen.settings).over(JobOptions(queue="default"))
            if handler.kind in ("job", "step", "item") and (options.queue or "").lower() in php_queues:
                raise InvalidArgument(
                    f"{handler.name} is on the queue '{options.queue}', which PHP serves. "
                    'Give it queue="python", or use --wp-config, which makes that the default.'
                )
            handlers.append(bridge_file.Exposed(handler.name, handler.kind, options))
        tables = {base: name.removeprefix(chosen.prefix) for base, name in chosen.tables.items()}
        return bridge_file.render(handlers, tables, sorted(php_queues))

    def write_bridge(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the bridge to the site's must-use plugins, or to this file or folder. No page sees half of it."""
        target, source = self.bridge_path if path is None else Path(path), self.bridge()
        if target is None:
            raise ConfigurationError("The site's mu-plugins folder is not known. Give --wp-config, or --output.")
        if target.suffix != ".php":
            target /= bridge_file.FILE_NAME
        draft = target.with_suffix(f".{os.getpid()}.tmp")
        try:
            if target.exists() and not bridge_file.digest_in(target.read_text("utf-8", "replace")):
                raise InvalidArgument(f"{target} exists, and is not a bridge. Move it, or give another --output.")
            target.parent.mkdir(exist_ok=True)
            draft.write_text(source, encoding="utf-8")
            draft.chmod(0o644)  # The web server's user must read it, whatever our umask.
            draft.replace(target)
        except OSError as error:
            raise ConfigurationError(f"Cannot write {target}: {error.strerror}.") from None
        return target

    def move(self, handler: str, source: str, target: str) -> int:
        """Move a handler's pending jobs from one queue to another, and return how many."""
        source, target = (limits.text(name, "queue name", limits.QUEUE) for name in (source, target))
        if source.lower() == target.lower():
            raise InvalidArgument(f"The jobs are on the queue '{source}' already.")

        def move_some(unit: Unit) -> int:
            jobs = store.bridge.lock_pending(unit.tx, source, handler, _PER_COMMIT)
            unit.changes.job_updates |= {job.id: {"queue": target} for job in jobs}
            return len(jobs)

        return sum(iter(partial(self._runtime.transact, move_some), 0))

    def sites(self) -> list[NetworkSite]:
        """The live sites of the network that have the plugin's tables."""
        chosen = self._hub.configuration
        if (site := chosen.site) is None or site.number is None:
            raise ConfigurationError("This is no WordPress network. Give the --wp-config of one that has MULTISITE on.")
        blogs, jobs = f"{site.network_prefix}blogs", chosen.tables["jobs"].removeprefix(chosen.prefix)

        def look(tx: Tx) -> list[NetworkSite]:
            tables = server.table_names(tx)
            if blogs.lower() not in tables:
                raise ConfigurationError(f"The network's table {blogs} does not exist. Check --prefix.")
            return [
                NetworkSite(number, domain + path)
                for number, domain, path in store.bridge.sites(tx, blogs)
                if any(f"{site.network_prefix}{part}{jobs}".lower() in tables for part in _prefix_parts(number))
            ]

        return self._runtime.db.read(look, check_schema=False)

    def worker(self, queue: str | Sequence[str] | None = None, **options: Any) -> NetworkWorker:
        """One worker for all the sites of the network. It takes the options of `app.worker`, which hold for each."""

        def for_site(number: int) -> Worker:
            return Worker(self._hub.serving(number).runtime, queue, handle_signals=False, **options)

        queues = Worker(self._runtime, queue, **options).queues
        return NetworkWorker(queues, lambda: [site.id for site in self.sites()], for_site)


def _prefix_parts(number: int) -> tuple[str, ...]:
    """The first site has no number in its tables' names, unless the network began as WordPress MU."""
    return ("", "1_") if number == 1 else (f"{number}_",)
