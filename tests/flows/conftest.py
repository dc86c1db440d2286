import pytest

from queuety.values import clock
from tests.flows import app as handlers


@pytest.fixture
def app(app):
    """The usual app, with the handlers of the worked cases and a clock that `clock.advance` may move."""
    for name in ("echo", "report", "flaky", "appears"):
        app.node(name=name)(getattr(handlers, name))
    with clock.restored():
        yield app
