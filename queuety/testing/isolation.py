"""Points an app at a throwaway database, and back again."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Engine

from ..api.configuration import Overrides
from ..app import Queuety
from ..values import clock
from .sandbox import Sandbox


@contextmanager
def isolated(app: Queuety | None = None, *, database: str | Engine | None = None) -> Iterator[Sandbox]:
    """Run `app`, or a new one, on an empty SQLite file. On exit its own database and the real time are back.

    Its handlers stay registered, and its own database is never opened. A `database` that you give is used in
    place of the file, and is not emptied.
    """
    app = Queuety() if app is None else app
    own = app._hub.overrides
    with TemporaryDirectory(prefix="queuety-") as folder, clock.restored(), ExitStack() as stack:
        file = URL.create("sqlite", database=str(Path(folder, "queuety.db"))).render_as_string()
        settings = _queue_of_site(own) | dict(own.settings)
        framework = own.framework and stack.enter_context(own.framework.sandboxed(database or file))
        named = None if framework else database or file
        app._hub.reset(Overrides(named, own.prefix, settings=settings, has_no_site=True, framework=framework))
        try:
            app.install()
            app.schedules.sync()
            yield Sandbox(app)
        finally:
            app._hub.reset(own)


def _queue_of_site(own: Overrides) -> dict[str, str]:
    """A site's wp-config.php is not read, as tests seldom have it. Its default queue still applies."""
    on_site = own.wp_config is not None and "QUEUETY_DEFAULT_QUEUE" not in os.environ
    return {"default_queue": "python"} if on_site else {}
