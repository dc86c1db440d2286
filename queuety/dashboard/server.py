"""Ties pages and actions to HTTP."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ..api.overview import load, read, value
from ..telemetry import metrics
from ..values import errors
from . import formats, rendering
from .access import HEADERS, Access, UserOf, guarded
from .actions import ACTIONS, Action
from .addresses import SIGN_IN, address_of, base_of, path_of
from .pages import PAGES, View, frame
from .params import Params
from .state import Dashboard

if TYPE_CHECKING:
    from ..app import Queuety

MAX_FORM_BYTES = 2**20

_STATUSES = (
    (errors.NotFound, 404),
    (errors.InvalidArgument, 400),
    ((errors.InvalidState, errors.BudgetExceeded), 409),
)


def create_app(
    app: "Queuety",
    *,
    token: str | None = None,
    user: UserOf | None = None,
    login_url: str | None = None,
    read_only: bool = False,
) -> Starlette:
    """The dashboard of an app's database, to serve or to mount under any path.

    A request gets in if it has `token`, or if `user(request)` returns a name, which is stored with what that person
    does. A browser that has neither is sent to `login_url`.
    """
    endpoints = _Endpoints(app, Access(token, user, login_url), read_only)
    rendering.compile_templates()
    routes = [
        *(Route(path, endpoints.page(view)) for path, view in PAGES.items()),
        *(Route(path, endpoints.action(action), methods=["POST"]) for path, action in ACTIONS.items()),
        Route(SIGN_IN, endpoints.sign_in, methods=["POST"]),
        Route("/value", endpoints.value),
        Route("/metrics", endpoints.metrics),
        Route("/health", endpoints.health),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    site = Starlette(
        routes=routes,
        middleware=[Middleware(guarded, endpoints.access)],
        exception_handlers=dict.fromkeys((errors.QueuetyError, HTTPException, Exception), endpoints.error),
    )
    site.router.redirect_slashes = False  # Its redirect names a scheme, which is wrong behind a proxy that ends TLS.
    return site


class _Endpoints:
    def __init__(self, app: "Queuety", access: Access, read_only: bool) -> None:
        self.access = access
        self._dashboard = Dashboard(app)
        self._read_only = read_only
        self._metrics = metrics.database_registry(app)

    def page(self, view: View) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            params = Params([*request.query_params.items(), *request.path_params.items()])
            template, context = view(self._dashboard, params)
            return self._render(request, template, context | frame(self._dashboard))

        return endpoint

    def action(self, action: Action) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if self._read_only:
                raise HTTPException(403, "This dashboard is read-only.")
            form = Params([*await _form(request), *request.path_params.items()], by=request.state.visitor.name)
            if self.access.is_forged(request, form.text("form_key")):
                raise HTTPException(403, "That did not come from one of this dashboard's pages. Reload, and try again.")
            try:
                done = await run_in_threadpool(action, self._dashboard, form)
            finally:
                self._dashboard.memo.clear()
            if _wants_json(request):
                return JSONResponse({"message": done.message})
            return RedirectResponse(base_of(request) + done.path, 303)

        return endpoint

    async def sign_in(self, request: Request) -> Response:
        form = Params(await _form(request))
        return self.access.sign_in(request, form.text("token") or "", form.text("next") or "")

    def value(self, request: Request) -> Response:
        params = Params(request.query_params.multi_items())
        ids = [params.id, *([params.required_number("number")] if params.text("number") else [])]
        found = read(
            self._dashboard.app, value.find, params.required("of"), ids, params.every("key"), params.text("gate")
        )
        return Response(formats.in_full(found).encode(errors="replace"), media_type="text/plain")

    def metrics(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics), media_type="text/plain; version=0.0.4; charset=utf-8")

    def health(self, request: Request) -> Response:
        try:
            return JSONResponse(load.health(self._dashboard.app))
        except errors.QueuetyError as error:
            return JSONResponse({"status": "failing", "message": str(error)}, 503)

    def error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            if error.status_code == 404 and path_of(request) != "/" and request.scope["path"].endswith("/"):
                return RedirectResponse(address_of(request), 307)
            status, message = error.status_code, "There is no such page." if error.status_code == 404 else error.detail
        elif not isinstance(error, errors.QueuetyError):
            if not getattr(request.state, "visitor", None):  # The host's `user` failed, so this may be anybody.
                return Response("The dashboard could not tell who you are. Its log has the cause.", 500)
            status, message = 500, f"The dashboard failed with {type(error).__name__}: {error}"
        else:
            status, message = next((code for kind, code in _STATUSES if isinstance(error, kind)), 503), str(error)
        if _wants_json(request):
            return JSONResponse({"message": message}, status)
        return self._render(request, "error.html", {"status": status, "message": message}, status)

    def _render(self, request: Request, template: str, context: dict[str, object], status: int = 200) -> Response:
        common = {
            "address": str(self._dashboard.app.configuration.address),
            "read_only": self._read_only,
            "user": request.state.visitor and request.state.visitor.name,
            "form_key": self.access.form_key,
        }
        return Response(rendering.render(request, template, context | common), status, HEADERS, "text/html")


def _wants_json(request: Request) -> bool:
    return "application/json" in request.headers.get("Accept", "")


async def _form(request: Request) -> list[tuple[str, str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413, f"A form can hold at most {MAX_FORM_BYTES:,} bytes.")
    kind = request.headers.get("Content-Type", "").partition(";")[0]
    if body and kind != "application/x-www-form-urlencoded":
        raise HTTPException(415, "Send the fields as application/x-www-form-urlencoded.")
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
