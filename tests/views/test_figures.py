from math import sin

import pytest

import parbo
from parbo.record.events import RunStart, RunStop
from parbo.views.dashboard.overview import overview
from parbo.views.dashboard.page import encode
from parbo.views.figures import effects, timeline
from tests.support import PLANE, bowl, drive


def trace(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


def test_the_best_so_far_skips_infeasible_trials():
    study = parbo.Study(PLANE, goals="max", constraints={"cost": (None, 1)})
    for value, cost in [(1, 0), (9, 2), (3, 0), (2, 0)]:
        study.add({"x": 0, "y": 0}, {"value": value, "cost": cost})
    figure = parbo.figures(study)["progress"]
    assert (trace(figure, "best so far").x, trace(figure, "best so far").y) == (
        (0, 2, 3),
        (1, 3, 3),
    )
    assert trace(figure, "infeasible").y == (9,)


@pytest.mark.slow
def test_each_goal_has_its_figures_and_they_share_a_front():
    study = parbo.Study(PLANE, goals={"a": "min", "b": "max"}, sampler="random", seed=0)
    figures = parbo.figures(drive(study, lambda p: {"a": p["x"], "b": p["y"]}, 20))
    assert figures["a.importance"].layout.yaxis.ticktext == ("x", "y")
    assert figures["b.importance"].layout.yaxis.ticktext == ("y", "x")
    assert list(trace(figures["front"], "front").customdata) == [t.id for t in study.front]


@pytest.mark.slow
def test_a_parameter_that_gets_trials_pruned_is_important():
    study = parbo.Study(PLANE, sampler="random", seed=0)
    for _ in range(40):
        trial = study.ask()
        final = 5 * max(trial.params["x"], 0) + 0.1 * trial.params["y"]
        study.report(trial, 1, final + 100)
        study.prune(trial) if trial.params["x"] > 0 else study.tell(trial, final)
    figures = parbo.figures(study)
    assert figures["importance"].layout.yaxis.ticktext == ("x", "y")
    assert max(trace(figures["effect.x"], "expected").y) < 7
    assert {trace.name for trace in figures["curves"].data} == {"done", "pruned", "best"}


@pytest.mark.slow
def test_the_page_says_when_the_results_cannot_tell_an_order():
    def warning(objective, trials):
        study = drive(parbo.Study(PLANE, sampler="random", seed=0), objective, trials)
        return effects.sections(study.history)[0].warning

    assert "cannot tell the order" in warning(lambda p: sin(9 * p["x"]) + sin(9 * p["y"]), 10)
    assert warning(lambda p: 10 * p["x"] + p["y"], 30) == ""


def test_the_time_between_runs_is_not_idle_time():
    study = parbo.Study(PLANE, sampler="random")
    for began, spans in [(100, [("a", 0, 10), ("a", 0, 4), ("a", 4, 6)]), (9000, [("b", 0, 8)])]:
        study.record(RunStart(began))
        for node, start, end in spans:
            study.tell(study.mark_started(study.ask(), node, began + start), 0, ended=began + end)
        study.record(RunStop(began + 10, "trials"))
    spans = timeline.spans(study.history, None)
    assert [(span.start, span.end) for span in spans] == [(0, 10), (0, 4), (4, 6), (10, 18)]
    assert timeline.lanes(spans) == [0, 1, 1, 0]
    assert timeline.busy_share(study.history, spans, None) == pytest.approx(24 / 30)
    assert parbo.figures(study)["timeline"].layout.yaxis.ticktext == ("a", "b")


@pytest.mark.extended
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("space", "objective"),
    [
        (PLANE, lambda p: 2),
        (PLANE, lambda p: 1e300 if p["x"] > 0.5 else 1e-300 * bowl(p)),
        (PLANE, lambda p: float("nan")),
        ({"x": parbo.Float(1, 1), "n": parbo.Int(1, 10**12, log=True)}, lambda p: p["n"]),
        ({"k": parbo.Choice([None, [1], min]), "z": 3}, lambda p: len(str(p))),
        ({"k": parbo.Ordinal(range(500)), "b": parbo.Int(0, 1)}, lambda p: -p["k"]),
    ],
)
def test_odd_studies_have_a_page(space, objective):
    study = drive(parbo.Study(space, sampler="random", seed=0, allow_repeats=True), objective, 15)
    assert b'"rows":[[0,' in encode(
        overview("odd", study.history, None, effects.sections(study.history))
    )
    assert ("progress" in parbo.figures(study)) == bool(study.front)


def test_a_study_shows_itself_as_a_table_with_the_best_first():
    study = parbo.Study({"<b>": parbo.Choice(["<script>", "plain"])}, goals="max")
    study.add({"<b>": "plain"}, 1)
    study.add({"<b>": "<script>"}, 2)
    html = study._repr_html_()
    assert html.index("&lt;script&gt;") < html.index("plain")
    assert "<script>" not in html
    assert "<b>" not in html
