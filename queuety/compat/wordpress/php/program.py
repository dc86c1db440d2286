"""Follows a settings file up to the point where it starts WordPress."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ....values.errors import ConfigurationError, InvalidArgument
from ....values.textfile import read_bytes
from . import calls, operators, statements, syntax, variables
from .interpreter import Interpreter, LimitExceeded, PathEnded
from .values import MAX_STRING, from_text

_RULES = syntax.RULES | variables.RULES | operators.RULES | statements.RULES | calls.RULES
_WITHOUT_THE_FILE = "Leave the file out, and give --database and --prefix instead."


def evaluate(path: Path, environ: Mapping[str, str], wordpress: Path | None) -> Interpreter:
    """The state when WordPress starts. `wordpress` is the folder of `wp-load.php`, which defines ABSPATH first."""
    php = Interpreter(_RULES, path, environ)
    if wordpress:
        php.define("ABSPATH", from_text(f"{wordpress}/"))
    try:
        code = read_bytes(path, what="WordPress file", max_bytes=MAX_STRING).decode("latin-1")
        if "<?" not in code.replace("\0", ""):
            raise InvalidArgument(f"{path} is not a PHP file. Give wp-config.php or the site's folder.")
        php.follow_to(php.started, partial(calls.run_source, php, path, code))
    except InvalidArgument as error:
        raise ConfigurationError(str(error)) from None
    except (LimitExceeded, RecursionError) as error:
        problem = error if isinstance(error, LimitExceeded) else "it is nested too deeply"
        raise ConfigurationError(f"Cannot read {path}: {problem}. {_WITHOUT_THE_FILE}") from None
    except PathEnded:
        if wordpress is None and "ABSPATH" in code:
            # A file that guards against being requested directly exits unless ABSPATH is defined.
            return evaluate(path, environ, path.parent)
        unset = ", ".join(map(ascii, list(php.unset_variables)[:10]))
        hint = f" It reads environment variables that are not set here: {unset}." if unset else ""
        raise ConfigurationError(
            f"{path} exits {php.exited_at} before it starts WordPress.{hint} {_WITHOUT_THE_FILE}"
        ) from None
    return php
