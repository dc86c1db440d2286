"""Which database, tables and settings an app uses. Code outranks the environment, which outranks wp-config.php."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from ..store.address import Address, address_of
from ..store.framework import Framework
from ..store.install import script, table_names
from ..values import limits
from ..values.errors import ConfigurationError
from ..values.options import BACKOFFS
from ..values.settings import Settings, chosen_in

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from ..compat.wordpress import Site

DEFAULT_DATABASE = "sqlite:///queuety.db"
DEFAULT_PREFIX = "wp_"

_DEFAULTS = Settings()
_SWITCHES = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False}


@dataclass(frozen=True)
class Overrides:
    """What the code and the flags have set. None means not set."""

    database: "str | Engine | None" = field(default=None, repr=False)
    prefix: str | None = None
    wp_config: str | PathLike[str] | None = None
    site: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    has_no_site: bool = False
    """Whether to ignore QUEUETY_WP_CONFIG."""
    framework: Framework | None = None
    """Supplies the database, unless `database` or `wp_config` is set."""

    @property
    def is_strict(self) -> bool:
        return bool((_from_environment() | dict(self.settings)).get("strict"))

    def updated(self, *, settings: Settings | None, **given: Any) -> "Overrides":
        given = {name: value for name, value in given.items() if value is not None}
        if "wp_config" in given:
            given.setdefault("database", None)
        if not isinstance(settings, Settings | None):
            raise ConfigurationError(f"settings= takes queuety.Settings(...), not {type(settings).__name__}.")
        return replace(self, **given, settings={**self.settings, **chosen_in(settings or _DEFAULTS)})


@dataclass(frozen=True)
class Configuration:
    database: "str | Engine" = field(repr=False)
    """The URL, password included, or the engine."""
    prefix: str
    tables: Mapping[str, str]
    """Base name to full name."""
    settings: Settings
    site: "Site | None"
    """The WordPress site that the rest came from, if one was given."""
    is_sites_database: bool = False
    framework: Framework | None = field(default=None, repr=False)
    """Set if the database is the framework's."""

    @property
    def address(self) -> Address:
        """The parts of the database's URL. As text, it has no password."""
        return address_of(self.database)

    def schema(self) -> str:
        """The statements that create these tables on MySQL and MariaDB."""
        return script(self.tables)


def resolve(overrides: Overrides) -> Configuration:
    database, wp_config = overrides.database, overrides.wp_config
    framework = None
    if database is None and wp_config is None:
        framework = overrides.framework
        database = framework.database() if framework else os.environ.get("QUEUETY_DATABASE_URL") or None
    if wp_config is None and not overrides.has_no_site:
        wp_config = os.environ.get("QUEUETY_WP_CONFIG") or None
    prefix = os.environ.get("QUEUETY_PREFIX") if overrides.prefix is None else overrides.prefix
    site, from_site = None, database is None and wp_config is not None
    if wp_config is not None:
        from ..compat.wordpress import read_site

        site = read_site(wp_config, site=overrides.site, prefix=prefix, need_database=database is None)
        database, prefix = database or site.url(), site.prefix
    elif overrides.site is not None:
        raise ConfigurationError("--site chooses a site of a WordPress network, so it needs --wp-config.")
    prefix = DEFAULT_PREFIX if prefix is None else prefix
    settings = Settings(
        **chosen_in(site.settings if site else _DEFAULTS) | _from_environment() | dict(overrides.settings)
    )
    _check(settings)
    tables = table_names(prefix, settings)
    return Configuration(database or DEFAULT_DATABASE, prefix, tables, settings, site, from_site, framework)


def _from_environment() -> dict[str, Any]:
    """Each setting that is not a mapping can be given as QUEUETY_<NAME>."""
    values: dict[str, Any] = {}
    for each in fields(Settings):
        variable, kind = f"QUEUETY_{each.name.upper()}", str(each.type)
        if (text := os.environ.get(variable)) is None or "Mapping" in kind:
            continue
        try:
            if "tuple" in kind:
                values[each.name] = tuple(filter(None, map(str.strip, text.split(","))))
            elif "bool" in kind:
                values[each.name] = _SWITCHES[text.strip().lower()]
            else:
                values[each.name] = float(text) if "float" in kind else int(text) if "int" in kind else text
        except (KeyError, ValueError):
            raise ConfigurationError(
                f"{variable} must be {'true or false' if 'bool' in kind else 'a number'}."
            ) from None
    return values


def _check(settings: Settings) -> None:
    for each in fields(Settings):
        kind, value = str(each.type), getattr(settings, each.name)
        if "tuple" in kind and isinstance(value, str):
            raise ConfigurationError(f"The setting {each.name} is a tuple of names, such as ({value!r},).")
        if "Mapping" in kind and not isinstance(value, Mapping):
            raise ConfigurationError(f"The setting {each.name} must be a dict.")
        if ("int" in kind or "float" in kind) and not (value is None and "None" in kind):
            for number in value.values() if "Mapping" in kind else [value]:
                if not isinstance(number, int | float) or math.isnan(number):
                    raise ConfigurationError(f"The setting {each.name} takes numbers, not {number!r:.40}.")
    for name in ("lease_seconds", "poll_interval", "read_timeout", "webhook_timeout"):
        if not 0 < getattr(settings, name) <= 86400:
            raise ConfigurationError(f"The setting {name} must be above 0 seconds, and at most a day.")
    if not 0 <= settings.retention_days <= limits.SECONDS // 86400 and settings.auto_purge:
        raise ConfigurationError(f"The setting retention_days must be from 0 to {limits.SECONDS // 86400}.")
    if settings.retry_backoff not in BACKOFFS:
        raise ConfigurationError(f"The setting retry_backoff must be one of {', '.join(BACKOFFS)}.")
