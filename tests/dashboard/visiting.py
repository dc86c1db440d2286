"""Asks a dashboard for pages, in this process, and reads them as text."""

import html
import re

from starlette.testclient import TestClient

from queuety.dashboard import create_app

TOKEN = "s3cret-token"
AS_JSON = {"Accept": "application/json"}


def client_of(app, **options):
    site = create_app(app, token=TOKEN, **options)
    return TestClient(site, headers={"Authorization": f"Bearer {TOKEN}"}, follow_redirects=False)


def source(client, path, **query):
    response = client.get(path, params=query or None)
    assert response.status_code == 200, response.text
    return response.text


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read(client, path, **query):
    return text_of(source(client, path, **query))


def listed(client, path, kind, **query):
    """The ids of the rows of a kind, through all pages."""
    ids, page = [], source(client, path, **query)
    while True:
        ids += map(int, re.findall(rf'id="{kind}-(\d+)', page))
        if not (older := re.search(r'rel="next" href="([^"]+)"', page)):
            return ids
        page = source(client, html.unescape(older[1]))


def post(client, path, status=200, /, **form):
    response = client.post(path, data=form, headers=AS_JSON)
    assert response.status_code == status, response.text
    return response.json()["message"]


def hidden_fields(client, page, path):
    """Those of the page's form that posts to `path`."""
    form = re.search(rf'<form[^>]* action="{path}".*?</form>', source(client, page), re.DOTALL)[0]
    return {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', form)}


def edge(source, port, target):
    return {"id": f"{source}-{port}", "fromNodeId": source, "fromPort": port, "toNodeId": target}
