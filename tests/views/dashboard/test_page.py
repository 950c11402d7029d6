"""The written page, in a real browser."""

import itertools

import pytest

import parbo
from parbo.record.events import Note, RunStart, RunStop, Trust
from tests.support import PLANE, QUIET, bowl, drive

pytestmark = pytest.mark.slow

MARKUP = '</script><img src="x" onerror="window.ran=1"><a href="//x">%{y}$a$</a>'


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_inner_texts()


def ids(page):
    return sorted(map(int, column(page, 1)))


def close_trial(page, trial_id):
    page.wait_for_selector("#detail[open]")
    assert page.inner_text("#detail-title") == f"Trial {trial_id}"
    page.keyboard.press("Escape")


def test_the_page_answers_in_order_and_leads_to_each_failure(page, open_written):
    def objective(params):
        print(f"output of trial {parbo.current_trial().id}")
        parbo.report(1, 5.0)
        if params["y"] > 0.6:
            raise MemoryError(f"wanted {params['y']:.2f} GB\n{'x' * 400} at {params['x']}")
        if params["y"] < -0.8:
            raise parbo.Pruned
        return bowl(params)

    space = PLANE | {"epochs": 77}
    study = parbo.minimize(objective, space, trials=40, sampler="random", path="study", **QUIET)
    open_written()
    assert page.locator("section:visible h2").all_inner_texts() == [
        *("Best value", "Progress", "Parameters", "Workers", "Failures", "Learning curves"),
        "Trials",
    ]
    assert page.inner_text("#lead-value") == f"{study.best.value:.6g}"
    for name in ("progress", "importance", "map", "effect.x", "timeline", "curves"):
        page.wait_for_selector(f'[data-name="{name}"] .trace', state="attached")

    failed = [trial for trial in study.trials if trial.state == "failed"]
    heading = page.inner_text("#causes summary")
    assert heading.startswith(f"{len(failed)} × MemoryError: wanted … GB")
    page.click("#causes summary")
    page.locator("#causes p button").nth(1).click()
    assert page.text_content("#detail .error") == failed[1].error
    assert f"output of trial {failed[1].id}\n" in page.text_content("#detail .log")
    assert f"{failed[1].folder}\n" in page.inner_text("#detail")
    assert "epochs\n77" in page.inner_text("#detail")
    page.wait_for_selector("#detail .figure .trace", state="attached")
    close_trial(page, failed[1].id)

    page.locator('[data-name="progress"] .trace').last.locator(".point").click(force=True)
    assert page.text_content("#detail .log") == f"output of trial {study.best.id}\n"
    close_trial(page, study.best.id)
    page.fill("#filter", "pruned")
    page.locator("#rows td").nth(3).click()
    assert "pruned at step 1." in page.inner_text("#detail")
    page.keyboard.press("Escape")

    page.fill("#filter", "")
    page.get_by_role("button", name="value", exact=True).click()
    assert column(page, 1)[0] == str(study.best.id)
    page.click("#next")
    assert column(page, 2)[-1] == "failed"
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text(page, open_written):
    space = {MARKUP: parbo.Choice([MARKUP, "<i>%{y}$a$</i>"]), "x": parbo.Float(0, 1)}
    with parbo.Study(space, goals={MARKUP: "min"}, sampler="random", path="study") as study:
        drive(study, lambda p: {MARKUP: p["x"], "note": MARKUP}, 12)
        failed = study.fail(study.report(study.ask(), 1, 1), MARKUP)
        study.record(Note(0, "node", MARKUP, MARKUP, MARKUP))
        study.record(Trust({MARKUP: 1}))
    failed.folder.mkdir(parents=True)
    (failed.folder / "output.log").write_text(MARKUP)
    open_written()
    page.locator("svg text", has_text="<i>%{y}$a$</i>").first.wait_for(state="attached")
    assert page.inner_text("#lead-title") == f"Best {MARKUP}"
    page.click("#rows button")
    assert page.locator("pre").all_text_contents() == [MARKUP] * 3
    assert page.locator("img, i, :is(main, dialog) a").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.fixture
def table(open_written):
    space = {
        "model": {"layers": parbo.Int(1, 100)},
        "size": parbo.Ordinal(["small", "medium", "large"]),
        "Run name": parbo.Choice(["n10", "n2", "B", "a b"]),
        "lr": parbo.Float(1e-6, 1, log=True, when={"size": ["small", "large"]}),
    }
    with parbo.Study(space, goals={"loss": "min"}, path="study") as study:
        for layers, size, name, lr, loss in [
            (10, "small", "n10", 1.23456789e-5, 0.0636849123),
            (1, "large", "n2", 0.5, 10),
            (100, "medium", "B", 1, 0.1),
            (50, "large", "a b", 1e-3, 0.7),
        ]:
            study.add({"model.layers": layers, "size": size, "Run name": name, "lr": lr}, loss)
    open_written()


