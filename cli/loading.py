"""The options that every command takes, and the app that they lead to."""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import click

import queuety
from queuety.values.passwords import without_passwords

from .errors import ImportFailed

if TYPE_CHECKING:
    from queuety import Queuety

C = TypeVar("C", bound=click.Command)

_GIVEN = "queuety.options"
_OPTIONS: dict[str, dict[str, Any]] = {
    "--app": {"metavar": "MODULE:NAME", "help": "The app with your handlers. [env: QUEUETY_APP]"},
    "--database": {"metavar": "URL", "help": "By default ./queuety.db. [env: QUEUETY_DATABASE_URL]"},
    "--prefix": {"metavar": "TEXT", "help": "By default wp_. [env: QUEUETY_PREFIX]"},
    "--wp-config": {"type": click.Path(readable=False), "help": "A WordPress site. [env: QUEUETY_WP_CONFIG]"},
    "--site": {"metavar": "N", "type": click.IntRange(min=1), "help": "A site of a WordPress network."},
}


def add_global_options(command: C) -> C:
    """Let a command, and all those under it, take the options that choose the app and its database."""
    taken = {flag for parameter in command.params for flag in parameter.opts}
    command.params += [
        click.Option([flag], expose_value=False, callback=_remember, **details)
        for flag, details in _OPTIONS.items()
        if flag not in taken
    ]
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        add_global_options(inner)
    return command


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if value == "" and option.name != "prefix":
        raise click.BadParameter("It is empty. Is a shell variable unset?")
    if value is not None:
        ctx.meta.setdefault(_GIVEN, {})[option.name] = value


def app_name() -> str | None:
    """What `--app` names, else the program that runs this command (as click's `obj`), else the environment."""
    ctx = click.get_current_context()
    given: dict[str, str] = ctx.meta.get(_GIVEN, {})
    return given.get("app") or ctx.obj or os.environ.get("QUEUETY_APP") or None


def source_folders() -> list[Path]:
    """Where the app's code is, as far as can be told without importing it."""
    name = sys.argv[0] if click.get_current_context().obj else app_name() or ""
    file = name.partition(".py:")[0].removesuffix(".py") + ".py"
    beside = Path(file).resolve().parent if Path(file).is_file() else Path.cwd()
    return [Path.cwd()] if beside.is_relative_to(Path.cwd()) else [Path.cwd(), beside]


def location_flags() -> list[str]:
    """The flags that were given, for a command to suggest. A URL's password is left out."""
    given = click.get_current_context().meta.get(_GIVEN, {})
    return [without_passwords(f"--{name.replace('_', '-')}={value}") for name, value in given.items()]


def load_app() -> "Queuety":
    """The user's app, else one with no handlers, with the flags applied. It is closed when the command ends."""
    ctx, name = click.get_current_context(), app_name()
    app = _find_app(name) if name else queuety.Queuety()
    app.configure(**{key: value for key, value in ctx.meta.get(_GIVEN, {}).items() if key != "app"})
    ctx.call_on_close(app.close)
    return app


class AppCommand(click.Command):
    """A command whose function also gets the argument `app`."""

    def invoke(self, ctx: click.Context) -> Any:
        ctx.params["app"] = ctx.invoke(load_app)
        return super().invoke(ctx)


class AppGroup(click.Group):
    command_class = AppCommand


def _find_app(name: str) -> "Queuety":
    place, _, attribute = name.rpartition(":") if ":" in name and not name.endswith(".py") else (name, "", "")
    module = _import(place)
    apps = {key: value for key, value in vars(module).items() if isinstance(value, queuety.Queuety)}
    if not attribute and len(set(apps.values())) == 1:
        return next(iter(apps.values()))
    if (attribute or "app") in apps:
        return apps[attribute or "app"]
    hint = f"Use --app {place}:{next(iter(apps))}." if apps else "Add `app = Queuety()` to it."
    raise click.ClickException(f"{place} has no Queuety app named {attribute or 'app'!r}. {hint}")


def _import(place: str) -> ModuleType:
    folder, name = Path.cwd(), place
    if place.endswith(".py"):
        file = Path(place).absolute()
        folder, name = file.parent, file.stem
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}"
    if not name or name.startswith("."):
        raise click.UsageError("--app takes a module and a name, as in tasks:app.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return import_module(name)
    except SystemExit as error:
        raise ImportFailed(
            f"Importing {name} failed: it called sys.exit({'' if error.code is None else repr(error.code)})."
            ' Code that is only for running it as a script belongs under `if __name__ == "__main__":`.',
            _users_frames(error),
        ) from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise click.ClickException(f"There is no module {name!r} in {folder} or on Python's path.") from None
        raise ImportFailed(f"Importing {name} failed: {type(error).__name__}: {error}", _users_frames(error)) from None


def _users_frames(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)[2:]
    return "".join(traceback.format_list([frame for frame in frames if not frame.filename.startswith("<frozen")]))
