import contextlib

import pytest

import queuety
from tests.workflows.kit import Kit


@pytest.fixture
def kit(app, database_url):
    return Kit(app, database_url)


@pytest.fixture
def stranger(database_url):
    """A second app on the same database, which has no handler or hook."""
    with contextlib.closing(queuety.Queuety(database_url)) as other:
        yield other
