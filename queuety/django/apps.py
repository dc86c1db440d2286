"""Sets the app up from the setting `QUEUETY`, finds each app's tasks, and installs the tables on `migrate`."""

from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core import checks
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules

from . import app
from .checks import sqlite_locking
from .database import DjangoDatabase
from .options import options
from .renewal import Renewal


class QueuetyConfig(AppConfig):
    name = "queuety.django"
    label = "queuety"

    def ready(self) -> None:
        chosen = options()
        self.alias, self.database = chosen.database, DjangoDatabase(chosen.database)
        app._hub.configure(framework=self.database, prefix=chosen.prefix, settings=chosen.settings)
        app._hub.registry.middleware.insert(0, Renewal())
        connection_created.connect(self._follow_test_database)
        post_migrate.connect(self._install, sender=self)
        checks.register(sqlite_locking)
        autodiscover_modules("tasks")
        if any(each["BACKEND"].startswith(f"{self.name}.") for each in getattr(settings, "TASKS", {}).values()):
            from .backend.discovery import register_tasks_of_other_backends

            register_tasks_of_other_backends()

    def _install(self, *, using: str, verbosity: int, **rest: Any) -> None:
        if using == self.alias and (created := app.install()) and verbosity and "stdout" in rest:
            rest["stdout"].write(f"Created {len(created)} tables for Queuety.")

    def _follow_test_database(self, *, connection: BaseDatabaseWrapper, **_: Any) -> None:
        """Test runners change the database's name in the settings, and send no other signal."""
        if connection.alias == self.alias and app._hub.overrides.framework is self.database and self.database.has_moved:
            app._hub.reset(app._hub.overrides)
