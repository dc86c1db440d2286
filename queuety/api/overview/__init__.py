"""What the dashboard and the metrics read. Every read is bounded, however large the tables are.

Each function takes a unit first: `read(app, listings.jobs, filters, before)`. Times are naive UTC, as stored.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from ...runtime.unit import Unit

if TYPE_CHECKING:
    from ...app import Queuety

P = ParamSpec("P")
T = TypeVar("T")


def read(app: "Queuety", query: Callable[Concatenate[Unit, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return app._hub.runtime.read(lambda unit: query(unit, *args, **kwargs))
