"""A sick node, an outage and a region that really fails, told apart on a simulated clock."""

import logging
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import parbo
from parbo.options import RunOptions
from parbo.record.trial import MOST_TRIALS
from parbo.run.driver import Driver
from parbo.run.executors.protocol import Started
from parbo.run.executors.simulated import SimulatedExecutor
from parbo.run.worker.evaluation import Outcome
from tests.support import PLANE, QUIET, bowl, states

SECONDS = 100  # of a trial that works, give or take half


class Site(SimulatedExecutor):
    """`fails(host, params, now)` says which attempts fail, after `lasts` seconds."""

    def __init__(self, hosts, fails, lasts=1.0, seed=0, begin=0.0):
        rng = random.Random(seed)
        super().__init__(lambda p: (bowl(p), SECONDS * rng.uniform(0.5, 1.5)), hosts)
        self._fails, self._lasts, self._offset = fails, lasts, begin
        self.failed_trials, self.probes, self.probe_seconds = 0, {}, 0.0

    def submit(self, attempt):
        host, now = self.host_of(attempt), self.now()
        if attempt.trial_id > MOST_TRIALS:
            self.probes[attempt] = now
        if not self._fails(host, attempt.params, now):
            return super().submit(attempt)
        self.failed_trials += attempt not in self.probes
        self.deliver(attempt, Started(now, host))
        self.deliver(attempt, Outcome.failed(now + self._lasts, "raised", "no data"))

    def cancel(self, attempt):
        self.probe_seconds = max(self.probe_seconds, self.now() - self.probes[attempt])
        super().cancel(attempt)


def run(study, site, **options):
    workers = sum(site._slots.values())
    Driver(study, site, RunOptions(**{"workers": workers} | options)).run()


def cluster(seed):
    rng = random.Random(seed)
    return {f"n{i}": rng.randint(1, 4) for i in range(rng.randint(2, 5))}


def new_study(seed=0):
    return parbo.Study(PLANE, seed=seed, sampler="random")


def taught_failures(study):
    return int(study.search.failures.values(0).sum())


@pytest.fixture(autouse=True)
def quietly(caplog):
    caplog.set_level(logging.ERROR, "parbo")


@pytest.mark.slow
@pytest.mark.parametrize("lasts", [0.1, 60, 400])
@pytest.mark.parametrize("since", [0, 150])
def test_a_sick_node_costs_no_budget(lasts, since):
    for seed in range(15):
        study, hosts = new_study(seed), cluster(seed)
        sick = random.Random(seed).choice(list(hosts))
        site = Site(hosts, lambda host, _, now, sick=sick: host == sick and now >= since, lasts)
        run(study, site, trials=60)
        assert states(study) == ["done"] * 60, seed
        assert list(study.history.nodes_aside) == [sick], seed
        assert "no data" in study.history.nodes_aside[sick]
        assert site.failed_trials <= 12, seed
        assert taught_failures(study) == 0


def test_the_first_trials_try_another_node_before_the_run_gives_up():
    study = new_study()
    run(
        study, Site({"sick": 32, "well": 1}, lambda host, *_: host == "sick"), trials=80, workers=20
    )
    assert states(study) == ["done"] * 80


@pytest.mark.slow
@pytest.mark.parametrize("lasts", [0.1, 60])
@pytest.mark.parametrize("limits", [{"trials": 200}, {"trials": 18}, {"patience": 30}])
def test_an_outage_stops_the_run_and_the_next_tries_its_trials_again(limits, lasts):
    for seed in range(15):
        study, hosts = new_study(seed), {"n0": 1 + seed % 3, "n1": 1 + seed % 2}
        site = Site(hosts, lambda *_: study.history.next_id > 16, lasts, seed)  # noqa: B023
        with pytest.raises(parbo.RunFailed, match=r"(?s)used to work.*no data"):
            run(study, site, **limits)
        assert 0 < site.failed_trials <= 16, seed
        assert taught_failures(study) == 0
        tried = [trial.params for trial in study.trials]
        run(study, Site(hosts, lambda *_: False, begin=1e5), trials=40)
        assert states(study) == ["done"] * 40, seed
        assert [trial.params for trial in study.trials[: len(tried)]] == tried


def test_an_outage_on_many_nodes_stops_as_soon():
    study = new_study()
    site = Site({f"n{i}": 1 for i in range(30)}, lambda host, params, now: now > 300, 0.1)
    with pytest.raises(parbo.RunFailed, match="no data"):
        run(study, site, trials=1000)
    assert site.failed_trials <= 16
    assert "failed" not in states(study)


def test_failures_that_an_interrupt_left_unexamined_run_again():
    study = new_study()
    site = Site({"n0": 1}, lambda *_: study.history.next_id > 5)
    Driver(
        study,
        site,
        RunOptions(trials=20),
        interruption=lambda: "interrupted" if site.probes else None,
    ).run()
    run(study, Site({"n0": 1}, lambda *_: False, begin=1e5), trials=20)
    assert states(study) == ["done"] * 20


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_region_that_really_fails_is_neither(share):
    for seed in range(20):
        study, hosts = new_study(seed), cluster(seed)
        study.enqueue({"x": 1, "y": 0})
        site = Site(hosts, lambda _, params, now: params["x"] < 2 * share - 1, seed=seed)
        run(study, site, trials=60)
        failed = [trial.params["x"] < 2 * share - 1 for trial in study.trials]
        assert [state == "failed" for state in states(study)] == failed, seed
        assert site.failed_trials == sum(failed) == taught_failures(study), seed
        assert (len(failed), study.history.nodes_aside) == (60, {}), seed
        assert site.probe_seconds < SECONDS / 10


@pytest.mark.slow
def test_an_objective_that_fails_at_random_is_seldom_taken_for_an_outage():
    ends = Counter()
    for seed in range(40):
        study, rng = new_study(seed), random.Random(seed)
        with suppress(parbo.RunFailed):
            run(study, Site({"n0": 4}, lambda *_, rng=rng: rng.random() < 0.3), trials=100)
        ends[study.stop_reason] += 1
    assert ends["trials"] >= 39


def test_a_probe_has_a_scratch_folder_and_ends_at_its_first_step():
    seen = []

    def objective(params):
        trial = parbo.current_trial()
        assert params["x"] > 0
        assert not (trial.folder / "checkpoint").exists()
        (trial.folder / "checkpoint").touch()
        for step in (1, 2, 3):
            seen.append((trial.id < MOST_TRIALS, step))
            parbo.report(step, 1)
        return 1

    points = [{"x": x, "y": 0} for x in (1, -1, -0.5, -0.2)]
    study = parbo.minimize(objective, PLANE, trials=4, enqueue=points, path="s", **QUIET)
    assert states(study) == ["done", "failed", "failed", "failed"]
    assert seen == [(True, 1), (True, 2), (True, 3), (False, 1)]
    assert sorted(folder.name for folder in Path("s/trials").iterdir()) == ["0", "1", "2", "3"]


@pytest.mark.slow
def test_a_probe_in_this_process_ends_when_it_has_outlasted_the_failures():
    def objective(params):
        assert params["x"] > 0
        if parbo.current_trial().id > MOST_TRIALS:
            time.sleep(3600)
        return 1

    points = [{"x": 1, "y": 0}, {"x": -1, "y": 0}]
    study = parbo.minimize(objective, PLANE, trials=2, enqueue=points, **QUIET)
    assert (study.stop_reason, states(study)) == ("trials", ["done", "failed"])
