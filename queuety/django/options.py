"""Reads Django's setting `QUEUETY`."""

from dataclasses import fields
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS

from ..values.settings import Settings


class ProjectOptions(NamedTuple):
    database: str
    prefix: str | None
    dashboard_permission: str | None
    settings: Settings


def options() -> ProjectOptions:
    given = dict(getattr(settings, "QUEUETY", {}))
    alias, prefix = given.pop("DATABASE", DEFAULT_DB_ALIAS), given.pop("PREFIX", None)
    permission = given.pop("DASHBOARD_PERMISSION", None)
    if alias not in settings.DATABASES:
        raise ImproperlyConfigured(f"QUEUETY['DATABASE'] must be a key of DATABASES: {', '.join(settings.DATABASES)}.")
    if unknown := given.keys() - {each.name.upper() for each in fields(Settings)}:
        raise ImproperlyConfigured(
            f"QUEUETY has no option {', '.join(sorted(unknown))}. It takes DATABASE, PREFIX, DASHBOARD_PERMISSION "
            "and Queuety's settings, in upper case."
        )
    return ProjectOptions(alias, prefix, permission, Settings(**{name.lower(): value for name, value in given.items()}))
