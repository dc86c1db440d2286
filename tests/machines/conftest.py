import pytest


@pytest.fixture
def door(app):
    return (
        app.machine("door")
        .state("shut").on("open", "ajar")
        .state("ajar").on("shut", "shut").on("remove", "gone")
        .state("gone", "completed")
    )  # fmt: skip


@pytest.fixture
def history(app):
    """The kinds of a machine's event rows, in order."""
    return lambda machine_id: [entry.event for entry in app.machines.timeline(machine_id, limit=10_000)]
