"""One HTTP request for a webhook. It follows no redirect and reads no body, and it ends within its timeout."""

import base64
import hmac
import socket
import ssl
import threading
from contextlib import closing, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlunsplit

from ..values import clock, webhooks
from ..values.errors import InvalidArgument
from ..values.settings import Settings
from ..values.version import VERSION

_WORTH_RETRYING = (408, 425, 429)
_URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"


class PostFailure(NamedTuple):
    cause: str
    is_final: bool
    retry_after: float = 0
    """The seconds for which the receiver has asked us to wait."""


class _FinalResponse(HTTPResponse):
    """Skips interim answers such as 103 Early Hints. The base class skips only 100."""

    def begin(self) -> None:
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


def post(url: str, body: bytes, delivery_id: int, settings: Settings) -> PostFailure | None:
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"Queuety/{VERSION}",
        "X-Queuety-Delivery": str(delivery_id),
    }
    if settings.webhook_secret:
        headers["X-Queuety-Signature"] = "sha256=" + hmac.digest(settings.webhook_secret.encode(), body, "sha256").hex()
    try:
        parts = webhooks.http_url(url.strip())  # PHP stores any text.
        status, retry_after = _request(parts, body, headers, settings.webhook_timeout)
    except (InvalidArgument, UnicodeError) as error:
        return PostFailure(str(error), True)
    except (OSError, HTTPException) as error:
        return PostFailure(f"{error!r:.200}", False)
    if 200 <= status < 300:
        return None
    is_final = status < 500 and status not in _WORTH_RETRYING
    return PostFailure(f"{parts.hostname} answered {status}.", is_final, _seconds(retry_after.strip()))


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date. Anything else is ignored."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return (date.replace(tzinfo=date.tzinfo or UTC) - clock.now().replace(tzinfo=UTC)).total_seconds()


def _request(url: SplitResult, body: bytes, headers: dict[str, str], timeout: float) -> tuple[int, str]:
    if url.username is not None:
        credentials = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    with closing(_connection(url, timeout)) as connection:
        connection.response_class = _FinalResponse
        # A socket's timeout is for each read, so a server that drips its answer could hold the thread for ever.
        deadline = threading.Timer(timeout, _hang_up, [connection])
        deadline.start()
        try:
            target = quote(urlunsplit(("", "", url.path or "/", url.query, "")), safe=_URL_PUNCTUATION)
            connection.connect()
            if deadline.finished.is_set():
                raise TimeoutError("timed out")
            connection.request("POST", target, body, headers)
            with connection.getresponse() as response:
                return response.status, response.getheader("Retry-After", "")
        finally:
            deadline.cancel()


def _connection(url: SplitResult, timeout: float) -> HTTPConnection:
    if url.scheme == "https":
        return HTTPSConnection(url.hostname or "", url.port or 443, timeout=timeout, context=_tls())
    return HTTPConnection(url.hostname or "", url.port or 80, timeout=timeout)


def _hang_up(connection: HTTPConnection) -> None:
    if open_socket := connection.sock:
        with suppress(OSError):
            open_socket.shutdown(socket.SHUT_RDWR)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
