from tests.jobs.conftest import make_app, start_worker  # noqa: F401
