"""Templates, and what they may call."""

from collections.abc import Mapping
from urllib.parse import urlencode

import jinja2
from starlette.requests import Request

from ..values import clock
from ..values.version import VERSION
from . import fields, formats
from .addresses import base_of, path_of

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= formats.FILTERS
_environment.globals["field_types"] = fields.TYPES


def compile_templates() -> None:
    """So that no first request has to."""
    for name in _environment.list_templates():
        _environment.get_template(name)


def render(request: Request, template: str, context: Mapping[str, object]) -> bytes:
    base, path = base_of(request), path_of(request)

    def link(to: str, /, **query: object) -> str:
        text = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{base}{to}?{text}" if text else base + to

    def here(**changes: object) -> str:
        """This page with another query. Any change leads to the first page, unless it says otherwise."""
        return link(path, **{**request.query_params, "before": None, **changes})

    def stored(of: str, row_id: int, *keys: str, **narrowing: object) -> str:
        """The address of a value in full. `narrowing` is the `number` of a flow's visit, or the id of a `gate`."""
        query = [("of", of), ("id", row_id), *narrowing.items(), *(("key", key) for key in keys)]
        return f"{base}/value?{urlencode(query)}"

    def advice(text: str | None, *buttons: str) -> str:
        """The engine's words, less its advice to run the commands for which the page has buttons."""
        return formats.handler(formats.without_commands(text or "", () if context["read_only"] else buttons))

    functions = {each.__name__: each for each in (link, here, stored, advice)}
    helpers = functions | {"path": path, "query": request.query_params, "now": clock.now()}
    return (
        _environment.get_template(template).render({**context, **helpers, "version": VERSION}).encode(errors="replace")
    )
