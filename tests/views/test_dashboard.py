import http.client
import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

import parbo
from parbo.cli import main
from tests.support import PLANE, QUIET, bowl, drive

MARKUP = '</script><img src="x" onerror="window.ran=1"><a href="//x">%{y}$a$</a>'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that must neither log an error nor ask the network for anything."""
    page, faults = browser.new_page(viewport={"width": 1300, "height": 2600}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    own = ("file:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def open_written(page):
    result = CliRunner().invoke(main, ["dashboard", "study", "--output", "page.html"])
    assert result.exit_code == 0, result.output
    page.goto(Path("page.html").absolute().as_uri())


@pytest.fixture
def serve(start):
    return lambda: start("-m", "parbo", "dashboard", "study").stdout.readline().strip()


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_inner_texts()


def test_the_written_page_answers_in_order_and_its_table_works(page):
    def objective(params):
        parbo.report(1, 5.0)
        if params["y"] > 0.6:
            raise MemoryError(f"wanted {params['y']:.2f} GB")
        return bowl(params)

    study = parbo.minimize(objective, PLANE, trials=40, sampler="random", path="study", **QUIET)
    open_written(page)
    assert page.locator("section:visible h2").all_inner_texts() == [
        *("Best value", "Progress", "Parameters", "Workers", "Failures", "Learning curves"),
        "Trials",
    ]
    assert page.inner_text("#lead-value") == f"{study.best.value:.6g}"
    failed = study.history.counts["failed"]
    assert page.inner_text("#causes summary").startswith(f"{failed} × MemoryError")
    for name in ("progress", "importance", "map", "effect.x", "timeline", "curves"):
        page.wait_for_selector(f'[data-name="{name}"] .trace', state="attached")

    page.get_by_role("button", name="value", exact=True).click()
    assert column(page, 1)[0] == str(study.best.id)
    assert column(page, 3) == sorted(column(page, 3), key=float)
    page.click("#next")
    assert column(page, 2)[-1] == "failed"
    page.fill("#filter", "memoryerror")
    assert column(page, 2) == ["failed"] * failed

    star = page.locator('[data-name="progress"] .trace').last.locator(".point")
    star.click(force=True)
    page.wait_for_selector("#detail[open]")
    assert page.inner_text("#detail-title") == f"Trial {study.best.id}"

    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text(page):
    space = {MARKUP: parbo.Choice([MARKUP, "<i>%{y}$a$</i>"]), "x": parbo.Float(0, 1)}
    with parbo.Study(space, goals={MARKUP: "min"}, sampler="random", path="study") as study:
        drive(study, lambda p: {MARKUP: p["x"], "note": MARKUP}, 12)
        study.fail(study.ask(), MARKUP)
    open_written(page)
    page.locator("svg text", has_text="<i>%{y}$a$</i>").first.wait_for(state="attached")
    assert page.inner_text("#lead-title") == f"Best {MARKUP}"
    assert page.text_content("#causes pre") == MARKUP
    assert page.locator("main img, main a:not(.modebar-btn)").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_served_page_follows_a_study_from_no_trials(page, serve):
    with parbo.Study(PLANE, sampler="random", seed=0, path="study") as study:
        page.goto(serve())
        assert page.inner_text("#lead-value") == "no result yet"
        page.fill("#filter", "best")
        drive(study, bowl, 12)
        page.locator("#facts", has_text="12 done").wait_for()
    page.wait_for_selector('[data-name="importance"] .bars')
    assert column(page, 1) == [str(study.best.id)]


def test_the_server_gives_only_the_study_and_only_under_its_own_name(serve):
    parbo.Study(PLANE, path="study").close()
    url = urlsplit(serve())

    def get(path, **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse()

    assert url.hostname == "127.0.0.1"
    answer = get("/data.json", Host="localhost:9000")
    assert json.load(answer)["name"] == "study"
    assert get("/data.json", **{"If-None-Match": answer.headers["ETag"]}).status == 304
    for host in ("example.test", "localhost.example.test", f"example.test:{url.port}"):
        assert get("/", Host=host).status == get("/data.json", Host=host).status == 403
    for path in ("/journal.jsonl", "/study/journal.jsonl", "/../study/journal.jsonl", "/page.js"):
        assert get(path).status == 404
    taken = CliRunner().invoke(main, ["dashboard", "study", "--port", str(url.port)])
    assert (taken.exit_code, "cannot serve on port" in taken.stderr) == (2, True)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
def test_another_user_of_the_machine_is_refused(serve):
    parbo.Study(PLANE, path="study").close()
    script = (
        f"exec 3<>/dev/tcp/127.0.0.1/{urlsplit(serve()).port}; "
        r"printf 'GET /data.json HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; head -1 <&3"
    )
    for user, status in ((0, b"200"), (65534, b"403")):
        assert status in subprocess.check_output(["bash", "-c", script], user=user, cwd="/")


def test_the_page_is_never_written_over_the_journal():
    parbo.Study(PLANE, path="study").close()
    result = CliRunner().invoke(main, ["dashboard", "study", "-o", "study/journal.jsonl"])
    assert result.exit_code == 2
    assert parbo.load("study").trials == []
