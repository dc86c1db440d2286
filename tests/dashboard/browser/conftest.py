"""One browser and one server for all these tests. The server shows the dashboard of the test that is running."""

import os
import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from queuety.dashboard import create_app
from tests.dashboard.visiting import TOKEN

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"

expect.set_options(timeout=20_000)


def is_fault(line):
    """A refusal's status is logged as an error too, and the page shows that."""
    return line.type in ("error", "warning") and "Failed to load resource" not in line.text


@pytest.fixture(scope="package")
def host():
    """Serves `host.site`, whichever ASGI app that is at the time."""

    async def site(scope, receive, send):
        await serving.site(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        serving = SimpleNamespace(port=listener.getsockname()[1], site=None)
        # Playwright's own requests fail if the server closes an idle connection just as they reuse it.
        config = uvicorn.Config(site, log_config=None, access_log=False, lifespan="off", timeout_keep_alive=3600)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        yield serving
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="package")
def context(host):
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS)],
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
        yield browser.new_context(base_url=f"http://127.0.0.1:{host.port}", has_touch=True, ignore_https_errors=True)
        browser.close()


@pytest.fixture(scope="package")
def tabs(context):
    """Two tabs, and what went wrong in them: errors of scripts, and breaches of the content policy."""
    pages, problems = [context.new_page(), context.new_page()], []
    for tab in pages:
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("console", lambda line: is_fault(line) and problems.append(line.text))
    return pages, problems


@pytest.fixture
def page(app, host, context, tabs):
    """A tab that has followed the printed link."""
    (tab, _), problems = tabs
    host.site = create_app(app, token=TOKEN)
    context.request.get(f"/?token={TOKEN}", max_redirects=0)
    tab.set_viewport_size({"width": 1100, "height": 700})
    yield tab
    tab.evaluate("location.protocol === 'about:' || localStorage.clear()")
    tab.goto("about:blank")
    found, problems[:] = problems[:], []
    assert found == []


@pytest.fixture
def other(page, tabs):
    """A second tab."""
    (_, tab), _ = tabs
    yield tab
    tab.goto("about:blank")
