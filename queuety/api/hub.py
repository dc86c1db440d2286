"""What the parts of one app share: its handlers, and a runtime that is made when first needed."""

import threading
from dataclasses import replace
from typing import Any, Protocol

from ..engine.mistakes import Watch
from ..engine.registry import Registry
from ..runtime.core import Runtime
from ..store.database import Database
from ..store.joining import JoiningDatabase
from ..values.reporting import current_call
from ..worker.kinds import TASK_HANDLERS
from .configuration import Configuration, Overrides, resolve


class Hub:
    def __init__(self) -> None:
        self.registry = Registry()
        self.overrides = Overrides()
        self._configuration: Configuration | None = None
        self._runtime: Runtime | None = None
        self._worker_runtime: Runtime | None = None
        self._lock = threading.RLock()
        self._sites: dict[int, Hub] = {}

    def on_site(self, number: int) -> "Hub":
        """The same handlers on another site of the network."""
        hub = Hub()
        hub.registry, hub.overrides = self.registry, replace(self.overrides, site=number)
        return hub

    def serving(self, number: int) -> "Hub":
        """Like `on_site`, but kept for the site's worker, and closed with this hub."""
        with self._lock:
            if number not in self._sites:
                self._sites[number] = self.on_site(number)
            return self._sites[number]

    def _current_site(self) -> "Hub | None":
        """The hub of the site whose job is calling, if any. Inside that job, the app uses that site's tables."""
        runtime = getattr(current_call.get(None), "_runtime", None)
        return next((hub for hub in list(self._sites.values()) if runtime and hub._runtime is runtime), None)

    def configure(self, **given: Any) -> None:
        self.reset(self.overrides.updated(**given))

    def reset(self, overrides: Overrides) -> None:
        with self._lock:
            self.close()
            self.overrides, self._configuration = overrides, None

    @property
    def configuration(self) -> Configuration:
        if self._sites and (site := self._current_site()):
            return site.configuration
        with self._lock:
            if self._configuration is None:
                self._configuration = resolve(self.overrides)
            return self._configuration

    @property
    def runtime(self) -> Runtime:
        if self._sites and (site := self._current_site()):
            return site.runtime
        if runtime := self._runtime:
            return runtime
        with self._lock:
            if self._runtime is None:
                self._runtime = self._new_runtime(for_worker=False)
            return self._runtime

    @property
    def worker_runtime(self) -> Runtime:
        """A runtime that never joins the framework's transactions, so a handler's rollback keeps its spending."""
        if self.configuration.framework is None:
            return self.runtime
        with self._lock:
            if self._worker_runtime is None:
                self._worker_runtime = self._new_runtime(for_worker=True)
            return self._worker_runtime

    def _new_runtime(self, *, for_worker: bool) -> Runtime:
        chosen = self.configuration
        place = chosen.database, chosen.prefix, chosen.settings
        database = JoiningDatabase(*place, chosen.framework, for_worker) if chosen.framework else Database(*place)
        return Runtime(database, self.registry, chosen.settings, TASK_HANDLERS)

    def watch(self) -> Watch:
        """A context that collects the likely mistakes in what a caller passes."""
        return Watch(self.registry, self.runtime.settings.strict)

    def watch_definition(self) -> Watch:
        """Like `watch`, but needs no runtime: definitions are built on import, before the database is chosen."""
        return Watch(self.registry, self.overrides.is_strict)

    def warn(self, message: str) -> str:
        """Report a likely mistake in a definition, and return the message."""
        self.watch_definition().add(message)
        return message

    def close(self) -> None:
        with self._lock:
            for runtime in filter(None, (self._worker_runtime, self._runtime)):
                runtime.caches.executions.close()
                runtime.db.close()
            self._runtime = self._worker_runtime = None
            while self._sites:
                self._sites.popitem()[1].close()


class Namespace:
    """A part of an app's interface, such as `app.jobs`."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    @property
    def _runtime(self) -> Runtime:
        return self._hub.runtime


class App(Protocol):
    """What this package needs of `Queuety`, which imports it."""

    _hub: Hub
