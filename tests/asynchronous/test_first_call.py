"""The first async call of a process has to start the event loop."""

import asyncio
import time

from queuety.engine import event_loop
from queuety.engine.invoke import Call, invoke
from queuety.engine.registry import Handler, Registry


def test_starting_the_loop_does_not_count_towards_the_timeout(monkeypatch):
    new_event_loop = asyncio.new_event_loop

    def on_a_busy_machine():
        time.sleep(0.7)
        return new_event_loop()

    async def answer():
        return 42

    monkeypatch.setattr(asyncio, "new_event_loop", on_a_busy_machine)
    monkeypatch.setattr(event_loop, "_shared", loops := [])
    result = invoke(Call.of(Handler("answer", "job", answer)), Registry(), None, timeout=0.5)
    assert (result.output, result.failure) == (42, None)
    loops[0].retire()
