"""A proxy on loopback in front of a test's own server, which can spoil chosen statements."""

import contextlib
import socket
import threading

import sqlalchemy

_COM_QUERY = b"\x03"


class Proxy:
    """Set `rule` to a function from a statement's text to what should happen to it:

    - None: pass it on;
    - "drop": close the connection, and the server never sees the statement;
    - "drop after": the server runs it, and the client never hears of that;
    - "silence": swallow it and all that follows, leaving the client's side open;
    - an error number: answer with that error.
    """

    def __init__(self, url):
        self._target = sqlalchemy.make_url(url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.rule = lambda statement: None
        self.spoiled = 0
        self.bytes = 0
        """How many it has passed in both directions."""
        self.url = self._target.set(port=self._listener.getsockname()[1]).render_as_string(hide_password=False)
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, fate, matching, *, skip=0):
        """Give this fate to one statement that contains `matching`, after letting `skip` of them pass."""
        left = iter(range(skip, -(10**9), -1))
        self.rule = lambda statement: fate if matching in statement and next(left) == 0 else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(*self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection((self._target.host, self._target.port)) as server,
        ):
            self._sockets += [client, server]
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            muted, answered = threading.Event(), threading.Event()
            threading.Thread(target=self._relay, args=[server, client, muted, answered], daemon=True).start()
            try:
                self._forward(client, server, muted, answered)
            finally:
                _close(client, server)

    def _forward(self, client, server, muted, answered):
        while head := client.recv(4, socket.MSG_WAITALL):
            body = client.recv(int.from_bytes(head[:3], "little"), socket.MSG_WAITALL)
            fate = self.rule(body[1:].decode(errors="replace")) if head[3] == 0 and body[:1] == _COM_QUERY else None
            self.spoiled += fate is not None
            self.bytes += len(body)
            if fate is None:
                server.sendall(head + body)
            elif isinstance(fate, int):
                error = b"\xff" + fate.to_bytes(2, "little") + b"#HY000made up by the proxy"
                client.sendall(len(error).to_bytes(3, "little") + b"\x01" + error)
            else:
                muted.set()
                if fate == "drop after":
                    server.sendall(head + body)
                    answered.wait(30)
                while fate == "silence" and client.recv(65536):
                    pass
                return

    def _relay(self, server, client, muted, answered):
        with contextlib.suppress(OSError):
            while data := server.recv(65536):
                self.bytes += len(data)
                answered.set() if muted.is_set() else client.sendall(data)
        if not muted.is_set():
            _close(client)


def _close(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
