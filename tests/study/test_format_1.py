"""Studies that parbo 0.1.0 stored open whole, and resume."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import parbo
from tests.support import PLANE, QUIET, bowl, cli, states


def stored(name):
    shutil.copytree(Path(__file__).parents[1] / "data/format-1" / name, "s")
    return parbo.load("s")


def facts(trials):
    return [(t.id, t.params, t.state, t.metrics, t.started, t.ended, t.node) for t in trials]


def curve(params):
    for step in range(1, 9):
        parbo.report(step, bowl(params) + 1 / step)
    return bowl(params) + 1 / 8


def with_memory(params):
    return {"value": bowl(params), "gb": params["x"]}


@pytest.mark.parametrize(
    ("name", "objective", "options", "counts", "best"),
    [
        ("pruned", curve, {"max_step": 8}, {"done": 8, "pruned": 2}, 8),
        ("killed", bowl, {}, {"done": 3, "running": 1}, 0),
        ("constrained", with_memory, {"constraints": {"gb": (None, 0)}}, {"done": 6}, 0),
        ("imported", bowl, {}, {"done": 5}, 1),
    ],
)
def test_it_resumes_once_unchecked(name, objective, options, counts, best, caplog):
    before = stored(name)
    assert (+before.history.counts, before.best.id) == (counts, best)
    finished = [trial for trial in before.trials if trial.ended or trial.imported]

    def resume(objective):
        return parbo.minimize(objective, PLANE, trials=12, path="s", **options, **QUIET)

    after = resume(objective)
    assert after.history.finished == 12
    assert facts(after.trials[: len(finished)]) == facts(finished)
    assert [after.curve(t) for t in finished] == [before.curve(t) for t in finished]
    assert not any(after.history.standing(trial).outdated for trial in after.trials)
    assert parbo.load("s").trials == resume(objective).trials
    assert caplog.text.count("accepted this once") == 1
    with pytest.raises(ValueError, match="has changed"):
        resume(lambda params: objective(params))  # noqa: PLW0108


@dataclasses.dataclass
class Penalty:
    weight: float


def test_objects_in_its_space_are_recognised_though_their_digests_differ():
    before = stored("objects")
    cli("tell", "s", "0", "9", "--replace")  # which opens it without the objects
    space = PLANE | {"penalty": parbo.Choice([Penalty(1), Penalty(2)]), "base": Penalty(3)}
    study = parbo.minimize(
        lambda p: bowl(p) + p["penalty"].weight, space, trials=8, path="s", **QUIET
    )
    for trial in study.trials[1:]:
        assert trial.value == bowl(trial.params) + trial.params["penalty"].weight
        assert trial.params["base"] == Penalty(3)
    assert len(study.search.losses) == 8
    assert parbo.load("s").best.value == study.best.value <= before.best.value


def test_trials_that_were_asked_by_hand_stay_open_and_the_search_is_remembered():
    assert states(stored("by-hand")) == ["done", "running"]
    cli("tell", "s", "1", "2")
    assert len(cli("ask", "s", "-n", "9").splitlines()) == 2  # the rest of a grid of four


def test_every_kind_of_value_and_a_failure():
    loaded = stored("plain")
    assert states(loaded) == ["done", "failed", "done", "done", "waiting"]
    assert loaded.best.params == {
        "lr": 0.01,
        "layers": 2,
        "size": 32,
        "shape": (8, 8),
        "act": "relu",
    }
    assert loaded.best.metrics == {"accuracy": 0.9, "seconds": 12}
    assert (loaded.trials[1].cause.summary, loaded.stop_reason) == ("MemoryError", "interrupted")
    resumed = parbo.Study(loaded.space, goals={"accuracy": "max"}, path="s")
    assert [trial.id for trial in resumed.ask_batch(2)] == [4, 5]
