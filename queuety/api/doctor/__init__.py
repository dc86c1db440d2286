"""`app.doctor`: finds what would keep work from being done, and says how to mend it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from ...runtime.core import Unit
from ...runtime.languages import for_this_site
from ...store import install
from ...store.tx import Tx
from ...values.errors import QueuetyError
from ...worker.reconciler.findings import survey
from ..hub import Namespace
from ..wordpress import WordPress
from . import bridge, database, handlers
from .check import Check, or_ok, some
from .work import WorkChecks

__all__ = ["Check", "Doctor"]


class Doctor(Namespace):
    def run(self, *, fix: bool = False) -> list[Check]:
        """Make every check. With `fix`, also create missing tables and mend stranded runs."""
        return _in_stages(config=self._config(), server=self._server(), sites=self._sites(fix))

    def warnings(self) -> list[Check]:
        """The few quick checks that are worth making whenever a worker starts."""

        def look(unit: Unit) -> list[Check]:
            work = self._work_checks(unit)
            found = [
                *database.zone(unit.tx),
                *work.declared_on_php_queues(),
                *bridge.check(self._hub, work.languages.bridge),
            ]
            return [each for each in found if each.result != "ok"]

        return self._runtime.read(look)

    def _sites(self, fix: bool) -> Iterator[Check]:
        """Every site of a network, unless one was chosen."""
        wordpress = WordPress(self._hub)
        if wordpress.site is None or self._hub.overrides.site is not None:
            yield from self._one_site(fix)
            return
        sites = wordpress.sites()
        if not sites:
            yield Check("sites", "error", "No site of the network has the plugin's tables.", "Activate the plugin.")
        for site in sites:
            with closing(self._hub.on_site(site.id)) as hub:
                found = [each for each in Doctor(hub)._one_site(fix) if each.result != "ok"]
            named = (replace(each, message=f"Site {site.id}: {each.message}") for each in found)
            yield from or_ok(named, "sites", f"Site {site.id} ({site.url}) passes every check.")

    def _one_site(self, fix: bool) -> list[Check]:
        return _in_stages(schema=self._schema(fix), runs=self._work(fix))

    def _config(self) -> Iterator[Check]:
        if (site := self._hub.configuration.site) is None:
            return
        if site.unread:
            problem = f"Part of {site.path} cannot be followed without PHP: {some(site.unread)}."
            advice = "If that code defines QUEUETY_* constants, move them out of it. `queuety config` shows the result."
            yield Check("config", "warning", problem, advice)
        else:
            yield Check("config", "ok", f"Read {site.path}. The prefix is {site.prefix}.")

    def _server(self) -> Iterator[Check]:
        def look(tx: Tx) -> list[Check]:
            if not tx.dialect.is_server:
                return [database.version(tx)]
            return [
                database.version(tx),
                *or_ok(database.zone(tx), "zone", "The server's time zone is UTC."),
                *or_ok(database.settings(tx), "settings", "The server's settings and clock are fit for a queue."),
            ]

        yield from self._runtime.db.read(look, check_schema=False)

    def _schema(self, fix: bool) -> Iterator[Check]:
        db = self._runtime.db
        # Whatever connects first creates our own tables, and on SQLite all, so their absence is no fault.
        needs_install = db.dialect.is_server and any(
            not base.startswith("py_") for base in db.read(install.missing, check_schema=False)
        )
        if needs_install and fix:
            yield Check("schema", "fixed", f"Created {some(db.install())}.")
        found = db.read(lambda tx: list(database.schema(tx)), check_schema=not needs_install)
        yield from or_ok(found, "schema", f"All {len(db.names)} tables have their columns and indexes.")

    def _work(self, fix: bool) -> Iterator[Check]:
        def look(unit: Unit) -> list[Check]:
            work = self._work_checks(unit)
            exposed = (*work.declared_on_php_queues(), *work.pending_on_php_queues())
            return [
                *or_ok(
                    work.unserved(), "workers", f"No job lacks a worker. Python workers: {len(work.languages.workers)}."
                ),
                *or_ok(exposed, "queues", "No Python-only job is on a queue that PHP serves."),
                *bridge.check(self._hub, work.languages.bridge),
                *work.php_steps_without_options(),
                *or_ok(work.owed_hooks(), "hooks", "No hook or callback lacks a worker."),
                *or_ok(
                    handlers.missing(unit, work.languages), "handlers", "No unfinished work needs a missing handler."
                ),
                *or_ok(database.old_rows(unit), "retention", "Old rows are not piling up."),
                *or_ok(stranded, "runs", "Nothing is stranded."),
            ]

        stranded = [
            Check(
                "runs", "fixed" if each.mended else "warning" if each.php_only else "error", each.problem, each.advice
            )
            for each in survey(self._runtime, fix=fix)
        ]
        yield from self._runtime.read(lambda unit: [_for_site(unit, each) for each in look(unit)])

    def _work_checks(self, unit: Unit) -> WorkChecks:
        return WorkChecks(unit, is_wordpress=bool(self._hub.configuration.site))


def _for_site(unit: Unit, check: Check) -> Check:
    return replace(check, fix=for_this_site(unit, check.fix))


def _in_stages(**stages: Iterator[Check]) -> list[Check]:
    checks: list[Check] = []
    for name, stage in stages.items():
        try:
            checks.extend(stage)
        except QueuetyError as error:
            checks.append(Check(name, "error", str(error)))
        if any(each.result == "error" and each.check == name for each in checks):
            break  # Each stage needs the one before it.
    return checks
