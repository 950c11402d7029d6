import shutil
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import parbo
from parbo.cli import main
from parbo.views.dashboard.reader import Reader
from parbo.views.dashboard.server import Server
from tests.support import QUIET


@pytest.fixture
def changed_study():
    """Its default, a result that a narrower range excludes, and its best; then a new version."""

    def run(version, low, trials, points):
        space = {"net": {"x": parbo.Float(low, 9, default=8)}}
        options = {"objective_version": version, "allow_changes": True, "sampler": "random"}
        enqueue = [{"net.x": x} for x in points]
        options |= QUIET | {"path": "study", "trials": trials, "enqueue": enqueue}
        parbo.minimize(lambda params: params["net"]["x"], space, **options)

    run("1", 0, 3, [8, 1, 6])
    run("2", 5, 4, [7])
    return parbo.load("study")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that must neither meet an error nor ask the network for anything."""
    page, faults = browser.new_page(viewport={"width": 1300, "height": 3000}), []
    page.set_default_timeout(120_000)

    def note_error(said):
        if said.type == "error" and "net::ERR_" not in said.text:  # some tests end the server
            faults.append(said.text)

    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", note_error)
    own = ("file:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def open_written(page):
    """Writes the page of the study in `study`, and opens it."""

    def open_written():
        result = CliRunner().invoke(main, ["dashboard", "study", "--output", "page.html"])
        assert result.exit_code == 0, result.output
        page.goto(Path("page.html").absolute().as_uri())

    return open_written


@pytest.fixture
def serve():
    """Starts a server for the study in `study`. It has a `url`, and can be stopped."""
    servers = []

    def serve(port=0):
        server = Server(port, Reader(Path("study").absolute()))
        server.stop = lambda: (server.shutdown(), server.server_close())
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.stop()
