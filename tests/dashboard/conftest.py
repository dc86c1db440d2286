import pytest

from .visiting import client_of


@pytest.fixture
def web(app):
    """A client that sends the token as a bearer."""
    with client_of(app) as client:
        yield client
