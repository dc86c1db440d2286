import contextlib

import pytest

from queuety import Queuety
from tests.support.proxy import Proxy


@pytest.fixture
def metered(server_url):
    """An app behind a proxy, which counts its round trips and bytes."""
    with Proxy(server_url) as proxy, contextlib.closing(Queuety(proxy.url)) as app:
        yield app, proxy