def test_the_table_filters_by_column_and_sorts_as_people_do(page, table):
    for words, expected in {
        "10": [0, 1],
        "layers=10": [0],
        "model.layers != 10": [1, 2, 3],
        "loss<0.1": [0],
        "loss <= 0.1 layers>10": [2],
        "0.063685": [0],
        "loss=0.0636849": [0],
        "1.235e-5": [0],
        "lr>0": [0, 1, 3],
        "size>small": [1, 2, 3],
        "SIZE=Large": [1, 3],
        '"run name"="a b"': [3],
        "state=best": [0],
        "loss<": [0, 1, 2, 3],
        "lose<1": [],
    }.items():
        page.fill("#filter", words)
        assert ids(page) == expected, words
    assert page.inner_text("#shown") == 'no trials, and no column "lose"'
    page.fill("#filter", "")
    page.get_by_role("button", name="size").click()
    assert column(page, 5) == ["small", "medium", "large", "large"]
    page.get_by_role("button", name="Run name").click()
    assert column(page, 6) == ["a b", "B", "n2", "n10"]


def test_brushing_the_parallel_coordinates_filters_the_table(page, table):
    def brush(name, start, end):
        track = page.locator(f'[data-axis="param {name}"]').bounding_box()
        x, bottom = track["x"] + track["width"] / 2, track["y"] + track["height"]
        page.mouse.move(x, bottom - start * track["height"])
        page.mouse.down()
        page.mouse.move(x, bottom - end * track["height"], steps=3)
        page.mouse.up()
        return ids(page)

    unbrushed = page.locator("#lines").evaluate("canvas => canvas.toDataURL()")
    assert brush("model.layers", 0.3, 1.1) == [2, 3]
    assert page.locator("#lines").evaluate("canvas => canvas.toDataURL()") != unbrushed
    assert brush("size", 0.95, 0.7) == [3]
    assert brush("model.layers", 0.5, 0.5) == [1, 3]
    assert page.locator("#brushes button").all_inner_texts() == ["× size: large"]
    page.click("#brushes button")
    assert brush("lr", 0.3, 0.6) == [3]


def test_a_front_opens_its_trials_and_so_does_the_middle_of_a_bar(page, open_written):
    with parbo.Study(
        PLANE, goals={"a": "min", "b": "min"}, sampler="random", path="study"
    ) as study:
        study.record(RunStart(0))
        for start, (a, b) in enumerate([(1, 2), (2, 1), (1, 2), (3, 3)]):
            trial = study.mark_started(study.ask(), "host", 10 * start)
            study.tell(trial, {"a": a, "b": b}, ended=10 * start + 10)
        study.record(RunStop(40, "trials"))
    open_written()
    assert column(page, 2) == ["done", "front", "front", "front"]
    page.locator("#lead-rows dd").last.click()
    close_trial(page, 1)
    page.locator('[data-name="timeline"] .point').nth(2).click(force=True)
    close_trial(page, 2)


def test_the_page_marks_what_has_changed(page, open_written, changed_study):
    with parbo.Study({"net": {"x": parbo.Float(5, 9, default=8)}}, path="study") as study:
        study.record(Trust({"default": 0.8, "march": 0.25}))
        study.record(Note(2e9, "job", "7", "ended", "job 7 was pre-empted"))
        study.record(Note(2e9, "node", "gpu-2", "aside", "it has no data"))
    open_written()
    states = ["done", "best outdated", "excluded outdated", "done default outdated"]
    assert column(page, 2) == states
    lead = page.inner_text("#lead")
    for words in (
        "best gains 2 (25%)",
        "net.x\n6",
        "march\n25%",
        "best is from an earlier version",
    ):
        assert words in lead
    assert "gpu-2" in page.inner_text("#events-warning")
    assert "job 7 was pre-empted" in page.inner_text("#event-rows")


@pytest.mark.extended
def test_the_keyboard_stops_only_on_what_can_be_seen(page, table):
    page.wait_for_selector('[data-name="progress"] .modebar-btn', state="attached")
    stops = []
    for _ in range(8):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.className"))
        assert page.evaluate("document.activeElement.checkVisibility({opacityProperty: true})")
    assert any("modebar-btn" in stop for stop in stops)


@pytest.mark.extended
def test_no_ticks_overprint_on_log_axes_of_any_length(page, open_written):
    ratios = [1.3, 3, 6, 9, 12, 30, 60, 100, 130, 1e3, 1e8]
    space = {f"p{ratio}": parbo.Float(1.1e-3, 1.1e-3 * ratio, log=True) for ratio in ratios}
    with parbo.Study(space, sampler="random", seed=0, path="study") as study:
        drive(study, lambda params: params["p12"] ** 1.2, 12)
    page.set_viewport_size({"width": 700, "height": 4000})
    open_written()
    for name in ["map", *(f"effect.{name}" for name in space)]:
        ticks = page.locator(f'[data-name="{name}"] .xtick text')
        ticks.first.wait_for()
        # A slanted label's box overlaps its neighbour's, though its letters do not.
        boxes = ticks.evaluate_all(
            "all => all.filter(t => !/rotate/.test(t.getAttribute('transform')))"
            ".map(t => t.getBoundingClientRect().toJSON()).sort((a, b) => a.left - b.left)"
        )
        assert ticks.count() >= 2
        assert all(a["right"] < b["left"] for a, b in itertools.pairwise(boxes)), name
