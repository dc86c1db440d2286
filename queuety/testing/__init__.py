"""For your own tests: an app on a throwaway database, with a clock that the test moves.

Names are loaded when first used, since pytest imports this package in every project that has Queuety installed.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .isolation import isolated
    from .sandbox import Sandbox

__all__ = ["Sandbox", "isolated"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'queuety.testing' has no attribute {name!r}")
        from . import isolation

        return getattr(isolation, name)
