"""Calls users' functions, `def` and `async def` alike, from any thread."""

import ctypes
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Interrupted(BaseException):
    """Raised inside a handler to stop it. `except Exception` does not swallow it."""


def interrupt_thread(thread_id: int, *, undo: bool = False) -> None:
    """Raise `Interrupted` in a thread as soon as it next runs Python code."""
    error = None if undo else ctypes.py_object(Interrupted)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), error)


def resolve(value: Any) -> Any:
    """`value`, or its result if it is awaitable."""
    return _event_loop.run(value) if hasattr(value, "__await__") else value


def iterate(stream: Iterator[Any] | AsyncIterator[Any]) -> Iterator[Any]:
    """The items of a generator of either kind."""
    if not isinstance(stream, AsyncIterator):
        return (yield from stream)
    end = object()
    while (item := resolve(anext(stream, end))) is not end:
        yield item


class _EventLoop:
    """One loop for all async handlers, so that they can share clients and connection pools."""

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[AbstractEventLoop, threading.Thread] | None = None

    def run(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except BaseException as error:  # A SystemExit would otherwise stop the loop.
                return None, error

        loop, thread = self._start()
        if thread is threading.current_thread():
            # An async handler has called back into Queuety, which now has an async hook to run.
            return _EventLoop._aside(outcome())
        future = asyncio.run_coroutine_threadsafe(outcome(), loop)
        try:
            while not future.done():
                wait([future], timeout=0.1)  # In steps, since a thread cannot be interrupted while it waits.
        except BaseException:
            future.cancel()
            self._unblock(loop, thread)
            raise
        return _unwrap(*future.result())

    @staticmethod
    def _aside(coroutine: Any) -> Any:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            return _unwrap(*pool.submit(asyncio.run, coroutine).result())

    def _start(self) -> "tuple[AbstractEventLoop, threading.Thread]":
        import asyncio

        with self._lock:
            if self._running is None or not self._running[1].is_alive():
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="queuety-async", daemon=True)
                thread.start()
                self._running = loop, thread
            return self._running

    def _unblock(self, loop: "AbstractEventLoop", thread: threading.Thread) -> None:
        """A coroutine that spins or blocks never sees its cancellation, and holds up all the others."""
        responsive = threading.Event()
        loop.call_soon_threadsafe(responsive.set)
        if not responsive.wait(0.25) and thread.ident is not None:
            interrupt_thread(thread.ident)
            if not responsive.wait(0.25):
                self._running = None


def _unwrap(value: Any, error: BaseException | None) -> Any:
    if error is not None:
        raise error
    return value


_event_loop = _EventLoop()
