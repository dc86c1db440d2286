import pytest


@pytest.fixture
def made():
    """The calls that jobs have really made."""
    return []


@pytest.fixture
def double(app, made):
    @app.job(name="double")
    def double(n):
        made.append(n)
        return 2 * n

    return double


@pytest.fixture
def flaky(app, made):
    """A job that fails for the numbers in `flaky.broken`."""

    @app.job(name="flaky", max_attempts=2, backoff=[5])
    def flaky(n):
        made.append(n)
        if n in flaky.broken:
            raise ValueError(f"no {n}")
        return n

    flaky.broken = {1}
    return flaky
