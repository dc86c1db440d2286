"""Starts Python programs as forks of a process that has already imported Queuety.

Each is a real process, with its own session, signals and exit status. Only the imports are saved, which would
otherwise be half of the time of the tests. A test of what gets imported uses `subprocess` itself.
"""

import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

_PRELOADED = """
    asyncio encodings.idna multiprocessing.connection multiprocessing.popen_fork pkgutil pymysql
    sqlalchemy.dialects.mysql sqlalchemy.dialects.sqlite
    queuety.api.doctor.check queuety.app queuety.worker.worker queuety_cli.main queuety_cli.work
"""


class Fork:
    """The part of `subprocess.Popen` that the tests use. `streams` are the descriptors of stdin, stdout and stderr."""

    def __init__(self, command, streams, env, cwd):
        self._reports, theirs = os.pipe()
        request = json.dumps([command, env, str(Path(cwd or ".").absolute())])
        socket.send_fds(_server(), [request.encode()], [*streams, theirs])
        os.close(theirs)
        self._lock = threading.Lock()
        self._status = None
        self.pid = int(os.read(self._reports, 12))

    def poll(self, timeout=0):
        with self._lock:
            if self._status is None and select.select([self._reports], [], [], timeout)[0]:
                self._status = int(os.read(self._reports, 12))
                os.close(self._reports)
            return self._status

    def wait(self):
        return self.poll(None)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@functools.cache
def _server():
    """It ends when this process closes the socket, by ending itself."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        _server.process = subprocess.Popen([sys.executable, "-uP", __file__], stdin=theirs, start_new_session=True)
    return ours


def _serve():
    """Returns only in a new process, with what that is to run."""
    for name in _PRELOADED.split():
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 2**17, 4)
        if not request:
            os._exit(0)
        if not os.fork():
            requests.close()
            _fork_and_report(*descriptors)
            return json.loads(request)
        for each in descriptors:
            os.close(each)


def _fork_and_report(*descriptors):
    *streams, reports = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(BrokenPipeError):
            os.write(reports, b"%12d" % status)
        os._exit(0)
    os.setsid()
    os.write(reports, b"%12d" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for each in descriptors:
        os.close(each)


def _run(command, env, cwd):
    """Do what the interpreter would with this command line."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.orig_argv, (_, first, *rest) = command, command
    home = cwd if first in ("-m", "-c") else str(Path(first).absolute().parent)
    sys.path[:0] = [home, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    importlib.invalidate_caches()
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        sys.modules["__main__"] = main = type(sys)("__main__")
        exec(rest[0], vars(main))
    else:
        sys.argv = [first, *rest]
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    _run(*_serve())
