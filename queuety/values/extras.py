"""The one error for a library that comes with an extra."""

from importlib import import_module

from .errors import ConfigurationError


def require(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            import_module(module)
        except ModuleNotFoundError:
            raise ConfigurationError(
                f"{module} is not installed. It comes with queuety[{extra}]: in a clone, run pip install '.[{extra}]'"
            ) from None
