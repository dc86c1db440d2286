"""Who may look, and who may change things. Every request passes through here."""

import hmac
import re
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..values.errors import InvalidArgument

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_COOKIE_SECONDS = 30 * 86400
_LOCKED = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Queuety</title>
<h1>This dashboard needs its token</h1>
<p>Open the link that <code>queuety dashboard</code> printed, or enter the token here.</p>
<form><label>Token <input name="token" type="password" required autofocus></label> <button>Open</button></form>"""


class Access:
    def __init__(self, token: str) -> None:
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise InvalidArgument("The dashboard's token must be ASCII text without spaces, and not empty.")
        self._token = token
        # Other ports of a host get its cookies too. So each token has a cookie of its own, which is not the token.
        self._cookie_name = f"queuety_{self._derived('name')[:8]}"
        self._cookie = self._derived("cookie")
        self.form_key = self._derived("form")

    def refusal(self, request: Request) -> Response | None:
        """What to answer in place of the page, if anything."""
        if request.method == "GET" and _same(request.query_params.get("token"), self._token):
            return self._sign_in(request)
        if self._has_bearer(request) or _same(request.cookies.get(self._cookie_name), self._cookie):
            return None
        return HTMLResponse(_LOCKED, 401, {"WWW-Authenticate": "Bearer"})

    def is_forged(self, request: Request, form_key: str | None) -> bool:
        """A browser sends the cookie by itself, so a change must also show that it came from one of our pages."""
        if self._has_bearer(request):
            return False
        is_local = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        return not (is_local and _same(form_key, self.form_key))

    def _has_bearer(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(given.strip(), self._token)

    def _sign_in(self, request: Request) -> Response:
        query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "token"])
        path = "/" + quote(request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(
            self._cookie_name,
            self._cookie,
            max_age=_COOKIE_SECONDS,
            path=base_of(request) or "/",
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",  # With `strict`, a link that is clicked on another site would not get past the redirect.
        )
        return response

    def _derived(self, purpose: str) -> str:
        return hmac.new(self._token.encode(), purpose.encode(), "sha256").hexdigest()


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = access.refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or app)(scope, receive, send_with_headers)

    return guard


def base_of(request: Request) -> str:
    """The path under which the dashboard is mounted."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def _same(given: str | None, expected: str) -> bool:
    return given is not None and hmac.compare_digest(given.encode(errors="replace"), expected.encode())
