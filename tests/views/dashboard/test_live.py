"""The served page, in a real browser, while its study changes."""

import time

import pytest

import parbo
from parbo.record.events import RunStart
from tests.support import PLANE, bowl, drive

pytestmark = pytest.mark.slow

PROGRESS = '[data-name="progress"]'
RANGES = "box => [box.layout.xaxis.range, box.layout.yaxis.range]"


@pytest.fixture
def study():
    """It looks as if a driver were running it."""
    with parbo.Study(PLANE, sampler="random", seed=0, path="study") as study:
        study.record(RunStart(time.time()))
        yield study


def wait_for_text(page, selector, words):
    page.locator(selector, has_text=words).first.wait_for()


@pytest.mark.extended
def test_the_page_follows_a_study_from_no_trials(page, serve, study):
    page.goto(serve().url)
    assert page.inner_text("#lead-value") == "no result yet"
    page.fill("#filter", "best")
    drive(study, bowl, 12)
    page.wait_for_selector('[data-name="importance"] .bars')
    assert page.locator("#rows button").all_inner_texts() == [str(study.best.id)]


def test_an_update_keeps_zoom_scroll_selection_and_focus(page, serve, study):
    for value in (3, 4, 5):
        study.tell(study.ask(), value)
    study.fail(study.ask(), "first cause\n" + "  more\n" * 200)
    page.goto(serve().url)
    area = page.locator(f"{PROGRESS} .nsewdrag").bounding_box()
    lowest_shown = f"document.querySelector('{PROGRESS}').layout.yaxis.range[0]"

    def zoom_in():
        page.mouse.move(area["x"] + 100, area["y"] + 30)
        page.mouse.down()
        page.mouse.move(area["x"] + 400, area["y"] + 150, steps=4)
        page.mouse.up()
        page.wait_for_function(f"() => {lowest_shown} > 3")

    zoom_in()
    # On a busy machine two clicks may come too far apart, so this is Plotly's word of them.
    page.locator(PROGRESS).evaluate("box => box.emit('plotly_doubleclick')")
    page.wait_for_function(f"() => {lowest_shown} < 3")
    zoom_in()
    zoom = page.locator(PROGRESS).evaluate(RANGES)
    page.click("#causes summary")
    error = page.locator("#causes details", has_text="first cause").locator("pre")
    error.evaluate("pre => { pre.scrollTop = 500; getSelection().selectAllChildren(pre); }")
    page.locator("#rows button").last.evaluate("button => button.focus()")
    selected = page.evaluate("getSelection().toString()")
    assert selected.startswith("first cause")

    # The axis turns logarithmic, another cause goes first, and a page of new rows comes.
    study.tell(study.ask(), 0.001)
    for _ in range(25):
        study.fail(study.ask(), "second cause")
    wait_for_text(page, "#facts", "26 failed")
    page.wait_for_function(f"() => document.querySelectorAll('{PROGRESS} .point').length > 4")
    assert page.locator(PROGRESS).evaluate(RANGES) == zoom
    assert "second cause" in page.locator("#causes summary").first.inner_text()
    assert error.evaluate("pre => pre.scrollTop") == 500
    assert page.evaluate("getSelection().toString()") == selected
    assert page.evaluate("document.activeElement.dataset.trial") == "0"


def test_an_open_trial_follows_its_log_to_its_end(page, serve, study):
    trial = study.mark_started(study.ask(), "host", time.time())
    trial.folder.mkdir(parents=True)

    def say(words):
        with (trial.folder / "output.log").open("a") as log:
            log.writelines(f"{words} {line}\n" for line in range(100))

    say("early")
    page.goto(serve().url)
    page.click("#rows button")
    log = page.locator("#detail .log")
    wait_for_text(page, "#detail .log", "early 99")
    assert page.inner_text("#detail-state") == "running"
    say("later")
    wait_for_text(page, "#detail .log", "later 99")
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2

    log.evaluate("log => log.scrollTop = 300")
    say("last")
    study.fail(trial, "it broke")
    wait_for_text(page, "#detail-state", "failed")
    assert page.text_content("#detail .error") == "it broke"
    assert log.text_content().endswith("last 99\n")
    assert log.evaluate("log => log.scrollTop") == 300


def test_nothing_says_running_after_a_kill(page, serve, study):
    study.report(study.mark_started(study.ask(), "host", time.time()), 1, 1)
    page.goto(serve().url)
    wait_for_text(page, '[data-name="timeline"] .legend', "running")
    study.close()  # a run that has no end and no writer was killed
    wait_for_text(page, "#state", "killed")
    wait_for_text(page, '[data-name="timeline"] .legend', "unfinished")
    assert page.inner_text("#rows .badge") == "unfinished"
    assert "running" not in page.inner_text("body").replace("not running", "")


@pytest.mark.extended
def test_the_header_says_when_the_server_is_hung_or_gone_and_recovers(page, serve, study):
    server = serve()
    page.goto(server.url)
    assert page.inner_text("#state") == "running"
    with server.reader._lock:
        wait_for_text(page, "#offline", "does not answer")
        assert "running" not in page.inner_text("header") + page.inner_text("#facts")
    wait_for_text(page, "#state", "running")
    server.stop()
    wait_for_text(page, "#offline", "out of reach")
    assert page.inner_text("#state") == "no answer"
    serve(server.server_address[1])
    wait_for_text(page, "#state", "running")
    assert not page.is_visible("#offline")
